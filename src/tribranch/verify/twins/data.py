"""Twins of tests that keep their answers in a file: a snapshot, or a table of cases in JSON, YAML or TOML."""

import re
from collections.abc import Iterator
from itertools import accumulate

from tribranch.languages.edits import Edit
from tribranch.languages.twins import Proposal, TwinKind, other_literal, other_text

_TABLE = re.compile(r"\.(jsonl?|ya?ml|toml)$", re.I)
_SNAPSHOT = re.compile(r"expect|golden|snap|\.(out|want|ambr|stdout)$", re.I)
_FIELD = rb"""(?<![\w-])["']?(%s)["']?[ \t]*[:=][ \t]*(?:[\[{]\s*(?:"\w+"\s*:\s*)?)*-?"""
_EXPECTED = re.compile(_FIELD % rb"expect\w*|want\w*", re.I)
# A program's own configuration can have an `output` too, but hardly several with an input for each.
_OUTPUT = re.compile(_FIELD % rb"output|out|stdout|result|answer", re.I)
_INPUT = re.compile(_FIELD % rb"input|in|stdin|args|arguments|given", re.I)
_WORD = re.compile(rb"[A-Za-z]+|\d+")

Span = tuple[int, int]


def proposals(path: str, data: bytes, new_lines: frozenset[int]) -> Iterator[Proposal]:
    """Only what the test ref adds is changed, since that is what the baseline gets wrong."""
    lines = data.splitlines(keepends=True)
    starts = dict(enumerate(accumulate(map(len, lines), initial=0), 1))
    new = [(starts[number], starts[number + 1]) for number in sorted(new_lines) if number + 1 in starts]
    edits = _in_table(path, data, new) if _TABLE.search(path) else ()
    if not edits and _SNAPSHOT.search(path) and b"\0" not in data:
        edits = _in_snapshot(path, data, new)
    if edits:
        yield Proposal(TwinKind.LITERAL, edits)


def _in_table(path: str, data: bytes, new: list[Span]) -> tuple[Edit, ...]:
    """Every new answer."""
    has_cases = min(len(_OUTPUT.findall(data)), len(_INPUT.findall(data))) > 1
    for pattern in (_EXPECTED, _OUTPUT) if has_cases else (_EXPECTED,):
        values = []
        for span in new:
            values += [field.end() for field in pattern.finditer(data, *span)]
        others = (other_literal(path, at, data[at : at + 300]) for at in values)
        if edits := tuple(filter(None, others)):
            return edits
    return ()


def _in_snapshot(path: str, data: bytes, new: list[Span]) -> tuple[Edit, ...]:
    """The last new word."""
    for span in reversed(new):
        if words := list(_WORD.finditer(data, *span)):
            at = words[-1].start()
            return (other_literal(path, at, words[-1][0]) or other_text(path, at, words[-1][0]),)
    return ()
