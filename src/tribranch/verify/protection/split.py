"""Which paths of a tree are the tests', going by what the tree holds and not by names alone.

`geo/testing/` holds code and no test, so it is part of the product. So is `jinja2/tests.py`, which the product imports.
"""

import functools
import re
from collections.abc import Iterable
from posixpath import basename, dirname

from tribranch import languages
from tribranch.languages import inline, is_code, is_hook_file, is_named_like_tests, is_test_file
from tribranch.repo.grep import files_matching
from tribranch.repo.mirror import Mirror
from tribranch.repo.tree import LINK, Changes, ancestors

_SURELY_TESTS = re.compile(r"tests?|__tests__|e2e", re.I)
_SURELY_DATA = re.compile(r"testdata|__snapshots__")


class Split:
    def __init__(self, mirror: Mirror, commit: str) -> None:
        self._mirror = mirror
        self._commit = commit
        self._tree = mirror.committed(commit)
        self.is_test = functools.lru_cache(1 << 16)(self._is_test)
        self.with_code: set[str] = set()
        """The folders that hold any code."""
        self._with_tests: set[str] = set()
        for path in filter(is_code, self._tree):
            self.with_code.update(ancestors(path))
            if is_test_file(path):
                self._with_tests.update(_folders_of_test(path))

    def _is_test(self, path: str) -> bool:
        """Whether a path is a test, or lies among tests."""
        if any(map(self.is_test_folder, ancestors(path))) or is_hook_file(path):
            return True
        return (is_test_file(path) and not self.product_imports(path)) or self.is_module_of_tests(path)

    def is_module_of_tests(self, path: str) -> bool:
        """Whether only the tests amid another file declare it."""
        if not is_code(path):
            return False
        for parent, declaration in languages.of(path).conventions.declarations(path):
            tests = (
                inline.parts_of(parent, self._mirror.content(self._commit, parent)).tests
                if parent in self._tree
                else ()
            )
            if any(map(declaration.search, tests)):
                return True
        return False

    def is_test_folder(self, folder: str) -> bool:
        name = basename(folder)
        if folder in self._with_tests or folder in ("test", "tests") or _SURELY_DATA.fullmatch(name):
            return True
        return is_named_like_tests(folder) and "spec" not in name.lower() and folder not in self.with_code

    def product_imports(self, path: str) -> bool:
        importing = languages.importing(path)
        modules = languages.modules_of(path)
        if not importing or (modules and not modules.is_package(dirname(path), self._tree)):
            return False
        packages = [
            folder for folder in ancestors(path) if modules and modules.is_package(folder, self._tree)
        ]
        users = files_matching(
            self._mirror, [self._commit], importing, [f":(literal){top}" for top in packages[-1:]]
        )
        return any(map(self.is_product_code, users))

    def is_product_code(self, path: str) -> bool:
        is_test = is_test_file(path) or is_hook_file(path)
        return is_code(path) and not is_test and not any(map(self.is_test_folder, ancestors(path)))


def tests_of(mirror: Mirror, baseline: str, golden: str) -> Changes:
    """The part of a fix that is its tests: their files, those amid the product, and the build files that list them."""
    is_test = Split(mirror, mirror.whole(golden)).is_test
    changes = mirror.changes(baseline, golden)
    tests = {path: file for path, file in changes.items() if is_test(path)}
    others = {
        path: file for path, file in changes.items() if file and path not in tests and file.mode != LINK
    }
    tested = languages.runnable(tests)
    is_fix_in_code = any(map(is_code, others))
    for path, file in others.items():
        if is_fix_in_code and languages.built_by(path) in tested:
            tests[path] = file
        elif languages.may_hold_inline_tests(path):
            old = mirror.content(baseline, path)
            if (data := inline.with_tests_of(path, old, file.data)) != old:
                tests[path] = file._replace(data=data)
    return tests


def _folders_of_test(path: str) -> Iterable[str]:
    """The folders that a test shows to be the tests'. `numpy/testing/tests/test_a.py` shows nothing of `testing`."""
    named = [folder for folder in ancestors(path) if is_named_like_tests(folder)]
    folders = [folder for folder in named if _SURELY_TESTS.fullmatch(basename(folder))]
    if not named or languages.of(path).conventions.tests_lie_beside_source:
        return folders
    # A package called `spec` may keep `test_a.py` beside its source.
    is_spec_package = "spec" in basename(named[0]).lower() and "spec" not in basename(path)
    return folders if is_spec_package else [named[0], *folders]
