"""The commands of a file of CMake's. Its whole grammar is a few kinds of token, and brackets."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

_TOKEN = re.compile(
    rb"""(?P<comment> \#\[(?P<comment_level>=*)\[ .*? (?:\](?P=comment_level)\] | \Z) | \#[^\n]* )
    | \[(?P<level>=*)\[ .*? (?:\](?P=level)\] | \Z)
    | [()]
    | (?: "(?:\\.|[^"\\])*+"? | \\. | [^\s()\#"\\] )++""",
    re.S | re.X,
)
_BLOCKS = ("if", "foreach", "while", "function", "macro", "block")


class Argument(NamedTuple):
    start: int
    end: int
    word: str
    """Without its quotes."""


@dataclass(frozen=True)
class Command:
    name: str
    """In small letters."""
    arguments: list[Argument]
    text: bytes
    is_in_a_block: bool

    @property
    def words(self) -> list[str]:
        return [argument.word for argument in self.arguments]


def commands(data: bytes) -> Iterator[Command]:
    """Those that have arguments, and that are closed."""
    name = Argument(0, 0, "")
    arguments: list[Argument] = []
    brackets = 0
    blocks = 0
    for token in _TOKEN.finditer(data):
        word = Argument(token.start(), token.end(), token[0].decode(errors="replace").strip('"\ufeff'))
        if token[0] == b"(":
            brackets += 1
        elif token[0] == b")" and brackets:
            brackets -= 1
        elif token["comment"]:
            continue
        elif brackets:
            arguments.append(word)
        else:
            name = word
            arguments = []
        if token[0] == b")" and not brackets:
            called = name.word.lower()
            if arguments:
                yield Command(called, arguments, data[name.start : token.end()], blocks > 0)
            if called.removeprefix("end") in _BLOCKS:
                blocks += -1 if called.startswith("end") else 1
