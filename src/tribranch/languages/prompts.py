"""What a language contributes to a prompt: how a test fails, an example of that, and the names that a solver needs."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

_MAX_QUOTED_LINES = 30
_MAX_SYMPTOM_LINES = 8
_NOISE = re.compile(r"\x1b\[[\d;]*m|\b0x[0-9a-f]{6,}|(?<=\w)@[0-9a-f]{6,}")
"""Colours and addresses."""


@dataclass(frozen=True)
class Symptom:
    """What the text of a failure says. Where it is in no form that we know, this is empty."""

    text: str = ""
    """The error at its end, less whatever differs from run to run."""
    is_crash: bool = False
    """Whether that error is anything but a failed check."""
    missing_module: str = ""
    """The last module that was not found."""
    broken_line: tuple[str, int] | None = None
    """Where it ended, if its error is that of code which could never have run."""


@dataclass(frozen=True)
class Failure:
    """How a test fails on the baseline."""

    detail: str
    case: int = 0
    """Which of the test's cases this is, counted from 0 in the order in which they run."""
    is_whole: bool = False
    """Whether an example is to go on past the check that fails, to the test's last."""
    cases: int = 1
    """How many the test has."""


@dataclass(frozen=True)
class Example:
    """A failing test as a bug report would show it."""

    code: str
    language: str
    context: tuple[str, ...] = ()
    """What its code begins with so that a reader can follow it, such as imports."""
    last_line: int = 0
    """In the test's file: where the part that it shows ends."""
    as_test: Callable[[bytes, str, str], bytes] | None = field(default=None, compare=False)
    """Adds it to a file of tests, in the group and under the name given. None if it is a whole test as it stands."""
    has_every_case: bool = False

    @property
    def without_context(self) -> str:
        return self.code.removeprefix("\n".join(self.context)).lstrip("\n")

    @property
    def is_short(self) -> bool:
        """A longer one is shown only if the task needs it."""
        return self.code.count("\n") < 80


@dataclass(frozen=True)
class Usage:
    """The lines of the hidden tests that are new or that fail, and the words in them."""

    text: str
    words: set[str]


@dataclass(frozen=True)
class Need:
    """Something that golden brings and the tests rely on, so that a solver has to be told."""

    kind: Literal["name", "keyword", "path", "text"]
    word: str
    """What a prompt has to hold."""
    statement: str
    """A sentence that states it, for the prompt."""
    path: str
    is_guessable: bool = False
    """Whether the baseline uses this word already, in a like place."""

    @property
    def is_private(self) -> bool:
        return self.kind != "text" and bool(re.match(r"_(?!_\w+__$)", self.word))

    def is_stated_in(self, prompt: str) -> bool:
        if self.kind == "text":
            return " ".join(self.word.split()) in " ".join(prompt.split())
        return bool(re.search(rf"(?<![^\W_]){re.escape(self.word)}(?![^\W_])", prompt))


def with_documentation(statement: str, documentation: str) -> str:
    """A statement of a need, with the author's own words quoted under it."""
    lines = documentation.strip().splitlines()[:_MAX_QUOTED_LINES]
    quoted = "\n".join(f"  > {line}".rstrip() for line in lines)
    return f"{statement}\n\n{quoted}" if quoted else statement


def brief_symptom(message: str, *, is_crash: bool, missing_module: str = "") -> Symptom:
    """From the message of a failure, without its stack."""
    lines = [line.rstrip()[:200] for line in _NOISE.sub("", message).splitlines() if line.strip()]
    return Symptom("\n".join(lines[:_MAX_SYMPTOM_LINES]).strip(), is_crash, missing_module)
