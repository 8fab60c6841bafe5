"""Which paths come from the trusted refs and not from the submission, and the tree that results.

They are the tests, what configures or extends their runner, what only they use, and what would shadow any of
those. `conftest.py` is surely the runner's. `run.sh` in the test command probably is, but if golden changes it
then the fix belongs there, and it is the agent's.
"""

import functools
import re
import sys
from collections.abc import Iterable
from fnmatch import translate
from posixpath import join, normpath

from tribranch import languages
from tribranch.languages import is_code
from tribranch.languages.conventions import is_runnable, named_like_tests
from tribranch.languages.runner import Runner
from tribranch.languages.runners import npm_script
from tribranch.repo.mirror import Mirror
from tribranch.repo.tree import Changes, File, Tree, ancestors, differing, within
from tribranch.task.report import Report
from tribranch.task.suite import Suite
from tribranch.task.task import Trees
from tribranch.task.test_id import TestId
from tribranch.verify.protection.readers import Readers
from tribranch.verify.protection.split import Split, importing

_translated = functools.lru_cache(1024)(translate)
_MAKEFILES = ("Makefile", "makefile", "GNUmakefile")
_FOLDER_CHANGE = re.compile(r"""(?:\bcd|\bpushd|\s-C|--prefix|--directory)[\s=]+["']?([\w./+-]+)""")
_TEMPLATES = re.compile(r"(^|[/_-])(template|skeleton|scaffold)s?$")
_IMPORTABLE = re.compile(r"(\w+)(\.py[cow]?|(\.[\w-]+)?\.so)?")
# What pytest and the standard library import, or try to, before a golden run can list the rest.
_RUNNER_MODULES = sys.stdlib_module_names | {
    *("pytest", "_pytest", "py", "pluggy", "iniconfig", "packaging", "pygments", "exceptiongroup", "tomli"),
    *("typing_extensions", "colorama", "argcomplete", "org", "distutils", "setuptools", "pkg_resources"),
}


def named_paths(argument: str, command: str) -> list[str]:
    """What an argument such as `./tests/test_a.py::test_b` may name, from each folder that the command enters."""
    path = TestId(argument).container
    return [normpath(join(folder, path)) for folder in (*_FOLDER_CHANGE.findall(command), ".")]


