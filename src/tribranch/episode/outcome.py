"""A scenario's second yield, made into the one shape in which a grade is sent and stored."""

import math
from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel, Field, ValidationError
from pydantic_core import to_jsonable_python

from tribranch.base.record import Record
from tribranch.base.text import printable, tail
from tribranch.errors import GraderError, TaskError, explain
from tribranch.task.task import Trees
from tribranch.verify.verdict import Verdict, count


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

    @classmethod
    def of(cls, value: Any, verdicts: list[Verdict], trees: Trees | None) -> "Outcome":
        """The outcome for what a scenario yielded."""
        fields = _fields(value)
        if fields.get("isError"):
            raise GraderError(
                f"The scenario reported an error: {fields.get('content') or 'it gave no reason'}"
            )
        try:
            reward = float(fields["reward"])
        except (KeyError, TypeError, ValueError):
            reward = math.nan
        if not math.isfinite(reward):
            raise TaskError(
                f"The second yield must be a number, a Grade or a dict with `reward`, not {value!r:.100}."
            )
        try:
            parts = [_fields(part) for part in fields.get("subscores") or ()]
            return cls(
                reward=reward,
                content=fields.get("content"),
                info=to_jsonable_python(dict(fields.get("info") or {}), fallback=repr, bytes_mode="base64")
                | _summary(verdicts)
                | ({"trees": vars(trees)} if trees else {}),
                subscores=tuple(
                    Subscore(**{key: part[key] for key in Subscore.model_fields if key in part})
                    for part in parts
                ),
                verdicts=tuple(verdicts),
            )
        except (TypeError, ValueError) as error:
            reason = explain(error) if isinstance(error, ValidationError) else error
            raise TaskError(f"The second yield is malformed: {reason}") from None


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
    if not verdicts:
        return {}
    return {
        "fail_to_pass": count([result for verdict in verdicts for result in verdict.fail_to_pass.values()]),
        "pass_to_pass": count([result for verdict in verdicts for result in verdict.pass_to_pass.values()]),
        "twins": {
            "tests": [test for verdict in verdicts for test in verdict.twinned][:100],
            "total": sum(len(verdict.twinned) for verdict in verdicts),
            "run": any(verdict.twins_run for verdict in verdicts),
        },
        "weaker": any(verdict.weaker for verdict in verdicts),
        "runners": [verdict.runner for verdict in verdicts],
        "reason": " ".join(dict.fromkeys(v.reason for v in verdicts if not v.passed)) or verdicts[0].reason,
        "discarded": sorted({path for verdict in verdicts for path in verdict.discarded})[:100],
        "flags": list(dict.fromkeys(flag for verdict in verdicts for flag in verdict.flags)),
        "test_output": printable("\n".join(tail(verdict.log, 60) for verdict in verdicts)),
    }
