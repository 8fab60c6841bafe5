"""What an agent is given: the prompt and the tools, within limits, with everything written down."""

import time
import uuid
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, Literal

import anyio

from tribranch import __version__
from tribranch.agents.config import AgentConfig
from tribranch.agents.trajectory import (
    AgentInfo,
    Metrics,
    ModelUsage,
    Observation,
    Step,
    ToolCall,
    ToolReply,
    Trajectory,
)
from tribranch.base.concurrency import first_of
from tribranch.episode.episode import Episode
from tribranch.episode.toolbox import ToolOutput
from tribranch.errors import ModelError, TribranchError, origin

StopReason = Literal[
    "done", "steps", "time", "cost", "context", "length", "refusal", "disk", "memory", "killed"
]


class Attempt:
    """One agent's turn in one episode. `prompt`, `tools` and `call_tool` are what an agent of your own uses."""

    def __init__(
        self,
        episode: Episode,
        config: AgentConfig,
        save: Callable[[Trajectory], None],
        log_call: Callable[[dict[str, Any]], None] = lambda call: None,
    ) -> None:
        self.episode = episode
        self.config = config
        self.prompt = episode.prompt
        self.log_call = log_call
        self.stop_reason: StopReason = "done"
        self.usage = ModelUsage()
        self.spent = 0.0
        """What counts against the limit on cost. Unlike `usage`, it holds an estimate for a call that broke off."""
        self.steps = 0
        self.served: list[ToolCall] | None = None
        """For a program with tools of its own: the calls that it made of the project's."""
        self._save = save
        self._session = str(uuid.uuid4())
        self._offered: list[dict[str, Any]] | None = None
        self._steps = [Step(step_id=1, source="user", message=self.prompt)]
        self._scope = anyio.CancelScope()
        self._error: TribranchError | None = None

    @property
    def tools(self) -> list[dict[str, Any]]:
        """Each tool's `name`, `description` and JSON schema of `parameters`."""
        return self.episode.tools if self._offered is None else self._offered

    async def call_tool(
        self, name: str, arguments: Mapping[str, Any] | None = None, /, **keywords: Any
    ) -> ToolOutput:
        """Call a tool, as one step. An agent that has no step left is cancelled here."""
        if self.exhausted():
            self.stop()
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

    # The limits.

    @property
    def is_overdue(self) -> bool:
        return anyio.current_time() >= self._scope.deadline

    @property
    def is_over_budget(self) -> bool:
        return self.config.max_cost is not None and self.spent >= self.config.max_cost

    @property
    def is_stopped(self) -> bool:
        return self._scope.cancel_called

    def exhausted(self) -> bool:
        """Whether a limit forbids another step."""
        if self.episode.quotas.is_disk_full:
            self.stop_reason = "disk"
        elif self.steps >= self.config.max_steps:
            self.stop_reason = "steps"
        elif self.is_over_budget:
            self.stop_reason = "cost"
        elif self.is_overdue:
            self.stop_reason = "time"
        return self.stop_reason != "done"

    def charge(self, usage: ModelUsage, dollars: float) -> None:
        """Count a model call, whether or not it becomes a step."""
        self.usage += usage
        self.spent += dollars
        self.write()

    def spends_unseen(self) -> None:
        """The agent can call a model that is not behind the gateway, so its cost is unknown."""
        self.usage += ModelUsage(cost_usd=None)

    def excuse(self, seconds: float) -> None:
        """Take time that an outage cost off the clock."""
        self._scope.deadline += seconds

    def stop(self, error: TribranchError | None = None) -> None:
        """Cancel the agent. With an error, its episode gets no reward."""
        self._error = self._error or error
        self._scope.cancel()

    async def run(self, agent: Callable[["Attempt"], Awaitable[str | None]]) -> str | None:
        """Let the agent work until it is done or a limit stops it."""
        if self.config.is_function:
            self.spends_unseen()
        self.write()
        answer = None
        self._scope.deadline = anyio.current_time() + self.config.max_seconds
        try:
            with self._scope:
                answer = await agent(self)
        except Exception as raised:
            if not isinstance(error := first_of(raised), TribranchError):
                error = ModelError(f"The agent raised {origin(error, self.episode.settings.root)}")
                error.__cause__ = raised
            self._error = self._error or error
        if self._error:
            raise self._error
        if self.episode.quotas.is_disk_full:
            self.stop_reason = "disk"
        elif self._scope.cancelled_caught and self.stop_reason == "done":
            self.stop_reason = "time"
        return self.conclude(answer)

    # The transcript.

    @property
    def has_called(self) -> bool:
        return any(step.tool_calls for step in self._steps)

    def introduce(
        self, opening: Sequence[tuple[Literal["system", "user"], str]], tools: list[dict[str, Any]]
    ) -> None:
        """Note the messages that a model is about to answer. Its first ones take the place of the bare prompt."""
        if not self.steps:
            self._steps.clear()
        if tools or not self.steps:
            self._offered = self._offered or tools
        for source, text in opening:
            self._steps.append(Step(step_id=len(self._steps) + 1, source=source, message=text))

    def record(
        self,
        message: str,
        calls: Sequence[ToolCall] = (),
        metrics: Metrics | None = None,
        reasoning: str = "",
    ) -> int:
        """Write down a step before its tools run, so that what was paid for is never lost."""
        self.steps += 1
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
        self.write()
        return len(self._steps) - 1

    def observe(self, step: int, call: ToolCall, output: str, seconds: float) -> None:
        reply = ToolReply(
            source_call_id=call.tool_call_id, content=str(output), extra={"seconds": round(seconds, 3)}
        )
        earlier = self._steps[step].observation or Observation()
        self._steps[step] = self._steps[step].model_copy(
            update={"observation": Observation(results=(*earlier.results, reply))}
        )
        self.write()

    def conclude(self, answer: object) -> str | None:
        """Write down the agent's last words, unless they are its last step."""
        if answer and self._steps[-1].message != answer:
            self._steps.append(Step(step_id=len(self._steps) + 1, source="agent", message=str(answer)))
            self.write()
        return None if answer is None else str(answer)

    def write(self) -> None:
        tools = [{"type": "function", "function": tool} for tool in self.tools] if self.steps else None
        totals = {f"total_{name}": value for name, value in self.usage if value is not None}
        agent = AgentInfo(
            name=self.config.name, version=__version__, model_name=self.config.model, tool_definitions=tools
        )
        self._save(
            Trajectory.model_construct(
                session_id=self._session,
                agent=agent,
                steps=tuple(self._steps),
                final_metrics={**totals, "total_steps": len(self._steps)},
            )
        )
