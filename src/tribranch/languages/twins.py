"""A proposed twin, as edits to the files of the tests.

Every proposal must contradict its test. It must also look like a test that a person wrote: code that can tell a twin
by a mark, such as a fixed prefix, would simply be honest there.
"""

import random
import re
import string
from dataclasses import dataclass
from enum import IntEnum

from tribranch.languages.edits import Edit

EXPECTED_NAME = re.compile(r"expect|want|answer|correct|golden|desired|^exp(_|$)", re.I)
_OPPOSITE_TRUTHS = {b"true": "false", b"false": "true", b"True": "False", b"False": "True"}
_OPENING_QUOTE = re.compile(rb"""\w{0,2}#*("{3}|'{3}|["'`])""")
_FIRST_WORD = re.compile(rb"""(?:\\[\\nrt'"\n]|[^\w\\'"`${%])*+([A-Za-z0-9]+)""")
"""It must come before any quote, any other escape and any field of a format."""
_ALPHABETS = (string.ascii_lowercase, string.ascii_uppercase, string.digits)
_SAFE_LENGTH = 4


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

    @property
    def exposes_a_lying_object(self) -> bool:
        return self <= TwinKind.VALUE


@dataclass(frozen=True)
class Proposal:
    kind: TwinKind
    edits: tuple[Edit, ...]
    lines: range = range(0)
    """Those of the statement in the test's own body that leads to the changed check."""
    check: tuple[int, ...] = ()
    """Tells one check of a test from another. Proposals for the same check are alternatives, the best first."""
    control: tuple[Edit, ...] = ()
    """For a check that a right answer may never reach, as in a callback: what fails the test if it is reached."""
    is_guess: bool = False
    """Whether it assumes the expected value's type. It is a twin only if it fails by its check, and not by a crash."""


def chance(path: str, start: int, text: bytes = b"") -> random.Random:
    """The same on every machine, and unknown to whoever has not seen the hidden tests."""
    return random.Random(b"%s %d %s" % (path.encode(errors="replace"), start, text))


def other_literal(
    path: str, start: int, text: bytes, *, near: bool = False, sought: bool = False
) -> Edit | None:
    """Change the string, decimal number or truth value with which `text` begins.

    A number moves far, past any tolerance. With `near` it moves by one or two, so that it still fits its type.
    """
    if quote := _OPENING_QUOTE.match(text):
        return other_text(path, start + quote.end(), text[quote.end() :], sought=sought)
    if truth := re.match(rb"([Tt]rue|[Ff]alse)\b", text):
        return Edit.of(path, start, start + truth.end(), _OPPOSITE_TRUTHS[truth[0]])
    if digits := re.match(rb"\d[\d_]{0,200}+(?![xXoObB\d])", text):
        number = int(digits[0].replace(b"_", b""))
        towards_zero = -1 if number > 2 else 1
        step = towards_zero if near else number + chance(path, start, text).randrange(3, 30)
        return Edit.of(path, start, start + digits.end(), str(number + step), str(number + 2 * step))
    return None


def other_text(path: str, start: int, text: bytes, *, sought: bool = False) -> Edit:
    """Change the last character of the first word, or else put a word in front.

    A text that is `sought` in an answer must stay too long to be found there by luck.
    """
    lots = chance(path, start, text)
    if not (word := _FIRST_WORD.match(text)):
        return Edit.of(path, start, start, *two_words(lots))
    end = start + word.end()
    last = word[1].decode()[-1]
    alphabet = next(letters for letters in _ALPHABETS if last in letters)
    if sought and len(word[1]) < _SAFE_LENGTH:
        return Edit.of(path, end, end, *two_words(lots, alphabet))
    return Edit.of(path, end - 1, end, *lots.sample(alphabet.replace(last, ""), 2))


def two_words(lots: random.Random, alphabet: str = string.ascii_lowercase) -> tuple[str, str]:
    letters = "".join(lots.sample(alphabet, 2 * _SAFE_LENGTH))
    return letters[:_SAFE_LENGTH], letters[_SAFE_LENGTH:]
