"""Twins of tests that keep their answers in a file: a snapshot, or a table of cases in JSON, YAML or TOML."""

import re
from collections.abc import Iterator
from itertools import accumulate

from tribranch.languages.edits import Edit
from tribranch.languages.twins import MARKS, Proposal, TwinKind, other_literal

_TABLE = re.compile(r"\.(jsonl?|ya?ml|toml)$", re.I)
_SNAPSHOT = re.compile(r"expect|golden|snap|\.(out|want|ambr|stdout)$", re.I)
_FIELD = rb"""(?<![\w-])["']?(%s)["']?[ \t]*[:=][ \t]*(?:[\[{]\s*(?:"\w+"\s*:\s*)?)*-?"""
_EXPECTED = re.compile(_FIELD % rb"expect\w*|want\w*", re.I)
# A program's own configuration can have an `output` too, but hardly several with an input for each.
_OUTPUT, _INPUT = (
    re.compile(_FIELD % words, re.I)
    for words in (rb"output|out|stdout|result|answer", rb"input|in|stdin|args|arguments|given")
)


def proposals(path: str, data: bytes, new_lines: frozenset[int]) -> Iterator[Proposal]:
    """Only what the test ref adds is changed, since that is what the baseline gets wrong."""
    lines = data.splitlines(keepends=True)
    starts = dict(enumerate(accumulate(map(len, lines), initial=0), 1))
    new = [(starts[number], starts[number + 1]) for number in sorted(new_lines) if number + 1 in starts]
    if _TABLE.search(path):
        is_table = min(len(_OUTPUT.findall(data)), len(_INPUT.findall(data))) > 1
        for pattern in (_EXPECTED, _OUTPUT) if is_table else (_EXPECTED,):
            fields = (field.end() for span in new for field in pattern.finditer(data, *span))
            if edits := tuple(filter(None, (other_literal(path, at, data[at : at + 300]) for at in fields))):
                yield Proposal(TwinKind.LITERAL, edits)
                return
    if _SNAPSHOT.search(path) and b"\0" not in data:
        for span in reversed(new):
            if words := list(re.compile(rb"[A-Za-z]+|\d+").finditer(data, *span)):
                at = words[-1].start()
                edit = other_literal(path, at, words[-1][0]) or Edit.of(path, at, at, *MARKS)
                yield Proposal(TwinKind.LITERAL, (edit,))
                return
