"""One check of a test, standing alone, so that it can be written again with other values.

Look-alikes and probes are made of these. A value is plain data: text, bytes, a number, a truth value, nothing, or a
list, a tuple or a mapping of those.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from tribranch.languages.edits import Edit


@dataclass(frozen=True)
class Answer:
    """What the code gave, in the place where a check expects a value."""

    value: Any


class Case:
    """A language writes the tests. Whether they are any good is found by running them."""

    values: tuple[Any, ...]
    """Each literal in it, as written."""
    inputs: tuple[int, ...]
    """Which of those go into the code. The others say what is expected, or where to look for it."""
    can_ask: bool
    """Whether it compares one result with one expected value."""
    is_loop: bool
    """Whether it runs through a table of its own, whose rows hold both inputs and answers."""
    prefix = "test"
    """What a test's name begins with, so that its runner takes it."""

    def test(self, name: str, values: Sequence[Any], answer: Answer | None = None, note: str = "") -> str:
        """A test with this name and these values. With an answer, that is what it expects."""
        raise NotImplementedError

    def question(self, name: str, values: Sequence[Any]) -> str:
        """A test that fails, and gives the code's answer as it does."""
        raise NotImplementedError

    def answer_in(self, failure: str) -> Answer | None:
        """None also if the answer is no plain data, or one that a right solution need not match exactly."""
        raise NotImplementedError

    def placed(self, tests: Sequence[str]) -> tuple[Edit, ...]:
        """Puts such tests after the one that this case came from."""
        raise NotImplementedError


def leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, dict):
        yield from leaves(list(value.items()))
    elif isinstance(value, list | tuple):
        for part in value:
            yield from leaves(part)
    else:
        yield value
