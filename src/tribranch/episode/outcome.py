"""A scenario's second yield, made into the one shape in which a grade is sent and stored.

A `Verdict` is what the grader says of one suite. A project's own `Grade` weighs that with whatever else it scores.
The `Outcome` holds both: the reward that the scenario yielded, and the verdicts behind it.
"""

import math
from collections.abc import Iterable, Mapping
from itertools import chain
from typing import Any

from pydantic import BaseModel, Field, ValidationError
from pydantic_core import to_jsonable_python

from tribranch.base.record import Record
from tribranch.base.text import printable, tail
from tribranch.errors import GraderError, TaskError, explain
from tribranch.task.report import Result
from tribranch.task.task import Trees
from tribranch.verify.verdict import Verdict

_MOST_LISTED = 100


class Subscore(Record):
    name: str
    weight: float = 1.0
    value: float


class Outcome(Record):
    """The grade of an episode."""

    reward: float
    """What the episode earned. It is 1 for a solved task, and 0 for an unsolved one."""
    content: str | None = None
    """What the scenario had to say of it."""
    info: dict[str, Any] = Field(default_factory=dict)
    """The counts of tests, the reason, and whatever the scenario added."""
    subscores: tuple[Subscore, ...] = ()
    """The name, weight and value of each part of the reward."""
    verdicts: tuple[Verdict, ...] = ()
    """One for each suite of hidden tests that the scenario ran."""


def outcome_of(value: Any, verdicts: list[Verdict], trees: Trees | None) -> Outcome:
    """The outcome for what a scenario yielded."""
    fields = _fields(value)
    if fields.get("isError"):
        raise GraderError(f"The scenario reported an error: {fields.get('content') or 'it gave no reason'}")
    try:
        reward = float(fields["reward"])
    except (KeyError, TypeError, ValueError):
        reward = math.nan
    if not math.isfinite(reward):
        raise TaskError(
            f"The second yield must be a number, a Grade or a dict with `reward`, not {value!r:.100}."
        )
    try:
        info = to_jsonable_python(dict(fields.get("info") or {}), fallback=repr, bytes_mode="base64")
        if verdicts:
            info |= _summary(verdicts)
        if trees:
            info["trees"] = vars(trees)
        subscores = tuple(map(_subscore, fields.get("subscores") or ()))
        return Outcome(
            reward=reward,
            content=fields.get("content"),
            info=info,
            subscores=subscores,
            verdicts=tuple(verdicts),
        )
    except (TypeError, ValueError) as error:
        reason = explain(error) if isinstance(error, ValidationError) else error
        raise TaskError(f"The second yield is malformed: {reason}") from None


def _subscore(part: Any) -> Subscore:
    fields = _fields(part)
    return Subscore(**{key: fields[key] for key in Subscore.model_fields if key in fields})


def _fields(value: Any) -> Mapping[str, Any]:
    if isinstance(value, Mapping):
        return value
    if isinstance(value, BaseModel):
        return value.model_dump()
    if hasattr(value, "subscores") and hasattr(value, "weights"):
        parts = [
            {"name": name, "weight": value.weights[name], "value": score}
            for name, score in value.subscores.items()
        ]
        return {
            "reward": value.score,
            "subscores": parts,
            "info": {"metadata": value.metadata} if value.metadata else {},
        }
    return {"reward": value}


def _summary(verdicts: list[Verdict]) -> dict[str, Any]:
    """For a client that is sent `info` and no verdicts."""
    twinned = list(chain.from_iterable(verdict.twinned for verdict in verdicts))
    discarded = set(chain.from_iterable(verdict.discarded for verdict in verdicts))
    flags = dict.fromkeys(chain.from_iterable(verdict.flags for verdict in verdicts))
    failures = dict.fromkeys(verdict.reason for verdict in verdicts if not verdict.passed)
    return {
        "fail_to_pass": _count(verdict.fail_to_pass for verdict in verdicts),
        "pass_to_pass": _count(verdict.pass_to_pass for verdict in verdicts),
        "twins": {
            "tests": twinned[:_MOST_LISTED],
            "total": len(twinned),
            "run": any(verdict.twins_run for verdict in verdicts),
        },
        "weaker": any(verdict.weaker for verdict in verdicts),
        "runners": [verdict.runner for verdict in verdicts],
        "reason": " ".join(failures) or verdicts[0].reason,
        "discarded": sorted(discarded)[:_MOST_LISTED],
        "flags": list(flags),
        "test_output": printable("\n".join(tail(verdict.log, 60) for verdict in verdicts)),
    }


def _count(suites: Iterable[dict[str, Result]]) -> dict[str, int]:
    statuses = []
    for results in suites:
        statuses += [result.status for result in results.values()]
    return {"passed": statuses.count("passed"), "total": len(statuses)}
