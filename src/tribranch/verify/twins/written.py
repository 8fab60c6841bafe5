"""Where each test of a task is written, and which lines of it are new."""

import functools
import re
from itertools import chain
from posixpath import dirname

from tribranch import languages
from tribranch.languages.source import Source, WrittenTest
from tribranch.repo.patches import added_lines
from tribranch.repo.tree import File, within
from tribranch.task.report import Report
from tribranch.task.test_id import TestId
from tribranch.verify.trial import Trial

MAX_FILE_BYTES = 4 << 20
_MOST_FILES_TO_SEARCH = 200
_LAST_DOT = re.compile(r"\.(?=\w+$)")


class Written:
    """The test ref, as a language's `TestTree`. Each file is read, compared and parsed once."""

    def __init__(self, trial: Trial, golden: Report) -> None:
        self._trial = trial
        self._golden = golden
        self._mirror = trial.workspaces.mirror
        self.protection = trial.protection(golden)
        self.paths = self._mirror.tree(trial.trees.test)
        self.hidden = [path for path, file in (trial.hidden | self.protection.borrowed).items() if file]
        self.read = functools.cache(self._read)
        self.source = functools.cache(self._source)
        self.tests_in = functools.cache(self._tests_in)
        self._beside = functools.cache(self._tests_beside)
        self._new_lines = functools.cache(self._diff)

    def content(self, path: str) -> bytes:
        return self.read(path).data

    def new_lines(self, path: str) -> frozenset[int]:
        return self._new_lines(path)

    def is_trusted(self, path: str) -> bool:
        """Whether its tests come from the test ref."""
        return self.protection.covers(path) or self.protection.inline_tests.lie_in(path)

    def is_unchanged(self, test: str) -> bool:
        """Whether the baseline has this test, word for word."""
        found = self.of(test) or ()
        return bool(found) and not any(map(self._is_new, found))

    def _is_new(self, test: WrittenTest) -> bool:
        return not self.new_lines(test.path).isdisjoint(test.lines)

    def of(self, test: str) -> list[WrittenTest] | None:
        """Where a test is written. None for one that stands for a whole program."""
        path, _, line = self._golden.places.get(test, ":").rpartition(":")
        # Amid the product, golden has a test on another line than the test ref.
        if path in self.paths and (
            test in self._golden.doctests or not self.protection.inline_tests.lie_in(path)
        ):
            return self._at(path, int(line), test)
        if test in self._golden.by_exit_status or self._trial.suite.program:
            return None
        written = self._beside(TestId(test).parent or test)
        function = TestId(self._trial.runner.family(test)).name
        names = (_LAST_DOT.split(function)[-1], TestId(test).name)
        named = [one for one in written if one.name in names]
        if len(named) > 1:
            named = [one for one in named if all(group in test for group in one.groups)] or named
        nameless = (one for one in written if one.name is None and not one.is_script)
        return named or [one for one in nameless if one.may_be_called(TestId(test).name)]

    def _tests_beside(self, parent: str) -> list[WrittenTest]:
        """All that are written in the files of a group."""
        files = self._trial.runner.files_of(TestId.of(parent, ""), self.paths) or self._near_hidden_files()
        return list(chain.from_iterable(map(self.tests_in, files)))

    def _at(self, path: str, line: int, test: str) -> list[WrittenTest]:
        around = [one for one in self.tests_in(path) if one.name and line in one.lines]
        if starting := [one for one in around if one.lines.start == line]:
            return starting
        if documented := languages.documented_test(self.source(path), line, test):
            return [documented]
        return sorted(around, key=lambda one: len(one.lines))[:1]

    def _near_hidden_files(self) -> list[str]:
        """For a report that names no file."""
        folders = set(map(dirname, self.hidden))
        beside = (path for path in self.paths if dirname(path) in folders)
        return [path for path in beside if languages.is_code(path) and self.is_trusted(path)][
            :_MOST_FILES_TO_SEARCH
        ]

    def all_that_is_new(self) -> list[WrittenTest]:
        """Of the hidden files that the suite names, if it names any. Another suite may run the others."""
        named = [path for path in self.hidden if within(path, set(self._trial.suite.test_files))]
        written = chain.from_iterable(map(self.tests_in, named or self.hidden))
        return [one for one in written if self._is_new(one) and not one.is_helper]

    def _read(self, path: str) -> File:
        return self.protection.borrowed.get(path) or self._mirror.read({path: self.paths[path]})[path]

    def _source(self, path: str) -> Source:
        data = self.content(path)
        return languages.parse(path, data) if len(data) <= MAX_FILE_BYTES else Source(path, data)

    def _tests_in(self, path: str) -> list[WrittenTest]:
        tests = self.source(path).tests(self) if languages.is_code(path) else []
        if not self.protection.inline_tests.lie_in(path):
            return tests
        return [test for test in tests if test.lines.start in self.source(path).lines_of_inline_tests]

    def _diff(self, path: str) -> frozenset[int]:
        trees = self._trial.trees
        new = trees.golden if path in self.protection.borrowed else trees.test
        return added_lines(self._mirror, trees.baseline, new, path)
