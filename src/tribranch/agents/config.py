"""What a run records of its agent. Episodes that differ in any of it are never pooled."""

from typing import Annotated, Literal

from pydantic import Field, PositiveFloat, PositiveInt

from tribranch.base.record import Record

Api = Literal["messages", "chat", "responses"]
Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]


class AgentConfig(Record):
    name: str = "model"
    model: str | None = None
    command: str | None = None
    """For the agent `command`: the line of bash that starts it."""
    max_steps: PositiveInt = 250
    max_seconds: PositiveFloat = 3600
    max_cost: PositiveFloat | None = None
    """Dollars for one episode."""
    temperature: Annotated[float, Field(ge=0, allow_inf_nan=False)] | None = None
    max_tokens: PositiveInt | None = None
    seed: int | None = None
    """That of each task's first attempt. Each further attempt adds 1, or a group would repeat itself."""
    reasoning_effort: Effort | None = None
    system_prompt: str | None = None
    api: Api | None = None
    tokens: bool = False
    """Whether the server is asked for token ids and log probabilities."""
