"""What an agent is given: the prompt and the tools, within limits, with everything written down."""

import math
import time
import uuid
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Literal

import anyio
from pydantic import PositiveFloat, PositiveInt

from tribranch import __version__
from tribranch.agents.trajectory import (
    AgentInfo,
    Metrics,
    Observation,
    Step,
    ToolCall,
    ToolReply,
    Trajectory,
    Usage,
)
from tribranch.base.record import Record
from tribranch.episode.episode import Episode
from tribranch.episode.toolbox import ToolOutput
from tribranch.errors import ModelError, TribranchError, origin

StopReason = Literal["done", "steps", "time", "cost", "context"]


class AgentConfig(Record):
    name: str = "model"
    model: str | None = None
    max_steps: PositiveInt = 20
    max_seconds: PositiveFloat = 3600
    max_cost: PositiveFloat | None = None
    """Dollars for one episode."""


class Attempt:
    def __init__(self, episode: Episode, config: AgentConfig, save: Callable[[Trajectory], None]) -> None:
        self.episode, self.config, self.prompt = episode, config, episode.prompt
        self.stop_reason: StopReason = "done"
        self.usage = Usage()
        self.steps = 0
        self._save = save
        self._session = str(uuid.uuid4())
        self._offered: list[dict[str, Any]] | None = None
        self._steps = [Step(step_id=1, source="user", message=self.prompt)]
        self._scope = anyio.CancelScope()

    @property
    def tools(self) -> list[dict[str, Any]]:
        """Each tool's `name`, `description` and JSON schema of `parameters`."""
        return self._offered or self.episode.tools

    async def call_tool(
        self, name: str, arguments: Mapping[str, Any] | None = None, /, **keywords: Any
    ) -> ToolOutput:
        """Call a tool, as one step. An agent that has no step left is cancelled here."""
        if self.exhausted():
            self._scope.cancel()
            await anyio.lowlevel.checkpoint()
        call = ToolCall(
            tool_call_id=f"call_{self.steps + 1}",
            function_name=name,
            arguments={**(arguments or {}), **keywords},
        )
        step = self.record("", [call])
        began = time.monotonic()
        output = await self.episode.call_tool(name, call.arguments)
        self.observe(step, call, output, time.monotonic() - began)
        return output

    def exhausted(self) -> bool:
        """Whether a limit forbids another step."""
        spent, most = self.usage.cost_usd, self.config.max_cost
        if self.steps >= self.config.max_steps:
            self.stop_reason = "steps"
        elif most is not None and spent is not None and spent >= most:
            self.stop_reason = "cost"
        elif anyio.current_time() >= self._scope.deadline:
            self.stop_reason = "time"
        return self.stop_reason != "done"

    def introduce(
        self, opening: Sequence[tuple[Literal["system", "user"], str]], tools: list[dict[str, Any]]
    ) -> None:
        """For an agent whose model sees other first messages and tools than the episode's."""
        self._offered = tools
        self._steps = [
            Step(step_id=n, source=source, message=text) for n, (source, text) in enumerate(opening, 1)
        ]

    def record(
        self,
        message: str,
        calls: Sequence[ToolCall] = (),
        metrics: Metrics | None = None,
        reasoning: str = "",
    ) -> int:
        """Write down a step before its tools run, so that what was paid for is never lost."""
        self.steps += 1
        self.usage += metrics or Usage()
        self._steps.append(
            Step(
                step_id=len(self._steps) + 1,
                source="agent",
                message=message,
                tool_calls=tuple(calls) or None,
                metrics=metrics,
                reasoning_content=reasoning or None,
            )
        )
        self._write()
        return len(self._steps) - 1

    def observe(self, step: int, call: ToolCall, output: str, seconds: float) -> None:
        reply = ToolReply(
            source_call_id=call.tool_call_id, content=str(output), extra={"seconds": round(seconds, 3)}
        )
        earlier = self._steps[step].observation or Observation()
        self._steps[step] = self._steps[step].model_copy(
            update={"observation": Observation(results=(*earlier.results, reply))}
        )
        self._write()

    @contextmanager
    def waiting_for_model(self) -> Iterator[None]:
        """The clock never cuts a request short, and time lost to a failed one is given back."""
        deadline, began, self._scope.deadline = self._scope.deadline, anyio.current_time(), math.inf
        try:
            yield
        except Exception:
            deadline += anyio.current_time() - began
            raise
        finally:
            self._scope.deadline = deadline

    async def wait_out(self, seconds: float) -> None:
        """Sleep through an outage, off the clock."""
        self._scope.deadline += seconds
        await anyio.sleep(seconds)

    async def run(self, agent: Callable[["Attempt"], Awaitable[str | None]]) -> str | None:
        """Let the agent work until it is done or a limit stops it."""
        self._write()
        answer = None
        self._scope.deadline = anyio.current_time() + self.config.max_seconds
        try:
            with self._scope:
                answer = await agent(self)
        except TribranchError:
            raise
        except Exception as error:
            raise ModelError(f"The agent raised {origin(error, self.episode.settings.root)}") from error
        if self._scope.cancelled_caught and self.stop_reason == "done":
            self.stop_reason = "time"
        if answer and self._steps[-1].message != answer:
            self._steps.append(Step(step_id=len(self._steps) + 1, source="agent", message=str(answer)))
            self._write()
        return None if answer is None else str(answer)

    def _write(self) -> None:
        tools = [{"type": "function", "function": tool} for tool in self.tools] if self.steps else None
        totals = {f"total_{name}": value for name, value in self.usage if value is not None}
        self._save(
            Trajectory(
                session_id=self._session,
                agent=AgentInfo(
                    name=self.config.name,
                    version=__version__,
                    model_name=self.config.model,
                    tool_definitions=tools,
                ),
                steps=tuple(self._steps),
                final_metrics={**totals, "total_steps": len(self._steps)},
            )
        )
