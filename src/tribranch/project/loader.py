"""The one loader of a user's project: `env.py`, under the name `env`, and the modules and task files in tasks/."""

from __future__ import annotations

import importlib
import linecache
import sys
import traceback
import types
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from contextvars import ContextVar
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tribranch.base.logs import log
from tribranch.errors import TaskError, TribranchError, UsageError
from tribranch.project.generated import register
from tribranch.project.task_files import TaskFile
from tribranch.settings import Settings

if TYPE_CHECKING:
    from tribranch.project.environment import Environment

LOADING: ContextVar[Settings | None] = ContextVar("loading", default=None)
"""The settings for the Environment that the env.py now being imported will make."""


def is_project(folder: Path) -> bool:
    return (folder / "env.py").is_file()


def load(folder: Path, /, **settings: Any) -> Environment:
    root = folder.resolve()
    if not is_project(root):
        raise UsageError(
            f"This needs a project, and {root} has no env.py. To make one, run: tribranch init DIR"
        )
    return import_env(root, Settings.load(root, **settings))


def import_env(code: Path, settings: Settings) -> Environment:
    from tribranch.project.environment import Environment

    _forget("env", "tasks", "grading", "tools")
    sys.path[:] = [str(code), *(entry for entry in sys.path if entry != str(code))]
    token = LOADING.set(settings)
    try:
        with _importing(code):
            env = getattr(importlib.import_module("env"), "env", None)
    finally:
        LOADING.reset(token)
    if not isinstance(env, Environment):
        raise UsageError(f"{code / 'env.py'} must define `env = tribranch.Environment(...)`.")
    env.load_tasks()
    return env


def load_tasks(env: Environment) -> None:
    # Under `python env.py`, a task's `from env import env` must find this one and not make a second.
    if "env" not in sys.modules and getattr(sys.modules["__main__"], "env", None) is env:
        sys.modules["env"] = sys.modules["__main__"]
    root = env.settings.root
    if not is_project(root):
        return
    if not (root / "tasks/__init__.py").exists():
        # A folder with no __init__.py would lose to any installed package of its name.
        sys.modules.setdefault("tasks", types.ModuleType("tasks")).__path__ = [str(root / "tasks")]
    with _importing(root):
        for path in _task_files(root / "tasks"):
            parts = path.relative_to(root).with_suffix("").parts
            if path.suffix == ".py":
                importlib.import_module(".".join(parts[:-1] if path.stem == "__init__" else parts))
            else:
                register(env, TaskFile.read(path).as_task(path))


def reload_tasks(env: Environment) -> None:
    """Import tasks/ and grading/ anew. If that fails, the scenarios stay as they were."""
    previous, env.scenarios = env.scenarios, {}
    _forget("tasks", "grading")
    try:
        load_tasks(env)
    except TribranchError:
        env.scenarios = previous
        raise


def _forget(*packages: str) -> None:
    for name in [name for name in sys.modules if name.partition(".")[0] in packages]:
        del sys.modules[name]


def _task_files(folder: Path) -> Iterator[Path]:
    """A folder whose name could not be imported, such as sample-repo, holds data."""
    for path in sorted(folder.glob("[!.]*")):
        if path.is_dir() and path.name.isidentifier():
            yield from _task_files(path)
        elif path.is_dir():
            if path.name != "sample-repo" and any(path.glob("*.py")) | any(path.glob("*.toml")):
                log.warning(
                    f"No tasks are loaded from {path}. For that, name it with only letters, digits and _."
                )
        elif path.suffix.lower() == ".toml" or (path.suffix == ".py" and "." not in path.stem):
            yield path


@contextmanager
def _importing(root: Path) -> Iterator[None]:
    """A print must not land on the MCP wire, and a mistake is told by its file and line."""
    importlib.invalidate_caches()
    linecache.clearcache()
    # Bytecode is told fresh by whole seconds, so a quick edit could go unseen.
    writing, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        with redirect_stdout(sys.stderr):
            yield
    except TribranchError:
        raise
    except Exception as error:
        frames = [
            f for f in traceback.extract_tb(error.__traceback__) if Path(f.filename).is_relative_to(root)
        ]
        place = f"{frames[-1].filename}, line {frames[-1].lineno}" if frames else str(root)
        if isinstance(error, SyntaxError):
            place = f"{error.filename}, line {error.lineno}"
        raise TaskError(f"Cannot load {place}: {type(error).__name__}: {error}") from error
    finally:
        sys.dont_write_bytecode = writing
