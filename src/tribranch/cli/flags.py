"""The flags that shape an agent and what it is told, for every command that runs one."""

from dataclasses import dataclass
from typing import Annotated, Literal

from cyclopts import Parameter, validators


@dataclass(frozen=True)
class Tuning:
    agent_command: str | None = None
    """A line of bash that starts an agent in the sandbox, in place of --agent. The prompt is its standard input."""
    temperature: float | None = None
    """The sampling temperature. By default, the agent's or the service's."""
    max_tokens: int | None = None
    """The most tokens in one reply, thinking included."""
    seed: int | None = None
    """The sampling seed of each task's first attempt. Each further attempt adds 1."""
    reasoning_effort: Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"] | None = None
    """How hard the model thinks."""
    system_prompt: str | None = None
    """Text to add to the agent's system prompt."""
    api: Literal["messages", "chat", "responses"] | None = None
    """The API that our own loop speaks. By default, the one that suits the service."""
    tokens: bool = False
    """Ask vLLM or SGLang for token ids and log probabilities, for `export tokens`."""
    price: str | None = None
    """Dollars for a million tokens, as `INPUT,OUTPUT`. Rates for cache reads, writes and long writes may follow."""


Tuned = Annotated[Tuning | None, Parameter(name="*", group="Shaping the agent")]


@dataclass(frozen=True)
class Hinting:
    hints: bool = False
    """Add each task's hints to its prompt."""
    hints_up_to: Annotated[int | None, Parameter(validator=validators.Number(gte=0))] = None
    """Add only the first so many. A generated task's are the files, then the functions, then more tests."""

    @property
    def wanted(self) -> bool | int:
        return self.hints if self.hints_up_to is None else self.hints_up_to


Hinted = Annotated[Hinting, Parameter(name="*")]
NO_HINTS = Hinting()
