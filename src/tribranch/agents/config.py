"""What a run records of its agent. Episodes that differ in any of it are never pooled."""

from typing import Annotated, Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt

from tribranch.base.record import Record
from tribranch.errors import UsageError

Api = Literal["messages", "chat", "responses"]
Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]
_Rate = Annotated[float, Field(ge=0, allow_inf_nan=False)]
_MODEL_FLAGS = (
    "temperature",
    "max_tokens",
    "seed",
    "reasoning_effort",
    "system_prompt",
    "api",
    "tokens",
    "price",
)


class Price(Record):
    """Dollars for a million tokens of each kind."""

    input: _Rate
    output: _Rate
    cache_read: _Rate | None = None
    cache_write: _Rate | None = None
    long_cache_write: _Rate | None = None

    @classmethod
    def parse(cls, text: str) -> Self:
        rates = text.split(",")
        try:
            return cls.model_validate(dict(zip(list(cls.model_fields)[: len(rates)], rates, strict=True)))
        except ValueError:
            raise UsageError(
                "--price takes two to five numbers, in dollars for a million tokens: input, output, cache read, "
                "cache write and long cache write. For example: --price 3,15"
            ) from None


class AgentConfig(Record):
    name: str = "model"
    model: str | None = None
    command: str | None = None
    """For the agent `command`: the line of bash that starts it."""
    max_steps: PositiveInt = 250
    max_seconds: PositiveFloat = 3600
    max_cost: PositiveFloat | None = None
    """Dollars for one episode."""
    price: Price | None = None
    """The user's, which outranks any other."""
    temperature: Annotated[float, Field(ge=0, allow_inf_nan=False)] | None = None
    max_tokens: PositiveInt | None = None
    seed: int | None = None
    """That of each task's first attempt. Each further attempt adds 1, or a group would repeat itself."""
    reasoning_effort: Effort | None = None
    system_prompt: str | None = None
    api: Api | None = None
    tokens: bool = False
    """Whether the server is asked for token ids and log probabilities."""

    @property
    def is_function(self) -> bool:
        """Whether it is a Python function of the user's, whose calls of a model pass no gateway."""
        return ":" in self.name

    @property
    def model_flags(self) -> list[str]:
        """The flags that were given, of those that only a call through the gateway can obey."""
        given = [name for name in _MODEL_FLAGS if getattr(self, name) is not None]
        return [f"--{name.replace('_', '-')}" for name in given if getattr(self, name) is not False]
