"""A SWE-bench row's tests as a suite. Its lists were cut from logs, so their names are not quite ids."""

import re
import shlex
from pathlib import PurePosixPath
from typing import Any

from tribranch.formats.tables import parse_list
from tribranch.repo.tree import Tree
from tribranch.verify import conventions
from tribranch.verify.runners.unittest import UnittestScript

_UNITTEST = re.compile(r"(?:^|\.\.\. )(\w+) \(([\w.]+?)\.(\w+)(?:\.\1)?\)(?=$| [(\[.])")
"""`method (module.Class)`. A subtest's parameters may follow, and another test's name may come first."""
_PROGRESS = re.compile(r"\[ *\d*%?\]?")
_FILE = re.compile(r"([^:]+\.(?:py|rst|txt|md))::(.*)", re.S)


def suite_of(row: dict[str, Any], name: str, command: str | None, tree: Tree) -> dict[str, Any]:
    """The fields of a task file that say how its tests run and which of them count."""
    lists = {
        key: [test for test in parse_list(row[key], f"{key} of {name}") if not _PROGRESS.fullmatch(test)]
        for key in ("fail_to_pass", "pass_to_pass")
    }
    listed = [test for tests in lists.values() for test in tests]
    hidden, fixed = _paths(str(row.get("test_patch") or "")), _paths(row["patch"])
    selected = parse_list(row.get("selected_test_files_to_run"), f"selected_test_files_to_run of {name}")
    sources = _sources(listed, hidden, fixed)
    files = {found[1] for test in listed if (found := _FILE.fullmatch(test))} - set(sources)
    modules = {found[2] for test in listed for found in _UNITTEST.finditer(test)}
    if modules:
        files |= {*conventions.runnable(hidden)[1], *_files_of(modules, {*tree, *hidden})}
    test_files = sorted(files) or [path for path in selected if "." in path] or None
    if sources:
        # They go in the command, since `test_files` and their folders would be taken from the test ref.
        usual = conventions.pytest_command(tree)
        command = command or f"{usual} --doctest-modules"
        command = command.replace("{test_files}", f"{{test_files}} {shlex.join(sources)}")
    elif modules and command and (script := re.search(UnittestScript.command_pattern, command)):
        folder = PurePosixPath(script[0].split()[-1]).parent
        command = command.replace("{test_files}", shlex.join(_label(path, folder) for path in sorted(files)))
    return {
        **{key: list(dict.fromkeys(map(_our_name, tests))) for key, tests in lists.items()},
        "test_files": test_files,
        "test_command": command,
        "unprotect": sources,
        "ignore_skipped": True,
    }


def _our_name(test: str) -> str:
    """SWE-bench cut some of pytest's ids at their first space. A docstring's first line stays as it is."""
    if found := _UNITTEST.findall(test):
        method, _, case = found[-1]
        return f"{case}::{method}"
    return f"{test}*" if test.count("[") > test.count("]") and "::" in test else test


def _paths(patch: str) -> set[str]:
    return set(re.findall(r"^\+\+\+ b/([^\t\r\n]+)", patch, re.M))


def _sources(listed: list[str], hidden: set[str], fixed: set[str]) -> list[str]:
    """Files of the product that hold listed tests. They stay the agent's to change."""
    found = set()
    for path, test in (match.groups() for test in listed if (match := _FILE.fullmatch(test))):
        module = PurePosixPath(path.removesuffix("/__init__.py")).stem
        is_doctest = path.endswith(".py") and module in test.split(".")
        if (is_doctest or path in fixed) and path not in hidden and not conventions.looks_like_test(path):
            found.add(path)
    return sorted(found)


def _files_of(modules: set[str], paths: set[str]) -> list[str]:
    """A module's name starts from a folder that the row does not give, so take its nearest test file."""
    tests = sorted(filter(conventions.looks_like_test, paths), key=lambda path: (len(path), path))
    ends = (f"/{module.replace('.', '/')}.py" for module in modules)
    return [path for end in ends if (path := next((t for t in tests if f"/{t}".endswith(end)), None))]


def _label(path: str, folder: PurePosixPath) -> str:
    """A script that drives unittest takes dotted names, counted from its own folder."""
    return path.removeprefix(f"{folder}/").removesuffix(".py").replace("/", ".")
