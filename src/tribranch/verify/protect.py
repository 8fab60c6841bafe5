"""Which paths come from the test ref and not from the submission, and the tree that results."""

import re
import sys
from fnmatch import translate
from posixpath import normpath

from tribranch.verify.report import Report
from tribranch.verify.runners.base import Runner
from tribranch.verify.suite import Suite
from tribranch.workspace.tree import Changes, File, Tree, ancestors, differing, within

_TEST_FOLDER = re.compile(
    r"(.*[_-]|unit|integration|_*)(tests?|testing|specs?|testdata|e2e)([_-].*|suite)?", re.I
)
_TEST_SUPPORT = re.compile(r"_?test.*|.*(helper|fixture|_test).*", re.I)
_MAKEFILES = ("Makefile", "makefile", "GNUmakefile")
_IMPORTABLE = re.compile(r"(\w+)(\.py[cow]?|(\.[\w-]+)?\.so)?")
# What pytest and the standard library import, or try to, before a golden run can list the rest.
_RUNNER_MODULES = sys.stdlib_module_names | {
    *("pytest", "_pytest", "py", "pluggy", "iniconfig", "packaging", "pygments", "exceptiongroup", "tomli"),
    *("typing_extensions", "colorama", "argcomplete", "org", "distutils", "setuptools", "pkg_resources"),
}


def any_of(globs: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile("|".join(map(translate, globs)) or "(?!)")


def is_test_folder(path: str) -> bool:
    return bool(_TEST_FOLDER.fullmatch(path.rpartition("/")[2]))


def named_path(test_file: str) -> str:
    """The file or folder in an argument such as `./tests/test_a.py::test_b`."""
    return normpath(test_file.partition("::")[0])


class Protection:
    def __init__(
        self,
        baseline: Tree,
        test: Tree,
        golden: Tree,
        suite: Suite,
        runner: type[Runner],
        keep: tuple[str, ...],
        seen: Report,
    ) -> None:
        """`seen` is golden's report, which names the modules and plugins that the tests rely on."""
        self._baseline, self._test, self._golden, self._runner = baseline, test, golden, runner
        self._names = any_of(runner.protected)
        self._protect = any_of(tuple(map(normpath, suite.protect)))
        self._unprotect = any_of(tuple(map(normpath, suite.unprotect)))
        self._modules = _RUNNER_MODULES | set(seen.imports)
        search_path = re.findall(r"PYTHONPATH=(\S+)", suite.command)
        self._import_roots = {"", "src", "lib"} | {
            normpath(p) for p in re.findall(r"[\w./-]+", " ".join(search_path))
        }

        self.hidden = differing(baseline, test)
        tests = {*self.hidden, *map(named_path, suite.test_files)} - {"."}
        fix = {
            path
            for path in differing(baseline, golden)
            if path not in tests and not self._has_protected_name(path)
        }
        self._fixed = fix | {folder for path in fix for folder in ancestors(path)}
        words = {normpath(word) for word in re.findall(r"[\w./+-]+", suite.test_command)}
        words |= set(_MAKEFILES) if "make" in words else set()
        scripts = {word for word in (*words, *seen.plugins) if word in test or word in _MAKEFILES}
        files = {path for path in tests if path in test or path in baseline}
        self._beside_tests = {path.rpartition("/")[0] for path in files}
        folders = self._test_folders(tests | {word for word in words if is_test_folder(word)}, files)
        self._paths = {*keep, "test", "tests", *files, *folders, *(scripts - fix)}

    def _test_folders(self, tests: set[str], files: set[str]) -> set[str]:
        folders = set()
        for path in tests:
            own = [*ancestors(path)] if path in files else [path, *ancestors(path)]
            if named := [folder for folder in own if is_test_folder(folder)]:
                # In a package such as django/test/, the name deceives: golden's fix lies there.
                folders.add(
                    next((folder for folder in reversed(named) if folder not in self._fixed), named[0])
                )
            elif own and own[-1] not in self._fixed and not any(map(self._is_package, own)):
                folders.add(own[0])
        return folders

    def _is_package(self, folder: str) -> bool:
        return f"{folder}/__init__.py" in self._test or not self._runner.python_imports

    def _has_protected_name(self, path: str) -> bool:
        return any(map(self._names.match, path.split("/")))

    def covers(self, path: str) -> bool:
        levels = [path, *ancestors(path)]
        if any(map(self._unprotect.match, levels)):
            return False
        if (
            within(path, self._paths)
            or self._has_protected_name(path)
            or any(map(self._protect.match, levels))
        ):
            return True
        folder, _, name = path.rpartition("/")
        if path in self._test:
            return (
                folder in self._beside_tests
                and path not in self._fixed
                and bool(_TEST_SUPPORT.fullmatch(name))
            )
        if not self._runner.python_imports or path in self._golden:
            return False
        # Only a folder with an __init__ comes before an installed module of its name.
        return self._shadows(path) or (name.startswith("__init__.") and self._shadows(folder))

    def _shadows(self, path: str) -> bool:
        """Whether a new module or package would be imported in place of something trusted."""
        folder, slash, name = path.rpartition("/")
        if not (importable := _IMPORTABLE.fullmatch(name)):
            return False
        stem = folder + slash + importable[1]
        if stem in self._paths or (f"{stem}.py" in self._test and self.covers(f"{stem}.py")):
            return True
        if folder not in self._import_roots and not (
            folder in self._beside_tests and not self._is_package(folder)
        ):
            return False
        own = stem in self._fixed or any(name in self._test for name in (f"{stem}.py", f"{stem}/__init__.py"))
        return (importable[1] in self._modules and not own) or path == "__init__.py"

    def combine(self, submitted: Changes, hidden: Changes) -> tuple[Changes, list[str]]:
        """The changes to test, and the submitted paths that were discarded.

        `hidden` is the test ref's changes. A submitted file also gives way where it stands in the
        place of a trusted file's folder, or lies under a trusted file's path.
        """
        trusted = {path: file for path, file in hidden.items() if path not in submitted or self.covers(path)}
        displaced = {path for path in submitted if path in self._test and self.covers(path)}
        standing = displaced | {path for path, file in trusted.items() if file}
        needed = {folder for path in standing for folder in ancestors(path)}
        changes, discarded = dict(trusted), []
        for path, file in submitted.items():
            in_the_way = file is not None and (path in needed or within(path, standing))
            if not (in_the_way or self.covers(path)):
                changes[path] = file
            elif not _same(file, path, self._test):
                discarded.append(path)
        return changes, sorted(discarded)


def _same(file: File | None, path: str, tree: Tree) -> bool:
    return file.matches(tree.get(path)) if file else path not in tree
