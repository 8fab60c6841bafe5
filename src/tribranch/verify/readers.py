"""Whether only the tests use a file that lies outside their folders: a snapshot, a fixture or a helper.

The evidence is which code opened it on golden, where the runner can tell, and otherwise which code names it.
"""

import functools
import re
from collections import defaultdict
from collections.abc import Callable
from posixpath import basename, splitext

from tribranch.repo.git import git, split
from tribranch.repo.mirror import Mirror
from tribranch.repo.tree import ancestors
from tribranch.task.task import Trees
from tribranch.verify.conventions import is_code
from tribranch.verify.report import Report
from tribranch.verify.split import Split

_CHECKS = re.compile(rb"\b(assert|pytest|unittest)")


class Readers:
    def __init__(
        self,
        mirror: Mirror,
        trees: Trees,
        seen: Report,
        folders: Split,
        fixed: set[str],
        is_test: Callable[[str], bool],
    ) -> None:
        """`fixed` holds the source files that golden changes."""
        self._mirror, self._trees, self._folders, self._is_test = mirror, trees, folders, is_test
        self._test = mirror.tree(trees.test)
        self._tops_of_fix = {_top(path) for path in fixed if is_code(path)}
        self._opened_by: defaultdict[str, set[bool]] = defaultdict(set)
        for file, reader in seen.reads:
            self._opened_by[file].add(is_test(reader))
        self._named_by_product = functools.cache(self._grep)

    def only_tests_use(self, path: str) -> bool:
        if not path.isprintable():
            return False
        return self._is_helper(path) if is_code(path) else self._is_test_data(path)

    def _is_test_data(self, path: str) -> bool:
        """A file that the product opens is still the tests' if they alone name it: they handed the product its path."""
        opened_by, name = self._opened_by[path], basename(path)
        if opened_by == {True} or self._named_by_tests(_word(name)):
            return not self._named_by_product(_word(name), path)
        # A name that is put together as the test runs, such as "snapshots/" + case.
        folders = (basename(folder) for folder in ancestors(path) if folder not in self._folders.with_code)
        patterns = [rf"""["'/]{_escape(folder)}["'/]""" for folder in folders]
        return any(map(self._named_by_tests, patterns)) and not any(
            self._named_by_product(pattern, path) for pattern in (_word(name), *patterns)
        )

    def _is_helper(self, path: str) -> bool:
        """Code that ships is the agent's, whoever imports it. If a test's check lies there, its twin guards it."""
        top = _top(path)
        name = top if f"{top}/__init__.py" in self._test else splitext(basename(path))[0]
        itself = top if name == top else path
        if not self._named_by_tests(_word(name)) or self._named_by_product(_word(name), itself):
            return False
        if "test" in name.lower() and top not in ("src", "lib") and not (top and top in self._tops_of_fix):
            return True
        in_package = any(f"{folder}/__init__.py" in self._test for folder in ancestors(path))
        if in_package or top in ("src", "lib") or not path.endswith(".py"):
            return False
        is_beside_fix = top in self._tops_of_fix
        return not is_beside_fix or bool(_CHECKS.search(self._mirror.content(self._trees.test, path)))

    def _named_by_tests(self, pattern: str) -> bool:
        return bool(re.search(pattern, self._text_of_tests))

    @functools.cached_property
    def _text_of_tests(self) -> str:
        tests = {path: entry for path, entry in self._test.items() if is_code(path) and self._is_test(path)}
        return "\n".join(file.data.decode(errors="replace") for file in self._mirror.read(tests).values())

    def _grep(self, pattern: str, itself: str) -> bool:
        """Whether product code matches, leaving out the file or folder `itself`."""
        trees = (self._trees.baseline, self._trees.golden)
        found = split(git(self._mirror.path, "grep", "-IlzE", "-e", pattern, *trees, allow=1))
        users = (line.partition(":")[2] for line in found)
        return any(
            is_code(user) and itself not in (user, *ancestors(user)) and not self._is_test(user)
            for user in users
        )


def _top(path: str) -> str:
    return path.partition("/")[0] if "/" in path else ""


def _word(name: str) -> str:
    return rf"\b{_escape(name)}\b" if name[0].isalnum() else _escape(name)


def _escape(text: str) -> str:
    """For `re` and `git grep -E` alike."""
    return re.sub(r"[\\.^$*+?()\[{|]", r"\\\g<0>", text)
