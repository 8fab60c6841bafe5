"""Finding the scenarios and task files in a project's tasks/ folder."""

import importlib
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path

from tribranch.base.logs import log
from tribranch.episode.scenario import TaskSource
from tribranch.errors import TaskError, TribranchError
from tribranch.project.modules import Modules
from tribranch.project.task_files import TaskFile


def is_project(folder: Path) -> bool:
    return (folder / "env.py").is_file()


def discover(modules: Modules) -> Iterator[TaskSource]:
    """Yield each task file, and import each module, whose scenarios then register themselves."""
    for path in _task_files(modules.root / "tasks"):
        if path.suffix != ".py":
            yield TaskFile.read(path).source(path)
            continue
        parts = path.relative_to(modules.root).with_suffix("").parts
        with importing(modules):
            importlib.import_module(".".join(parts[:-1] if path.stem == "__init__" else parts))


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
def importing(modules: Modules) -> Iterator[None]:
    """A print must not land on the MCP wire, and a mistake is told by its file and line."""
    try:
        with modules.active(), redirect_stdout(sys.stderr):
            yield
    except TribranchError:
        raise
    except Exception as error:
        frames = [
            f
            for f in traceback.extract_tb(error.__traceback__)
            if Path(f.filename).is_relative_to(modules.root)
        ]
        place = f"{frames[-1].filename}, line {frames[-1].lineno}" if frames else str(modules.root)
        if isinstance(error, SyntaxError):
            place = f"{error.filename}, line {error.lineno}"
        raise TaskError(f"Cannot load {place}: {type(error).__name__}: {error}") from error