class Protection:
    def __init__(
        self,
        mirror: Mirror,
        trees: Trees,
        suite: Suite,
        runner: type[Runner],
        keep: tuple[str, ...],
        seen: Report,
    ) -> None:
        """`seen` is golden's report, which names the modules, plugins and files that the tests rely on."""
        self._mirror, self._trees, self._runner, self._suite, self._seen = mirror, trees, runner, suite, seen
        self._baseline, self._test, self._golden = map(
            mirror.tree, (trees.baseline, trees.test, trees.golden)
        )
        self._names = _any_of(runner.protected)
        self._protect, self._unprotect = (
            _any_of(map(normpath, globs)) for globs in (suite.protect, suite.unprotect)
        )
        script = npm_script(suite.test_command, mirror.content(trees.test, "package.json"))
        self._command = f"{suite.test_command}\n{script}"
        self._words = re.findall(r"[\w./+-]+", self._command)
        self._tests = {*differing(self._baseline, self._test), *self._resolved(suite.test_files)} - {"."}
        self._files = {path for path in self._tests if path in self._test or path in self._baseline}
        self._split = Split(mirror, mirror.whole(trees.test))
        self._paths = {*keep, *self._files, *self._folders_of_hidden_tests(), *self._scripts_and_plugins()}
        self.readers = Readers(mirror, trees, seen, self._split, self._fix, self._is_test)
        self._with_doctests = set(filter(is_code, seen.doctests.values()))
        self.borrowed: Changes = {**mirror.read({path: self._golden[path] for path in seen.borrowed})}
        """Golden's version of the files that it changes only for the tests' sake."""
        self.covers = functools.cache(self._covers)

    def _covers(self, path: str) -> bool:
        if self._is_listed(path, self._unprotect):
            return False
        if self._is_listed(path, self._protect) or self._is_test(path) or path in self.borrowed:
            return True
        if path in self._test:
            return path not in self._fix and self.readers.only_tests_use(path)
        return self._runner.python_imports and path not in self._golden and self._is_impostor(path)

    def borrowable(self) -> list[str]:
        """What golden changes and only the tests use. Calibration tells by running whether it is the fix itself."""
        changed = (path for path in sorted(self._fix) if path in self._golden and not self.covers(path))
        return [
            path
            for path in changed
            if (not is_code(path) or "test" in path.lower())
            and not self._is_listed(path, self._unprotect)
            and self.readers.only_tests_use(path)
        ]

    def _is_listed(self, path: str, globs: re.Pattern[str]) -> bool:
        return any(map(globs.match, (path, *ancestors(path))))

    def _is_test(self, path: str) -> bool:
        """A test, a file among tests, or part of their runner."""
        folders = filter(self._split.is_test_folder, ancestors(path))
        in_folder = any(
            folder not in self._fix_and_folders or folder in ("test", "tests") for folder in folders
        )
        return in_folder or within(path, self._paths) or self._has_protected_name(path)

    def _resolved(self, words: Iterable[str]) -> set[str]:
        return {path for word in words for path in named_paths(word, self._command)}

    @functools.cached_property
    def _fix(self) -> set[str]:
        """The source files that golden changes."""
        changed = differing(self._baseline, self._golden)
        return {path for path in changed if path not in self._tests and not self._has_protected_name(path)}

    @functools.cached_property
    def _fix_and_folders(self) -> set[str]:
        return self._fix | {folder for path in self._fix for folder in ancestors(path)}

    @functools.cached_property
    def _beside_tests(self) -> set[str]:
        return {path.rpartition("/")[0] for path in self._files}

    def _scripts_and_plugins(self) -> set[str]:
        """`go.sh` of `sh go.sh`, the Makefile of `make test`, and the repository's own pytest plugins."""
        scripts = self._test.keys() & {*self._resolved(self._words), *self._seen.plugins}
        if "make" in self._words:
            scripts |= self._resolved(_MAKEFILES)
        return scripts - self._fix_and_folders

    def _folders_of_hidden_tests(self) -> set[str]:
        """The folder of each hidden test, unless it holds source too: `checks/`, but not `app/`."""
        folders = self._resolved(("test", "tests"))
        for path in self._tests | set(filter(named_like_tests, self._resolved(self._words))):
            own = [*ancestors(path)] if path in self._files else [path, *ancestors(path)]
            if own and own[-1] not in self._fix_and_folders and not any(map(self._is_package, own)):
                folders.add(own[0])
        return folders

    def _is_package(self, folder: str) -> bool:
        return f"{folder}/__init__.py" in self._test or not self._runner.python_imports

    def _has_protected_name(self, path: str) -> bool:
        if not any(map(self._names.match, path.split("/"))) or self._is_template(path):
            return False
        return not (is_runnable(path) and self._split_of_golden.product_imports(path))

    def _is_template(self, path: str) -> bool:
        """A `pyproject.toml` that the product hands out. It configures no test, since none lies beneath it."""
        if is_code(path) or path not in self._golden:
            return False
        folders = {folder for folder in ancestors(path) if _TEMPLATES.search(folder)}
        return bool(folders) and not any(within(test, folders) for test in self._tests)

    @functools.cached_property
    def _split_of_golden(self) -> Split:
        return Split(self._mirror, self._mirror.whole(self._trees.golden))

    def _is_imported_by(self, submitted: Changes, path: str) -> bool:
        """Whether a new module that is named like a test, such as `test_mode.py`, is part of the submitted product."""
        is_new = path not in self._test and path.endswith(".py") and is_runnable(path)
        if not is_new or within(path, self._paths) or self._is_listed(path, self._protect):
            return False
        product = (file for name, file in submitted.items() if file and self._split.is_product_code(name))
        return not any(map(self._split.is_test_folder, ancestors(path))) and any(
            re.search(importing(path), file.data.decode(errors="replace"), re.M) for file in product
        )

    def _is_impostor(self, path: str) -> bool:
        """A new `pytest.py` or `json/__init__.py`. A folder with no __init__ loses to an installed module."""
        folder, _, name = path.rpartition("/")
        return self._shadows(path) or (name.startswith("__init__.") and self._shadows(folder))

    @functools.cached_property
    def _import_roots(self) -> set[str]:
        """Where Python looks first: the top, the command's PYTHONPATH, `src/`, `lib/` and beside the tests."""
        search_path = re.findall(r"[\w./-]+", " ".join(re.findall(r"PYTHONPATH=(\S+)", self._command)))
        usual = {
            folder
            for folder in self._resolved(("src", "lib")) | self._beside_tests
            if not self._is_package(folder)
        }
        return {"", *self._resolved((".", *search_path)), *usual}

    def _shadows(self, path: str) -> bool:
        """Whether a new module or package would be imported in place of something trusted."""
        folder, slash, name = path.rpartition("/")
        if not (importable := _IMPORTABLE.fullmatch(name)):
            return False
        stem = folder + slash + importable[1]
        if stem in self._paths or (f"{stem}.py" in self._test and self.covers(f"{stem}.py")):
            return True
        if folder not in self._import_roots:
            return False
        own = stem in self._fix_and_folders or any(
            name in self._test for name in (f"{stem}.py", f"{stem}/__init__.py")
        )
        is_imported = importable[1] in _RUNNER_MODULES or importable[1] in self._seen.imports
        return (is_imported and not own) or path == "__init__.py"

    def combine(self, submitted: Changes, hidden: Changes) -> tuple[Changes, list[str]]:
        """The changes to test, and the submitted paths that were discarded.

        `hidden` is the test ref's changes. A submitted file also gives way where it stands in the
        place of a trusted file's folder, or lies under a trusted file's path.
        """
        covered = {
            path for path in submitted if self.covers(path) and not self._is_imported_by(submitted, path)
        }
        trusted = {
            path: file
            for path, file in (hidden | self.borrowed).items()
            if path not in submitted or path in covered
        }
        standing = (covered & self._test.keys()) | {path for path, file in trusted.items() if file}
        needed = {folder for path in standing for folder in ancestors(path)}
        changes, discarded = dict(trusted), []
        for path, file in submitted.items():
            in_the_way = file is not None and (path in needed or within(path, standing))
            if not (in_the_way or path in covered):
                changes[path] = self._with_trusted_doctests(path, file)
            elif not _same(file, path, self._golden if path in self.borrowed else self._test):
                discarded.append(path)
        return changes, sorted(discarded)

    def _with_trusted_doctests(self, path: str, file: File | None) -> File | None:
        """A module that holds doctests is the agent's, and their examples are not."""
        if file is None or path not in self._with_doctests:
            return file
        baseline = self._mirror.content(self._trees.baseline, path)
        golden = self._mirror.content(self._trees.golden, path)
        return file._replace(data=languages.of(path).with_trusted_tests(file.data, baseline, golden))


def _any_of(globs: Iterable[str]) -> re.Pattern[str]:
    return re.compile("|".join(map(_translated, globs)) or "(?!)")


def _same(file: File | None, path: str, tree: Tree) -> bool:
    return file.matches(tree.get(path)) if file else path not in tree
