"""A transcript, in the Agent Trajectory Interchange Format. Its readers refuse unknown keys."""

import json
from datetime import UTC, datetime
from typing import Any, Literal, Self

from pydantic import Field, TypeAdapter, ValidationError

from tribranch.base.record import Record

_OBJECT = TypeAdapter(dict[str, Any])
_MALFORMED = "INVALID_JSON"


class ModelUsage(Record):
    prompt_tokens: int = 0
    """Cached ones included."""
    completion_tokens: int = 0
    cached_tokens: int = 0
    cost_usd: float | None = 0.0
    """None where it is unknown, in whole or in part."""

    def __add__(self, other: Self) -> Self:
        sums = {
            name: None if None in (a, b) else a + b for (name, a), (_, b) in zip(self, other, strict=True)
        }
        return type(self).model_validate(sums)


class Metrics(ModelUsage):
    cost_usd: float | None = None


class ToolCall(Record):
    tool_call_id: str
    function_name: str
    arguments: dict[str, Any]

    @classmethod
    def from_json(cls, call_id: str, name: str, arguments: str) -> Self:
        """Arguments that are no JSON object are kept as the model wrote them."""
        try:
            parsed = _OBJECT.validate_json(arguments or "{}")
        except ValidationError:
            parsed = {_MALFORMED: arguments}
        return cls(tool_call_id=call_id, function_name=name, arguments=parsed)

    @property
    def is_malformed(self) -> bool:
        return list(self.arguments) == [_MALFORMED]

    @property
    def written(self) -> str:
        """The arguments as text, and malformed ones in the model's own words."""
        return (
            str(self.arguments[_MALFORMED])
            if self.is_malformed
            else json.dumps(self.arguments, ensure_ascii=False)
        )


class ToolReply(Record):
    source_call_id: str
    content: str
    extra: dict[str, float] = Field(default_factory=dict)


class Observation(Record):
    results: tuple[ToolReply, ...] = ()


class Step(Record):
    step_id: int
    source: Literal["system", "user", "agent"]
    message: str
    timestamp: str = Field(default_factory=lambda: datetime.now(UTC).isoformat(timespec="milliseconds"))
    reasoning_content: str | None = None
    tool_calls: tuple[ToolCall, ...] | None = None
    observation: Observation | None = None
    metrics: Metrics | None = None


class AgentInfo(Record):
    name: str
    version: str
    model_name: str | None = None
    tool_definitions: list[dict[str, Any]] | None = None


class Trajectory(Record):
    schema_version: str = "ATIF-v1.7"
    session_id: str
    agent: AgentInfo
    steps: tuple[Step, ...]
    final_metrics: dict[str, int | float] = Field(default_factory=dict)

    @property
    def calls(self) -> list[ToolCall]:
        calls: list[ToolCall] = []
        for step in self.steps:
            calls += step.tool_calls or ()
        return calls

    @property
    def answered(self) -> list[ToolCall]:
        """The calls that were run. A step is written down first, and a limit may end the episode before its calls."""
        calls = []
        for step in self.steps:
            if step.tool_calls and step.observation:
                replied = {reply.source_call_id for reply in step.observation.results}
                calls += [call for call in step.tool_calls if call.tool_call_id in replied]
        return calls

    @property
    def usage(self) -> ModelUsage:
        """The totals, which also hold the calls that failed and so are no step. An unknown cost is left out."""
        totals = {name.removeprefix("total_"): value for name, value in self.final_metrics.items()}
        known = {name: totals[name] for name in ModelUsage.model_fields if name in totals}
        return ModelUsage.model_validate({"cost_usd": None} | known)
