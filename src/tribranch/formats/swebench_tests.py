"""A SWE-bench row's tests as a suite. Its lists were cut from logs, so their names are not quite ids."""

import codecs
import re
import shlex
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from itertools import chain
from pathlib import PurePosixPath
from typing import Any

from tribranch import languages
from tribranch.formats.tables import parse_list
from tribranch.repo.tree import Tree
from tribranch.task.test_id import TestId

_PYTHON = languages.NAMED["python"]
"""The language of the rows that give a test's file, or name it as unittest does."""
_UNITTEST = re.compile(r"(?:^|\.\.\. )(\w+) \(([\w.]+?)\.(\w+)(?:\.\1)?\)(?=$| [(\[.])")
"""`method (module.Class)`. A subtest's parameters may follow, and another test's name may come first."""
_PROGRESS = re.compile(r"[\W_]*|[.FEsxX ]*\[ *\d+(%|/\d+)?\]?[\W_]*")
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_FILE = re.compile(r"([^:]+\.(?:py|rst|txt|md))::(.*)", re.S)
_THEIR_WORKSPACE = re.compile(r"^(?:\./|(?:\.\./)+testbed/|/testbed/|/app/)(?=[^:]+::)")
_DEFINED = re.compile(r"""\b(?:def|class|func|fn) +(\w+)|\b(?:it|test)\(\s*["'`](.*?)["'`]\s*,""")


@dataclass(frozen=True)
class Base:
    """What a row needs to know of the commit that it starts from."""

    tree: Tree
    texts: Callable[[Iterable[str]], Mapping[str, str]]
    """Reads files of the tree."""


class RowTests:
    def __init__(self, row: dict[str, Any], name: str, base: Base) -> None:
        self._base = base
        self._test_patch = _unquoted(str(row.get("test_patch") or ""))
        self._hidden = _paths(self._test_patch)
        self._fixed = _paths(_unquoted(row["patch"]))
        self._paths = {*base.tree, *self._hidden}
        self._selected = _list(row, "selected_test_files_to_run", name)
        self._fail_to_pass = _cleaned(_list(row, "fail_to_pass", name))
        pass_to_pass = _cleaned(_list(row, "pass_to_pass", name))
        listed = [*self._fail_to_pass, *pass_to_pass]
        self._files = self._locate(listed)
        self._language = languages.main_tests({*self._hidden, *self.files_of(listed)})[0]
        self.debris = [test for test in pass_to_pass if self._is_debris(test)]
        """Entries that no test is called: lines that the tests printed."""
        self._pass_to_pass = [test for test in pass_to_pass if test not in self.debris]

    def suite(self, command: str | None) -> dict[str, Any]:
        """The fields of a task file that say how its tests run and which of them count."""
        listed = [*self._fail_to_pass, *self._pass_to_pass]
        sources = sorted(self._sources(listed))
        files = self.files_of(listed).difference(sources)
        if not self._fail_to_pass or not all(map(_FILE.fullmatch, listed)):
            selected = [path for path in self._selected if path in self._paths]
            files.update(selected or languages.main_tests(self._hidden)[1])
        if sources:
            # They go in the command, since `test_files` and their folders would be taken from the test ref.
            command = command or _PYTHON.doctest_command(self._base.tree) or ""
            command = command.replace("{test_files}", f"{{test_files}} {shlex.join(sources)}")
        elif command and any(map(_UNITTEST.search, listed)):
            command = _PYTHON.with_test_modules(command, sorted(files))
        elif not command and not all(map(self._files.get, listed)):
            command = self._language.unit_test_command
        return {
            # An empty list has not been filled in, so its tests are found by running them.
            "fail_to_pass": _our_names(self._fail_to_pass) or None,
            "pass_to_pass": _our_names(self._pass_to_pass) if listed else None,
            "test_files": sorted(files) or None,
            "test_command": command,
            "unprotect": sources,
            "ignore_skipped": True,
        }

    def files_of(self, tests: Iterable[str]) -> set[str]:
        return set(chain.from_iterable(self._files[test] for test in tests))

    @property
    def telling_files(self) -> list[str]:
        """The files of tests, and not of source, that hold a fail-to-pass test."""
        return sorted(filter(languages.is_test_file, self.files_of(self._fail_to_pass) - self._fixed))

    def _locate(self, listed: list[str]) -> dict[str, list[str]]:
        """The files that hold each listed test. Where its name does not say, their text is searched."""
        tests = sorted(filter(languages.looks_like_test, self._paths), key=lambda path: (len(path), path))
        containers = {test: _container(test) for test in listed}
        nearest = {name: self._file_called(name, tests) for name in set(containers.values()) if name}
        files = {test: nearest.get(container, []) for test, container in containers.items()}
        if bare := [test for test in listed if not containers[test]]:
            language, likely = languages.main_tests(self._hidden.union(*files.values()) or self._paths)
            files |= self._defining(bare, likely)
            if lost := [test for test in bare if not files[test]]:
                files |= self._defining(lost, languages.runnable(tests).get(language, []))
        return files

    def _file_called(self, name: str, tests: list[str]) -> list[str]:
        """A name may start from a folder that the row does not give, so take the nearest file of tests."""
        if name in self._paths:
            return [name]
        return [path for path in tests if path.endswith(f"/{name}")][:1]

    def _defining(self, tests: list[str], paths: list[str]) -> dict[str, list[str]]:
        texts = self._base.texts(path for path in paths if path in self._base.tree)
        added = _added_lines(self._test_patch)
        holding = defaultdict(list)
        for path in paths:
            for name in _names_in(f"{texts.get(path, '')}\n{added.get(path, '')}"):
                holding[name].append(path)
        return {test: holding[test] or holding[_function_of(test)] for test in tests}

    def _is_debris(self, test: str) -> bool:
        """Only in Python, where the name of a test is written in its file. A test that is made as it runs is kept."""
        if self._language is not _PYTHON or self._files[test] or _container(test):
            return False
        return not re.fullmatch(r"test\w*(\[.*)?|.*::.*", test, re.I | re.S)

    def _sources(self, listed: list[str]) -> set[str]:
        """Files of the product that hold listed tests. They stay the agent's to change."""
        found = set()
        for match in filter(None, map(_FILE.fullmatch, listed)):
            path, test = match.groups()
            module = PurePosixPath(path.removesuffix("/__init__.py")).stem
            is_doctest = path.endswith(".py") and module in test.split(".")
            is_source = path not in self._hidden and not languages.looks_like_test(path)
            if is_source and (is_doctest or path in self._fixed):
                found.add(path)
        return found


