"""What a submission may change in a file of CMake's: it may add sources, libraries and folders of headers.

Anything else could turn a test off, or put another in its place.
"""

from collections import Counter
from collections.abc import Iterator, Set
from dataclasses import dataclass

import tree_sitter_cmake
from tree_sitter import Language, Node, Parser

from tribranch.languages.edits import Edit, edited
from tribranch.languages.treesitter.nodes import text_of, walk

_LISTING = ("add_library", "add_executable", "target_sources", "set", "list")
_ADDING = ("target_sources", "target_link_libraries", "target_include_directories")


@dataclass(frozen=True)
class _Command:
    node: Node
    name: str
    arguments: list[Node]

    @property
    def words(self) -> list[str]:
        return [text_of(argument).strip('"') for argument in self.arguments]

    @property
    def subject(self) -> tuple[str, ...]:
        """What it is about: a target or a variable."""
        return (self.name, *self.words[: 2 if self.name == "list" else 1])


def with_additions(
    trusted: bytes, baseline: bytes, submitted: bytes, absent: Set[str], suffixes: tuple[str, ...]
) -> bytes:
    commands = _commands(trusted)
    known = {(one.subject, _path(word)) for one in (*commands, *_commands(baseline)) for word in one.words}
    listed = {_path(word) for command in commands for word in command.words}
    edits = list(_without(commands, absent))
    appended = []
    for command, place in _placed(_commands(submitted), commands):
        new = [word for word in command.words if (command.subject, _path(word)) not in known]
        if command.name in _LISTING and place:
            # A source that golden adds too is listed already.
            sources = [word for word in new if word.endswith(suffixes) and _path(word) not in listed]
            last = next(
                (one for one in place.arguments[::-1] if text_of(one).strip('"').endswith(suffixes)), None
            )
            end = (last or place.arguments[-1]).end_byte
            edits.append(Edit.of("", end, end, "".join(f' "{word}"' for word in sources if '"' not in word)))
        elif command.name in _ADDING and new:
            appended.append(f"\n{text_of(command.node)}\n".encode())
    return edited(trusted, edits) + b"".join(appended)


def _commands(data: bytes) -> list[_Command]:
    found = []
    for node in walk(Parser(Language(tree_sitter_cmake.language())).parse(data).root_node):
        if node.type == "normal_command" and not node.has_error:
            arguments = [part for part in walk(node) if part.type == "argument"]
            found += [_Command(node, text_of(node.children[0]).lower(), arguments)] if arguments else []
    return found


def _placed(submitted: list[_Command], trusted: list[_Command]) -> Iterator[tuple[_Command, _Command | None]]:
    """Each with the trusted command that it stands for: the second about a target stands for the second."""
    seen = Counter[tuple[str, ...]]()
    for command in submitted:
        same = [one for one in trusted if one.subject == command.subject]
        number = seen[command.subject]
        seen[command.subject] += 1
        yield command, same[number] if number < len(same) else None


def _without(commands: list[_Command], absent: Set[str]) -> Iterator[Edit]:
    for command in commands:
        for argument, word in zip(command.arguments, command.words, strict=True):
            if command.name in _LISTING and _path(word) in absent:
                yield Edit.of("", argument.start_byte, argument.end_byte, "")


def _path(word: str) -> str:
    """Less a variable such as `${CMAKE_CURRENT_SOURCE_DIR}` at its start."""
    return word.rpartition("}/")[2].removeprefix("./")
