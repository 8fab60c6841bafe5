"""Doctests. A twin of one changes an example's output."""

import re
from collections.abc import Iterator
from dataclasses import replace

from tribranch.languages.prompts import Example, Failure
from tribranch.languages.source import Source, WrittenTest
from tribranch.languages.twins import Proposal, TwinKind, other_literal, other_text

PROMPT = b">>> "
_EXAMPLE = re.compile(
    rb"^([ \t]*)>>> (?!.*\+SKIP).*\n(?:\1\.\.\..*\n)*+\1"  # The code,
    rb"(?:Traceback .*\n(?:\1(?:[ \t]|\.\.\.).*\n)*+\1)?"  # any traceback,
    rb"(?=\S)(?!>>>|\"{3}|'{3}|`{3})",  # and then some output.
    re.M,
)
_ID_OF_A_DOCSTRING = re.compile(r"::\w+(\.\w+)*$")
_TO_THE_END = 1 << 30


class Doctest(WrittenTest):
    def twins(self) -> Iterator[Proposal]:
        data = self.source.data
        line = 1
        counted = 0
        for example in _EXAMPLE.finditer(data):
            line += data.count(b"\n", counted, example.start())
            counted, output = example.span()
            if line in self.lines:
                text = data[output : output + 300].partition(b"\n")[0]
                edit = other_literal(self.path, output, text) or other_text(self.path, output, text)
                yield Proposal(TwinKind.LITERAL, (edit,), range(line, line + example[0].count(b"\n") + 1))

    def example(self, failure: Failure) -> Example | None:
        whole = super().example(failure)
        return whole and replace(whole, language="python")


def doctest_at(source: Source, line: int, test: str) -> Doctest | None:
    """In a module it ends with its docstring. In a file of text it runs to the end."""
    if PROMPT not in source.data:
        return None
    if not source.path.endswith(".py"):
        return Doctest(source, None, range(line, _TO_THE_END))
    if not _ID_OF_A_DOCSTRING.search(test):
        return None
    for number, row in enumerate(source.data.splitlines(), 1):
        if number > line and (b'"""' in row or b"'''" in row):
            return Doctest(source, None, range(line, number))
    return None
