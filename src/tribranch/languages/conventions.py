"""Where each language keeps its tests and how it runs them, for tasks that do not say."""

import re
import shlex
from collections.abc import Iterable
from pathlib import PurePosixPath
from typing import Any

from tribranch.languages.ecosystem import Commit, dig, has_src_layout
from tribranch.repo.mirror import Mirror
from tribranch.repo.tree import Tree, ancestors, differing
from tribranch.task.suite import DEFAULT_COMMAND
from tribranch.task.task import Trees

_TEST_FOLDER = re.compile(
    r"(.*[_-]|unit|integration|_*)(tests?|testing|specs?|testdata|e2e)([_-].*|suite)?", re.I
)
RUNNABLE = {
    "python": re.compile(r"(^|/)(tests?_[^/]*|[^/]*_tests?|tests?)\.py$"),
    "go": re.compile(r"_test\.go$"),
    "rust": re.compile(r"(^|/)tests/([^/]+|[^/]+/main)\.rs$"),
    "node": re.compile(r"([._-]test|\.spec|(^|/)test(-[^/]*)?|(^|/)(test|__tests__)/[^/]+)\.[cm]?[jt]sx?$"),
    "other": re.compile(r"Tests?\.(java|kt)$|_(spec|test)\.(rb|sh)$|(^|/)test[^/]*\.sh$"),
}
_DJANGO_SCRIPTS = {"tests/runtests.py": "", "runtests.py": "", "manage.py": "test "}
_PYTEST_FILES = {"pytest.ini", "conftest.py", "tests/conftest.py"}


def named_like_tests(folder: str) -> bool:
    return bool(_TEST_FOLDER.fullmatch(folder.rpartition("/")[2]))


def is_runnable(path: str) -> bool:
    return any(pattern.search(path) for pattern in RUNNABLE.values())


def looks_like_test(path: str) -> bool:
    """By its name alone. `verify.split` tells by what the tree holds."""
    return is_runnable(path) or path.endswith("conftest.py") or any(map(named_like_tests, ancestors(path)))


def runnable(paths: Iterable[str]) -> tuple[str, list[str]]:
    """The language with most test files among these paths, and those files."""
    candidates = sorted(path for path in paths if not re.search(r"(^|/)(testdata|fixtures)/", path))
    found = {language: list(filter(pattern.search, candidates)) for language, pattern in RUNNABLE.items()}
    return max(found.items(), key=lambda item: len(item[1]))


def hidden_files(mirror: Mirror, trees: Trees) -> list[str]:
    """The files that the test ref adds or changes."""
    tree = mirror.tree(trees.test)
    return [path for path in differing(mirror.tree(trees.baseline), tree) if path in tree]


def usual_command(test_files: list[str], mirror: Mirror, commit: str) -> str | None:
    (language, files), source = runnable(test_files), Commit(mirror, commit)
    if language == "python":
        return _own_script(files, source) or pytest_command(source.tree)
    if language == "go":
        return shlex.join(["go", "test", *dict.fromkeys(f"./{path.rpartition('/')[0]}" for path in files)])
    if language == "rust":
        targets = dict.fromkeys(PurePosixPath(path.removesuffix("/main.rs")).stem for path in files)
        return shlex.join(["cargo", "test", "--workspace", *(f"--test={target}" for target in targets)])
    return f"{_node_runner(source.table('package.json'))} {{test_files}}" if language == "node" else None


def pytest_command(tree: Tree) -> str:
    return ("PYTHONPATH=src " if has_src_layout(tree) else "") + DEFAULT_COMMAND


def _own_script(files: list[str], source: Commit) -> str | None:
    """A script that sets Django up and then runs the tests by their dotted names, in a project with no pytest."""
    configuration = ("pyproject.toml", "setup.cfg", "tox.ini")
    for script, command in _DJANGO_SCRIPTS.items():
        if script in source.tree and "django" in (text := source.text(script)).lower():
            if (
                "pytest" in "".join([text, *map(source.text, configuration)])
                or source.tree.keys() & _PYTEST_FILES
            ):
                return None
            folder = script.removesuffix("runtests.py") if "tests/__init__.py" not in source.tree else ""
            labels = (path.removeprefix(folder).removesuffix(".py").replace("/", ".") for path in files)
            return f"python {script} {command}{'--parallel=1 ' * ('--parallel' in text)}{shlex.join(labels)}"
    return None


def _node_runner(manifest: dict[str, Any]) -> str:
    """The one that the test script names, else the one that is declared."""
    for place in (
        dig(manifest, "scripts", "test", kind=str),
        " ".join(dig(manifest, "devDependencies", kind=dict)),
    ):
        if found := re.search(r"(?<![\w@/-])(vitest|jest|mocha|node --test)(?![\w/-])", place):
            return "vitest run" if found[1] == "vitest" else found[1]
    return "node --test"
