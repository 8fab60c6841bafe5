"""What a submission may change in a file of CMake's: it may add sources, libraries and folders of headers.

Anything else could turn a test off, or put another in its place.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Set

from tribranch.languages.c.commands import Command, commands
from tribranch.languages.edits import Edit, edited

_LISTING = ("add_library", "add_executable", "target_sources", "set", "list")
_USING = ("target_link_libraries", "target_include_directories")
_PLAIN_WORD = re.compile(r"(?!-|.*\$<)[^\"]*|-l\w+|-pthread")
"""No option for the linker, and no expression that could yield one."""


def with_additions(trusted: bytes, submitted: bytes, absent: Set[str], suffixes: tuple[str, ...]) -> bytes:
    theirs = list(commands(trusted))
    own = list(commands(submitted))
    edits = [*_added_sources(theirs, own, absent, suffixes), *_cuts(theirs, absent)]
    calls = b"".join(b"\n%s\n" % command.text for command in _added_calls(theirs, own))
    return edited(trusted, edits) + calls


def _added_sources(
    trusted: list[Command], submitted: list[Command], absent: Set[str], suffixes: tuple[str, ...]
) -> Iterator[Edit]:
    """The second list of a target stands for the trusted second. A further one adds to the first."""
    lists = defaultdict(list)
    for command in trusted:
        if command.name in _LISTING:
            lists[_subject(command)].append(command)
    passed_over = {_path(word) for command in trusted for word in command.words}.union(absent)
    seen = Counter[str]()
    for command in submitted:
        if command.name not in _LISTING or not (same := lists[_subject(command)]):
            continue
        place = same[seen[_subject(command)] if seen[_subject(command)] < len(same) else 0]
        seen[_subject(command)] += 1
        sources = [one for one in place.arguments if one.word.endswith(suffixes)]
        end = (sources or place.arguments)[-1].end
        for word in filter(_PLAIN_WORD.fullmatch, command.words):
            if word.endswith(suffixes) and _path(word) not in passed_over:
                yield Edit.of("", end, end, f' "{word}"')


def _cuts(trusted: list[Command], absent: Set[str]) -> Iterator[Edit]:
    for command in trusted:
        for argument in command.arguments:
            if command.name in _LISTING and _path(argument.word) in absent:
                yield Edit.of("", argument.start, argument.end, "")


def _added_calls(trusted: list[Command], submitted: list[Command]) -> Iterator[Command]:
    """Those under no condition that define or find a library, or that have the product use one."""
    targets = [command for command in trusted if command.name in ("add_library", "add_executable")]
    defined = {_subject(command) for command in targets}
    of_product = {_subject(one) for one in targets if "test" not in " ".join(one.words).lower()}
    known = {(command.name, *command.words) for command in trusted}
    for command in submitted:
        is_new = (command.name, *command.words) not in known
        if command.is_in_a_block or not (is_new and all(map(_PLAIN_WORD.fullmatch, command.words))):
            continue
        if command.name == "add_library" and _subject(command) not in defined:
            of_product.add(_subject(command))
            yield command
        elif command.name == "find_package" or (command.name in _USING and _subject(command) in of_product):
            yield command


def _subject(command: Command) -> str:
    """The target or the variable that it is about."""
    return command.words[:2][-1] if command.name == "list" else command.words[0]


def _path(word: str) -> str:
    """Less a variable such as `${CMAKE_CURRENT_SOURCE_DIR}` at its start."""
    return word.rpartition("}/")[2].removeprefix("./")
