"""The command that runs a Python project's tests, for a task that gives none."""

import shlex

from tribranch.languages.ecosystem import Commit
from tribranch.languages.python.toolchain import has_src_layout
from tribranch.repo.tree import Tree
from tribranch.task.suite import DEFAULT_COMMAND

_DJANGO_SCRIPTS = {"tests/runtests.py": [], "runtests.py": [], "manage.py": ["test"]}
"""Each with the arguments that make it run tests."""
_ONLY_FOR_PYTEST = ("pytest.ini", "conftest.py", "tests/conftest.py")
_MAY_NAME_PYTEST = ("pyproject.toml", "setup.cfg", "tox.ini")


def pytest_command(tree: Tree) -> str:
    return f"PYTHONPATH=src {DEFAULT_COMMAND}" if has_src_layout(tree) else DEFAULT_COMMAND


def django_command(commit: Commit, files: list[str]) -> str | None:
    """A script that sets Django up and then runs the tests by their dotted names, in a project with no pytest."""
    script = next((name for name in _DJANGO_SCRIPTS if _mentions_django(commit, name)), None)
    if script is None or _uses_pytest(commit, script):
        return None
    arguments = ["python", script, *_DJANGO_SCRIPTS[script]]
    if "--parallel" in commit.text(script):
        arguments.append("--parallel=1")
    folder = "" if "tests/__init__.py" in commit.tree else script.removesuffix("runtests.py")
    return f"{shlex.join(arguments)} {dotted_names(files, folder)}"


def dotted_names(files: list[str], folder: str) -> str:
    """Arguments for a script that drives unittest, which counts from a folder such as `tests/`."""
    return shlex.join(path.removeprefix(folder).removesuffix(".py").replace("/", ".") for path in files)


def _mentions_django(commit: Commit, script: str) -> bool:
    return script in commit.tree and "django" in commit.text(script).lower()


def _uses_pytest(commit: Commit, script: str) -> bool:
    if any(path in commit.tree for path in _ONLY_FOR_PYTEST):
        return True
    return any("pytest" in commit.text(path) for path in (script, *_MAY_NAME_PYTEST))
