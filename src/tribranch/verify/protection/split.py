"""Which paths of a tree are the tests', going by what the tree holds and not by names alone.

`geo/testing/` holds code and no test, so it is part of the product. So is `jinja2/tests.py`, which the product imports.
"""

import functools
import re
from collections.abc import Iterable
from posixpath import basename, dirname

from tribranch.languages import is_code
from tribranch.languages.conventions import is_runnable, named_like_tests
from tribranch.repo.git import git, split
from tribranch.repo.mirror import Mirror
from tribranch.repo.tree import ancestors

_SURELY_TESTS = re.compile(r"tests?|__tests__|e2e", re.I)
_SURELY_DATA = re.compile(r"testdata|__snapshots__")


class Split:
    def __init__(self, mirror: Mirror, commit: str) -> None:
        self._mirror, self._commit, self._tree = mirror, commit, mirror.committed(commit)
        self.is_test = functools.lru_cache(1 << 16)(self._is_test)
        self.with_code = {folder for path in filter(is_code, self._tree) for folder in ancestors(path)}
        """The folders that hold any code."""
        self._with_tests = {
            folder for path in filter(is_runnable, self._tree) for folder in _folders_of_test(path)
        }

    def _is_test(self, path: str) -> bool:
        """Whether a path is a test, or lies among tests."""
        if any(map(self.is_test_folder, ancestors(path))) or basename(path) == "conftest.py":
            return True
        return is_runnable(path) and not self.product_imports(path)

    def is_test_folder(self, folder: str) -> bool:
        name = basename(folder)
        if folder in self._with_tests or folder in ("test", "tests") or _SURELY_DATA.fullmatch(name):
            return True
        return named_like_tests(folder) and "spec" not in name.lower() and folder not in self.with_code

    def product_imports(self, path: str) -> bool:
        if not path.endswith(".py") or f"{dirname(path)}/__init__.py" not in self._tree:
            return False
        package = [folder for folder in ancestors(path) if f"{folder}/__init__.py" in self._tree][-1]
        options = ("-lzE", "-e", importing(path), self._commit, "--", f":(literal){package}")
        users = (line.partition(":")[2] for line in split(git(self._mirror.path, "grep", *options, allow=1)))
        return any(map(self.is_product_code, users))

    def is_product_code(self, path: str) -> bool:
        is_test = is_runnable(path) or basename(path) == "conftest.py"
        return is_code(path) and not is_test and not any(map(self.is_test_folder, ancestors(path)))


def importing(path: str) -> str:
    """A pattern for a line that imports this module, which `re` and `git grep -E` read alike."""
    name = re.sub(r"\W", ".", basename(path).removesuffix(".py"))
    return rf"^[ \t]*(from|import) ([A-Za-z0-9_., ]*[., ])?{name}([ ,]|.?$)"


def _folders_of_test(path: str) -> Iterable[str]:
    """The folders that a test shows to be the tests'. `numpy/testing/tests/test_a.py` shows nothing of `testing`."""
    named = [folder for folder in ancestors(path) if named_like_tests(folder)]
    folders = [folder for folder in named if _SURELY_TESTS.fullmatch(basename(folder))]
    # Any Go package keeps its tests beside its source, and a package called `spec` may keep `test_a.py` so.
    if not named or path.endswith(".go"):
        return folders
    is_spec_package = "spec" in basename(named[0]).lower() and "spec" not in basename(path)
    return folders if is_spec_package else [named[0], *folders]
