"""Errors, each named for the boundary that failed. None of them is ever turned into a score."""

import difflib
import traceback
from collections.abc import Iterable
from pathlib import Path

from pydantic import ValidationError


class TribranchError(Exception):
    """A failure whose message says what went wrong and what to do next."""

    boundary = "engine"
    may_pass = False
    """Whether the machine or a server is at fault. Nothing is concluded from such an error, and none is stored."""


class UsageError(TribranchError):
    """A flag, a setting or an input file is wrong."""

    boundary = "usage"


class TaskError(TribranchError):
    """The task or its scenario is broken, whatever the agent does."""

    boundary = "task"


class SandboxError(TribranchError):
    """A sandbox could not start, or died."""

    boundary = "sandbox"
    may_pass = True


class ModelError(TribranchError):
    """The agent, or the model behind it, failed to answer."""

    boundary = "model"


class GraderError(TribranchError):
    """Grading could not reach a verdict."""

    boundary = "grader"


def decides_nothing(error: BaseException) -> bool:
    """Whether the same work may succeed on another try."""
    return error.may_pass if isinstance(error, TribranchError) else isinstance(error, OSError)


def suggest(word: str, known: Iterable[str], closeness: float = 0.5) -> str:
    """A sentence that offers the near matches of a misspelt word, or nothing."""
    near = difflib.get_close_matches(word, sorted(known), n=3, cutoff=closeness)
    return f" Did you mean {' or '.join(map(repr, near))}?" if near else ""


def origin(error: BaseException, root: Path) -> str:
    """An exception, with the last place that it passed in the user's own code."""
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if _is_users_own(frame.filename, root)]
    in_tasks = [frame for frame in own if Path(frame.filename).is_relative_to(root / "tasks")]
    place = "".join(f" ({frame.filename}, line {frame.lineno})" for frame in (in_tasks or own or frames)[-1:])
    return f"{type(error).__name__}: {error}{place}"


def explain(error: ValidationError, known: Iterable[str] = ()) -> str:
    """Say on one line what pydantic refused, without repeating values, which may be secret."""
    problems = []
    for problem in error.errors()[:5]:
        field = ".".join(map(str, problem["loc"]))
        if problem["type"] == "extra_forbidden":
            problems.append(f"unknown key {field!r}.{suggest(field, known)}")
        elif problem["type"] == "missing":
            problems.append(f"the key {field!r} is missing.")
        else:
            message = problem["msg"].removeprefix("Value error, ")
            problems.append(f"{field}: {message}." if field else f"{message}.")
    return " ".join(problems)


def _is_users_own(file: str, root: Path) -> bool:
    is_installed = "-packages/" in file or "/tribranch/" in file.removeprefix(str(root))
    return Path(file).is_relative_to(root) and not is_installed
