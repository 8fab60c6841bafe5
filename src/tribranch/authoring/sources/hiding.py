"""Taking tests out of their files."""

from collections.abc import Mapping, Set

from tribranch.languages.source import WrittenTest
from tribranch.repo.tree import Changes, File
from tribranch.verify.twins.written import Written


def without(written: Written, tests: list[str]) -> Changes | None:
    """The test files with these tests cut out. None if one is not a function of its own, such as a doctest."""
    cuts: dict[WrittenTest, Set[int] | None] = {}
    for test in tests:
        match written.of(test):
            case [found] if found.name and written.is_trusted(found.path):
                cuts[found] = None
            case _:
                return None
    changes = cut(written, cuts)
    return changes if changes.keys() == {test.path for test in cuts} else None


def cut(written: Written, cuts: Mapping[WrittenTest, Set[int] | None]) -> Changes:
    """Each test goes whole, or loses some rows. A file that would not be sound then stays as it is."""
    changes: Changes = {}
    for path in {test.path for test in cuts}:
        own = {test.lines: rows for test, rows in cuts.items() if test.path == path}
        whole = {place for place, rows in own.items() if rows is None}
        data = written.source(path).without_tests(whole, {place: rows for place, rows in own.items() if rows})
        if data is not None:
            changes[path] = File(written.read(path).mode, data)
    return changes
