"""Which paths come from the test ref and not from the submission, and the tree that results.

A path that is surely a test's or the runner's is always protected. Where that is a guess, a change
by golden overrules it, since a fix then belongs there.
"""

import functools
import re
import sys
from fnmatch import translate
from posixpath import join, normpath

from tribranch.repo.git import git, split
from tribranch.repo.mirror import Mirror
from tribranch.repo.tree import Changes, File, Tree, ancestors, differing, within
from tribranch.task.suite import Suite
from tribranch.task.task import Trees
from tribranch.verify.conventions import is_code, is_test, is_test_folder
from tribranch.verify.report import Report
from tribranch.verify.runners import npm_script
from tribranch.verify.runners.base import Runner

_HELPER = re.compile(r"_?test.*|.*(helper|fixture|_test).*", re.I)
_TEST_DATA = re.compile(r"_*(fixtures?|snapshots?|testdata|test[_-]data|expected|goldens?)_*", re.I)
_MAKEFILES = ("Makefile", "makefile", "GNUmakefile")
_FOLDER_CHANGE = re.compile(r"""(?:\bcd|\bpushd|\s-C|--prefix|--directory)[\s=]+["']?([\w./+-]+)""")
_IMPORTABLE = re.compile(r"(\w+)(\.py[cow]?|(\.[\w-]+)?\.so)?")
# What pytest and the standard library import, or try to, before a golden run can list the rest.
_RUNNER_MODULES = sys.stdlib_module_names | {
    *("pytest", "_pytest", "py", "pluggy", "iniconfig", "packaging", "pygments", "exceptiongroup", "tomli"),
    *("typing_extensions", "colorama", "argcomplete", "org", "distutils", "setuptools", "pkg_resources"),
}


def named_paths(argument: str, command: str) -> list[str]:
    """What an argument such as `./tests/test_a.py::test_b` may name, from each folder that the command enters."""
    path = argument.partition("::")[0]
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
        """`seen` is golden's report, which names the modules and plugins that the tests rely on."""
        self._mirror, self._trees, self._runner = mirror, trees, runner
        baseline, self._test, self._golden = map(mirror.tree, (trees.baseline, trees.test, trees.golden))
        self._names = _any_of(runner.protected)
        self._protect, self._unprotect = (
            _any_of(tuple(map(normpath, globs))) for globs in (suite.protect, suite.unprotect)
        )
        command = f"{suite.test_command}\n{npm_script(suite.test_command, mirror.content(trees.test, 'package.json'))}"

        def paths(words: list[str] | tuple[str, ...]) -> set[str]:
            return {path for word in words for path in named_paths(word, command)}

        tests = {*differing(baseline, self._test), *paths(suite.test_files)} - {"."}
        fix = {
            path
            for path in differing(baseline, self._golden)
            if path not in tests and not self._has_protected_name(path)
        }
        self._fixed = fix | {folder for path in fix for folder in ancestors(path)}
        self._files = {path for path in tests if path in self._test or path in baseline}
        self._beside_tests = {path.rpartition("/")[0] for path in self._files}

        words = re.findall(r"[\w./+-]+", command)
        named = paths(words)
        scripts = {path for path in (*named, *seen.plugins) if path in self._test} | paths(
            _MAKEFILES * ("make" in words)
        )
        folders = self._test_folders(tests | set(filter(is_test_folder, named)))
        self._paths = {*keep, *paths(("test", "tests")), *self._files, *folders, *(scripts - fix)}

        self._modules = _RUNNER_MODULES | set(seen.imports)
        search_path = re.findall(r"[\w./-]+", " ".join(re.findall(r"PYTHONPATH=(\S+)", command)))
        usual = {
            folder for folder in paths(("src", "lib")) | self._beside_tests if not self._is_package(folder)
        }
        self._import_roots = {"", *paths((".", *search_path)), *usual}

    def _test_folders(self, tests: set[str]) -> set[str]:
        folders = set()
        for path in tests:
            own = [*ancestors(path)] if path in self._files else [path, *ancestors(path)]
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
        if path in self._test:
            return path not in self._fixed and (
                any(map(self._is_test_data, levels[1:])) or self._serves_only_tests(path)
            )
        if not self._runner.python_imports or path in self._golden:
            return False
        # Only a folder with an __init__ comes before an installed module of its name.
        folder, _, name = path.rpartition("/")
        return self._shadows(path) or (name.startswith("__init__.") and self._shadows(folder))

    def _is_test_data(self, folder: str) -> bool:
        parent, _, name = folder.rpartition("/")
        return parent in self._beside_tests and folder not in self._fixed and bool(_TEST_DATA.fullmatch(name))

    def _serves_only_tests(self, path: str) -> bool:
        """A data file, or code named like a helper, that the tests mention and the source does not."""
        name = path.rpartition("/")[2]
        word = name.rpartition(".")[0] if is_code(path) else name
        if (
            (is_code(path) and not _HELPER.fullmatch(name))
            or not word.isprintable()
            or word not in self._text_of_tests
        ):
            return False
        found = split(git(self._mirror.path, "grep", "-lzwF", "-e", word, self._trees.baseline, allow=1))
        users = {line.partition(":")[2] for line in found} - {path, *self._files}
        return not any(is_code(user) and not is_test(user) for user in users)

    @functools.cached_property
    def _text_of_tests(self) -> str:
        tests = {
            path: entry for path, entry in self._test.items() if is_code(path) and within(path, self._paths)
        }
        return "\n".join(file.data.decode(errors="replace") for file in self._mirror.read(tests).values())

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
        own = stem in self._fixed or any(name in self._test for name in (f"{stem}.py", f"{stem}/__init__.py"))
        return (importable[1] in self._modules and not own) or path == "__init__.py"

    def combine(self, submitted: Changes, hidden: Changes) -> tuple[Changes, list[str]]:
        """The changes to test, and the submitted paths that were discarded.

        `hidden` is the test ref's changes. A submitted file also gives way where it stands in the
        place of a trusted file's folder, or lies under a trusted file's path.
        """
        covered = set(filter(self.covers, submitted))
        trusted = {path: file for path, file in hidden.items() if path not in submitted or path in covered}
        standing = (covered & self._test.keys()) | {path for path, file in trusted.items() if file}
        needed = {folder for path in standing for folder in ancestors(path)}
        changes, discarded = dict(trusted), []
        for path, file in submitted.items():
            in_the_way = file is not None and (path in needed or within(path, standing))
            if not (in_the_way or path in covered):
                changes[path] = file
            elif not _same(file, path, self._test):
                discarded.append(path)
        return changes, sorted(discarded)


def _any_of(globs: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile("|".join(map(translate, globs)) or "(?!)")


def _same(file: File | None, path: str, tree: Tree) -> bool:
    return file.matches(tree.get(path)) if file else path not in tree
