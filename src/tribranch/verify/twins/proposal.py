"""A proposed twin, as edits to the files of the tests.

Every proposal must contradict its test, by a check that runs whatever the solution does. An assertion in a
callback, or in a loop over the solution's results, will not do: a right answer might never reach it.
"""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import IntEnum
from posixpath import basename

from tribranch.base.record import Record
from tribranch.repo.tree import Changes, File

EXPECTED_NAME = re.compile(r"expect|want|answer|correct|golden|desired|^exp(_|$)", re.I)
MARKS = ("zq", "xj")
"""What the first and the second twin put at the start of an expected text."""


class Kind(IntEnum):
    """How a twin differs from its test, from the most telling to the least."""

    LITERAL = 0
    """The expected value is another, in the source or in a file of data. That exposes code which reads it."""
    VALUE = 1
    """The expected value is altered as the test runs. That exposes an object which equals anything."""
    NEGATION = 2
    """An assertion says the opposite."""
    FAILURE = 3
    """The test ends in a failure. Like all the others, that exposes a runner which passes it anyway."""


class Edit(Record):
    """Bytes of a file to replace, with one text for the first twin and one for the second."""

    path: str
    start: int
    end: int
    texts: tuple[str, str]

    @classmethod
    def of(cls, path: str, start: int, end: int, *texts: str) -> "Edit":
        return cls(path=path, start=start, end=end, texts=(texts[0], texts[-1]))

    def clashes(self, other: "Edit") -> bool:
        overlap = (self.start < other.end and other.start < self.end) or (self.start, self.end) == (
            other.start,
            other.end,
        )
        return self.path == other.path and self != other and overlap


@dataclass(frozen=True)
class Proposal:
    kind: Kind
    edits: tuple[Edit, ...]
    lines: range = range(0)
    """Those of the statement in the test's own body that leads to the changed check."""


@dataclass(frozen=True)
class Definition:
    """A test as it is written."""

    path: str
    name: str | None
    """None if the name is only known as it runs."""
    lines: range
    propose: Callable[[], Iterable[Proposal]]

    def line_in(self, failure: str) -> int | None:
        """The first of its lines that a traceback names."""
        mentions = re.findall(rf'\b{re.escape(basename(self.path))}(?:", line |:)(\d+)', failure)
        return next((line for line in map(int, mentions) if line in self.lines), None)


def apply(edits: Iterable[Edit], read: Callable[[str], File], twin: int) -> Changes:
    """The files of the first twin, 0, or of the second, 1."""
    files: dict[str, File] = {}
    for edit in sorted(set(edits), key=lambda edit: (edit.start, edit.end), reverse=True):
        mode, data = files.get(edit.path) or read(edit.path)
        files[edit.path] = File(mode, data[: edit.start] + edit.texts[twin].encode() + data[edit.end :])
    return dict(files)


def other_literal(path: str, start: int, text: bytes, *, near: bool = False) -> Edit | None:
    """Change the string, decimal number or truth value with which `text` begins.

    A number moves far, past any tolerance. With `near` it moves by one or two, so that it still fits its type.
    """
    if quote := re.match(rb"""\w{0,2}#*("{3}|'{3}|["'`])""", text):
        return Edit.of(path, start + quote.end(), start + quote.end(), *MARKS)
    if truth := re.match(rb"([Tt]rue|[Ff]alse)\b", text):
        opposite = {b"true": "false", b"false": "true", b"True": "False", b"False": "True"}[truth[0]]
        return Edit.of(path, start, start + truth.end(), opposite)
    if digits := re.match(rb"\d[\d_]{0,200}+(?![xXoObB\d])", text):
        number = int(digits[0].replace(b"_", b""))
        step = (-1 if number > 2 else 1) if near else number + 17
        return Edit.of(path, start, start + digits.end(), str(number + step), str(number + 2 * step))
    return None
