"""A task's tests: how they run, and which of them count."""

import re
import shlex
from collections.abc import Mapping
from fnmatch import fnmatchcase

from pydantic import field_validator

from tribranch.base.record import Record
from tribranch.settings import Seconds

DEFAULT_COMMAND = "python -m pytest {test_files}"

LISTS = ("test_files", "fail_to_pass", "pass_to_pass", "ignore_tests", "protect", "unprotect")


class Suite(Record):
    test_files: tuple[str, ...] = ()
    test_command: str = DEFAULT_COMMAND
    runner: str | None = None
    """How results are read. Unset, it is told from the command."""
    timeout: Seconds | None = None
    fail_to_pass: tuple[str, ...] | None = None
    pass_to_pass: tuple[str, ...] | None = None
    """An unset list is derived from the baseline and golden runs."""
    ignore_tests: tuple[str, ...] = ()
    """Tests that are set aside: their results do not count."""
    ignore_skipped: bool = False
    """Whether a listed test that golden skips, or expects to fail, is set aside. If not, it is an error."""
    protect: tuple[str, ...] = ()
    unprotect: tuple[str, ...] = ()
    """Paths or globs that do, or do not, come from the test ref, whatever the built-in rules say."""
    twins: bool = True
    """Whether a submission that passes must also fail the twins of the fail-to-pass tests."""
    program: str | None = None
    """An overridden `run_tests()`, as a Python program that takes the command's place."""

    @field_validator(*LISTS, mode="before")
    @classmethod
    def _one_or_several(cls, value: object) -> object:
        return [value] if isinstance(value, str) else value

    @property
    def command(self) -> str:
        return self.test_command.replace("{test_files}", shlex.join(self.test_files))


class Names:
    """Finds tests by the names that people give them.

    A name is a whole id, or a part of it that `::` bounds: a file, a class, a bare function name.
    It stands for every case of the test. It may also be a test's alias. Failing that, it is a glob.
    """

    def __init__(self, tests: list[str], aliases: Mapping[str, str] | None = None) -> None:
        self._tests, self._aliases = tests, aliases or {}
        self._by_name: dict[str, list[str]] = {}
        for test in tests:
            base, bracket, case = test.partition("[")
            parts = re.split("(::)", base)
            starts = ["".join(parts[:end]) for end in range(1, len(parts) + 1, 2)]
            ends = ["".join(parts[start:]) for start in range(0, len(parts), 2)]
            alias = self._aliases.get(test, test)
            for name in {alias, *starts, *ends, *parts[::2], *(end + bracket + case for end in ends)}:
                self._by_name.setdefault(name, []).append(test)

    def find(self, name: str) -> list[str]:
        if name in self._by_name:
            return self._by_name[name]
        pattern = name.replace("[", "[[]")
        return [test for test in self._tests if fnmatchcase(test, pattern)] if "*" in name else []