def _list(row: dict[str, Any], key: str, name: str) -> tuple[str, ...]:
    return parse_list(row.get(key), f"{key} of {name}")


def _cleaned(entries: Iterable[str]) -> list[str]:
    """Without colours, progress marks, and the folder in which the row's makers ran the tests."""
    plain = (_COLOUR.sub("", entry) for entry in entries)
    return [_THEIR_WORKSPACE.sub("", entry) for entry in plain if not _PROGRESS.fullmatch(entry)]


def _container(test: str) -> str:
    """The path, or the end of the path, that a test's name gives for its file."""
    if found := _FILE.fullmatch(test):
        return found[1]
    if methods := _UNITTEST.findall(test):
        return f"{methods[-1][1].replace('.', '/')}.py"
    file = re.split(r" [|>] |::", test)[0]
    return file if languages.is_test_file(file) and not re.search(r"\s", file) else ""


def _function_of(test: str) -> str:
    """Without a case, a Go subtest or a Rust module."""
    return TestId(re.split(r"[/\[]", test)[0]).name


def _our_names(tests: list[str]) -> list[str]:
    return list(dict.fromkeys(map(_our_name, tests)))


def _our_name(test: str) -> str:
    """SWE-bench cut some of pytest's ids at their first space. A docstring's first line stays as it is."""
    if found := _UNITTEST.findall(test):
        method, _, case = found[-1]
        return TestId.of(case, method)
    if TestId(test).is_container:
        return test
    is_cut = test.count("[") > test.count("]")
    return test.replace("/testbed/", "*/") + ("*" if is_cut else "")


def _paths(patch: str) -> set[str]:
    """Those that a patch adds, changes or renames a file to."""
    return set(re.findall(r"(?m)^(?:\+\+\+ b/|(?:rename|copy) to )([^\t\r\n]+)", patch))


def _unquoted(patch: str) -> str:
    """git spells a path that is not ASCII as Python does bytes."""

    def plain(header: re.Match[str]) -> str:
        path = codecs.escape_decode(header[2].encode(errors="replace"))[0]
        return header[1] + path.decode(errors="replace")

    return re.sub(r'(?m)^(\+\+\+ |rename to )"((?:[^"\\\n]|\\[0-3][0-7]{2}|\\["\\])*)"', plain, patch)


def _added_lines(patch: str) -> dict[str, str]:
    """By the path of each file that a patch adds or changes."""
    _, *pieces = re.split(r"(?m)^\+\+\+ b/([^\t\r\n]+)", patch)
    added = ("\n".join(re.findall(r"(?m)^\+(.*)", hunks)) for hunks in pieces[1::2])
    return dict(zip(pieces[::2], added, strict=True))


def _names_in(text: str) -> set[str]:
    """What a log may call the tests of a file: a function, a title, or a docstring's first line."""
    defined = {function or title for function, title in _DEFINED.findall(text)}
    docstrings = re.findall(r"""(?m)^[ \t]+[ru]?(\"{3}|'{3}|["'])\s*(.*?)\s*(?:\1|$)""", text)
    return defined | {line for _, line in docstrings}
