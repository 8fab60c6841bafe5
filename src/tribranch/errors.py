"""Errors, each named for the boundary that failed. None of them is ever turned into a score."""

import difflib
from collections.abc import Iterable

from pydantic import ValidationError


class TribranchError(Exception):
    """A failure whose message says what went wrong and what to do next."""

    boundary = "engine"


class UsageError(TribranchError):
    """A flag, a setting or an input file is wrong."""

    boundary = "usage"


class TaskError(TribranchError):
    """The task or its scenario is broken, whatever the agent does."""

    boundary = "task"


class SandboxError(TribranchError):
    """A sandbox could not start, or died."""

    boundary = "sandbox"


class ModelError(TribranchError):
    """The agent, or the model behind it, failed to answer."""

    boundary = "model"


class GraderError(TribranchError):
    """Grading could not reach a verdict."""

    boundary = "grader"


def suggest(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the near matches of a misspelt word, or nothing."""
    near = difflib.get_close_matches(word, sorted(known), n=3, cutoff=0.5)
    return f" Did you mean {' or '.join(map(repr, near))}?" if near else ""


def explain(error: ValidationError, known: Iterable[str] = ()) -> str:
    """Say on one line what pydantic refused, without repeating values, which may be secret."""
    problems = []
    for problem in error.errors()[:5]:
        field = ".".join(map(str, problem["loc"]))
        if problem["type"] == "extra_forbidden":
            problems.append(f"unknown key {field!r}.{suggest(field, known)}")
        else:
            message = problem["msg"].removeprefix("Value error, ")
            problems.append(f"{field}: {message}." if field else f"{message}.")
    return " ".join(problems)
