"""A proposed twin, as edits to the files of the tests.

Every proposal must contradict its test, by a check that runs whatever the solution does. An assertion in a
callback, or in a loop over the solution's results, will not do: a right answer might never reach it.
"""

import re
from dataclasses import dataclass
from enum import IntEnum

from tribranch.languages.edits import Edit

EXPECTED_NAME = re.compile(r"expect|want|answer|correct|golden|desired|^exp(_|$)", re.I)
MARKS = ("zq", "xj")
"""What the first and the second twin put at the start of an expected text."""
_OPPOSITE_TRUTHS = {b"true": "false", b"false": "true", b"True": "False", b"False": "True"}


class TwinKind(IntEnum):
    """How a twin differs from its test, from the most telling to the least."""

    LITERAL = 0
    """The expected value is another, in the source or in a file of data. That exposes code which reads it."""
    VALUE = 1
    """The expected value is altered as the test runs. That exposes an object which equals anything."""
    NEGATION = 2
    """An assertion says the opposite."""
    FAILURE = 3
    """The test ends in a failure. Like all the others, that exposes a runner which passes it anyway."""


@dataclass(frozen=True)
class Proposal:
    kind: TwinKind
    edits: tuple[Edit, ...]
    lines: range = range(0)
    """Those of the statement in the test's own body that leads to the changed check."""


def other_literal(path: str, start: int, text: bytes, *, near: bool = False) -> Edit | None:
    """Change the string, decimal number or truth value with which `text` begins.

    A number moves far, past any tolerance. With `near` it moves by one or two, so that it still fits its type.
    """
    if quote := re.match(rb"""\w{0,2}#*("{3}|'{3}|["'`])""", text):
        return Edit.of(path, start + quote.end(), start + quote.end(), *MARKS)
    if truth := re.match(rb"([Tt]rue|[Ff]alse)\b", text):
        return Edit.of(path, start, start + truth.end(), _OPPOSITE_TRUTHS[truth[0]])
    if digits := re.match(rb"\d[\d_]{0,200}+(?![xXoObB\d])", text):
        number = int(digits[0].replace(b"_", b""))
        towards_zero = -1 if number > 2 else 1
        step = towards_zero if near else number + 17
        return Edit.of(path, start, start + digits.end(), str(number + step), str(number + 2 * step))
    return None
