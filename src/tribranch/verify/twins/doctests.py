"""Twins of doctests: an example's output is changed."""

import re
from collections.abc import Iterator

from tribranch.verify.twins.proposal import MARKS, Edit, Kind, Proposal, other_literal

_EXAMPLE = re.compile(
    rb"^([ \t]*)>>> (?!.*\+SKIP).*\n(?:\1\.\.\..*\n)*+\1"  # The code,
    rb"(?:Traceback .*\n(?:\1(?:[ \t]|\.\.\.).*\n)*+\1)?"  # any traceback,
    rb"(?=\S)(?!>>>|\"{3}|'{3}|`{3})",  # and then some output.
    re.M,
)


def proposals(path: str, data: bytes, lines: range) -> Iterator[Proposal]:
    line, counted = 1, 0
    for example in _EXAMPLE.finditer(data):
        line += data.count(b"\n", counted, example.start())
        counted, at = example.span()
        if line in lines:
            edit = other_literal(path, at, data[at : at + 300]) or Edit.of(path, at, at, *MARKS)
            yield Proposal(Kind.LITERAL, (edit,), range(line, line + example[0].count(b"\n") + 1))
