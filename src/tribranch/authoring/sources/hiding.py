"""Taking the tests that expose a bug out of their files."""

from collections import defaultdict

from tribranch.repo.tree import Changes, File
from tribranch.verify.twins.written import Written


def without(written: Written, tests: list[str]) -> Changes | None:
    """The test files with these tests cut out. None if one is not a function of its own, such as a doctest."""
    places: defaultdict[str, set[range]] = defaultdict(set)
    for test in tests:
        match written.of(test):
            case [found] if found.name and written.is_trusted(found.path):
                places[found.path].add(found.lines)
            case _:
                return None
    changes: Changes = {}
    for path, lines in places.items():
        if (data := written.source(path).without_tests(lines)) is None:
            return None
        changes[path] = File(written.read(path).mode, data)
    return changes
