"""What a submission may change in a file of CMake's: it may add sources, libraries and folders of headers.

Anything else could turn a test off, or put another in its place.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Set
from dataclasses import dataclass
from functools import cached_property

import tree_sitter_cmake
from tree_sitter import Language, Node, Parser

from tribranch.languages.edits import Edit, edited
from tribranch.languages.treesitter.nodes import text_of, walk

_LISTING = ("add_library", "add_executable", "target_sources", "set", "list")
_USING = ("target_link_libraries", "target_include_directories")
_PLAIN_WORD = re.compile(r"(?!-|.*\$<)[^\"]*|-l\w+|-pthread")
"""No option for the linker, and no expression that could yield one."""


@dataclass(frozen=True)
class _Command:
    node: Node
    name: str
    arguments: list[Node]

    @cached_property
    def words(self) -> list[str]:
        return [text_of(argument).strip('"') for argument in self.arguments]

    @property
    def subject(self) -> str:
        """The target or the variable that it is about."""
        return self.words[:2][-1] if self.name == "list" else self.words[0]


def with_additions(trusted: bytes, submitted: bytes, absent: Set[str], suffixes: tuple[str, ...]) -> bytes:
    theirs = _commands(trusted)
    own = _commands(submitted)
    edits = [*_added_sources(theirs, own, absent, suffixes), *_cuts(theirs, absent)]
    calls = "".join(f"\n{text_of(command.node)}\n" for command in _added_calls(theirs, own))
    return edited(trusted, edits) + calls.encode()


def _commands(data: bytes) -> list[_Command]:
    found = []
    for node in walk(Parser(Language(tree_sitter_cmake.language())).parse(data).root_node):
        is_sound = node.type == "normal_command" and not node.has_error
        if arguments := [part for part in walk(node) if part.type == "argument"] if is_sound else []:
            found.append(_Command(node, text_of(node.children[0]).lower(), arguments))
    return found


def _added_sources(
    trusted: list[_Command], submitted: list[_Command], absent: Set[str], suffixes: tuple[str, ...]
) -> Iterator[Edit]:
    """The second list of a target stands for the trusted second. A further one adds to the first."""
    lists = defaultdict(list)
    for command in trusted:
        if command.name in _LISTING:
            lists[command.subject].append(command)
    passed_over = {_path(word) for command in trusted for word in command.words}.union(absent)
    seen = Counter[str]()
    for command in submitted:
        if command.name not in _LISTING or not (same := lists[command.subject]):
            continue
        place = same[seen[command.subject] if seen[command.subject] < len(same) else 0]
        seen[command.subject] += 1
        sources = [one for one in place.arguments if text_of(one).strip('"').endswith(suffixes)]
        end = (sources or place.arguments)[-1].end_byte
        for word in filter(_PLAIN_WORD.fullmatch, command.words):
            if word.endswith(suffixes) and _path(word) not in passed_over:
                yield Edit.of("", end, end, f' "{word}"')


def _cuts(commands: list[_Command], absent: Set[str]) -> Iterator[Edit]:
    for command in commands:
        for argument, word in zip(command.arguments, command.words, strict=True):
            if command.name in _LISTING and _path(word) in absent:
                yield Edit.of("", argument.start_byte, argument.end_byte, "")


def _added_calls(trusted: list[_Command], submitted: list[_Command]) -> Iterator[_Command]:
    """Those under no condition that define or find a library, or that have the product use one."""
    targets = [command for command in trusted if command.name in ("add_library", "add_executable")]
    defined = {command.subject for command in targets}
    of_product = {one.subject for one in targets if "test" not in " ".join(one.words).lower()}
    known = {(command.name, *command.words) for command in trusted}
    for command in submitted:
        is_at_top = command.node.parent and not command.node.parent.parent
        if (
            not is_at_top
            or (command.name, *command.words) in known
            or not all(map(_PLAIN_WORD.fullmatch, command.words))
        ):
            continue
        if command.name == "add_library" and command.subject not in defined:
            of_product.add(command.subject)
            yield command
        elif command.name == "find_package" or (command.name in _USING and command.subject in of_product):
            yield command


def _path(word: str) -> str:
    """Less a variable such as `${CMAKE_CURRENT_SOURCE_DIR}` at its start."""
    return word.rpartition("}/")[2].removeprefix("./")
