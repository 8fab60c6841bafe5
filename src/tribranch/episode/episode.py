"""One attempt at a scenario: start it, let an agent call tools, grade it, close it.

Scenarios call blocking code, so each runs on a thread with a private event loop, and finds its
episode in a ContextVar.
"""

import asyncio
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import AbstractContextManager, aclosing, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any, Literal, Self, TypeVar

import anyio

from tribranch.base.command import CommandResult
from tribranch.episode.agent_workspace import AgentWorkspace
from tribranch.episode.outcome import Outcome, outcome_of
from tribranch.episode.scenario import Scenario, prompt_text
from tribranch.episode.toolbox import Toolbox, ToolOutput, refusal
from tribranch.errors import GraderError, TaskError, TribranchError, UsageError, origin
from tribranch.inference.search import runtime_for
from tribranch.repo import patches
from tribranch.repo.tree import Changes
from tribranch.sandbox.base import Quotas, Role
from tribranch.sandbox.process import Stopped
from tribranch.task.runtime import Runtime
from tribranch.task.service import told
from tribranch.task.suite import Suite
from tribranch.task.task import Trees
from tribranch.verify.verdict import Verdict
from tribranch.verify.verifier import Verifier
from tribranch.workspace.submission import Submission
from tribranch.workspace.workspace import Workspace
from tribranch.workspace.workspaces import Workspaces

T = TypeVar("T")
CURRENT: ContextVar["Episode"] = ContextVar("episode")
_CLOSING_SECONDS = 30
_CALIBRATING_AFTER = 1
"""Seconds. An episode that is over sooner calibrates when it is graded."""
_DISK_FULL = "The sandbox has written more to disk than it may. Your work will be graded as it is now."


def current_episode() -> "Episode":
    """The episode that the calling scenario, grader or tool belongs to."""
    if episode := CURRENT.get(None):
        return episode
    raise TaskError("This works only inside a scenario, a grader or a tool: no episode is running here.")


class Episode:
    """One attempt at a scenario. `async with` starts it, which sets `prompt`, and closes it."""

    def __init__(
        self, workspaces: Workspaces, toolbox: Toolbox, scenario: Scenario, arguments: Mapping[str, Any]
    ) -> None:
        self.workspaces = workspaces
        self.scenario = scenario
        self.settings = workspaces.settings
        self.arguments = scenario.bind(arguments)
        self.prompt = ""
        self.task_id: str | None = None
        self.trees: Trees | None = None
        self.suites: list[Suite] = []
        """Those that grading has asked for, whether or not they could be run."""
        self.state: dict[Any, Any] = {}
        """For tools and graders to keep what belongs to this episode."""
        self.toolbox = toolbox
        self.is_lazy = False
        """Whether `setup_task` leaves the sandbox unstarted until something uses it."""
        self._phase: Literal["new", "working", "grading", "closed"] = "new"
        self._prompt: Future[str] = Future()
        self._answer: Future[str | None] = Future()
        self._outcome: Future[Outcome] = Future()
        self._finished: Future[None] = Future()
        self._verdicts: list[Verdict] = []
        self.stopped = threading.Event()
        """Set once the episode is closed. Whatever waits on one of its sandboxes then raises."""
        self._calls: set[threading.Event] = set()
        self._workspace = AgentWorkspace(self._new_workspace)
        self._calibrating: threading.Timer | None = None

    # The harness's side.

    async def __aenter__(self) -> Self:
        await self.start()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def start(self) -> str:
        """Run the scenario up to its prompt."""
        self._phase = "working"
        threading.Thread(target=lambda: asyncio.run(self._live()), name="scenario", daemon=True).start()
        try:
            self.prompt = await _result(self._prompt)
        except BaseException:
            await self.close()
            raise
        return self.prompt

    @property
    def tools(self) -> list[dict[str, Any]]:
        """Each tool's name, description and JSON schema of parameters."""
        offered = (tool for name, tool in self.toolbox.tools.items() if self.scenario.offers(name))
        return [
            {"name": t.name, "description": t.description or "", "parameters": t.parameters} for t in offered
        ]

    @property
    def sandbox_name(self) -> str | None:
        """The backend, if the episode has used one."""
        return self.workspaces.backend.name if self._workspace.started else None

    @property
    def quotas(self) -> Quotas:
        """The limits of the agent's sandbox: which of them hold, and whether it has passed one."""
        workspace = self._workspace.started
        return workspace.sandbox.quotas if workspace else Quotas()

    async def call_tool(
        self, name: str, arguments: Mapping[str, Any] | None = None, /, **keywords: Any
    ) -> ToolOutput:
        """Call a tool as the agent. Raises only for a fault, such as a dead sandbox."""
        if self._phase != "working":
            return refusal("The episode is over.")
        if self.quotas.is_disk_full:
            return refusal(_DISK_FULL)
        if not self.scenario.offers(name):
            return refusal(f"The tool {name!r} is not offered in this task.")
        token = CURRENT.set(self)
        try:
            output = await self.toolbox.call(name, {**(arguments or {}), **keywords})
        finally:
            CURRENT.reset(token)
        if self._workspace.fault:
            raise self._workspace.fault
        return refusal(_DISK_FULL) if self.quotas.is_disk_full else output

    async def finish(self) -> Submission:
        """End the agent's turn, and take what it left."""
        if self._phase == "working":
            self._phase = "grading"
        for cancel in list(self._calls):
            cancel.set()
        return await _result(self._workspace.queue(self._workspace.freeze))

    async def grade(self, answer: str | None = None) -> Outcome:
        """Run the rest of the scenario. An episode with no reward raises."""
        if not self._answer.done() or self._answer.cancelled():
            await self.finish()
        if not self._answer.done():
            self._answer.set_result(answer)
        return await _result(self._outcome)

    async def close(self) -> None:
        """Destroy the sandboxes, which also unblocks whatever waits on them."""
        started = self._phase not in ("new", "closed")
        self._phase = "closed"
        if self.stopped.is_set():
            return
        self.stopped.set()
        self._answer.cancel()
        with anyio.move_on_after(_CLOSING_SECONDS, shield=True):
            await _result(self._workspace.close())
            if started:
                await _result(self._finished)

    async def _live(self) -> None:
        CURRENT.set(self)
        name = self.scenario.name
        waiting: Future[Any] = self._prompt
        try:
            if missing := [key for key in self.scenario.required_env_vars if not self.settings.secret(key)]:
                raise TaskError(f"Scenario {name!r} needs the environment variable {missing[0]}.")
            async with aclosing(self.scenario.function(**self.arguments)) as steps:
                prompt = prompt_text(await anext(steps))
                self._prompt.set_result(told(prompt, self.workspaces.runtime.services))
                waiting = self._outcome
                value = await steps.asend(await asyncio.wrap_future(self._answer))
                if self._workspace.fault:
                    raise self._workspace.fault
                self._outcome.set_result(outcome_of(value, self._verdicts, self.trees))
        except BaseException as error:
            if not waiting.done():
                named = _named(error, name, self.settings.root, grading=self._prompt.done())
                waiting.set_exception(self._workspace.fault or named)
        finally:
            self._finished.set_result(None)

    # The side of scenarios, graders and tools, which are trusted code.

    def setup_task(
        self,
        task_id: str,
        baseline: str,
        test: str,
        golden: str,
        repo: str | None = None,
        runtime: Runtime | str | None = None,
    ) -> None:
        """Give the agent a new workspace with the baseline. `repo` and `runtime` default to the project's."""

        def begin() -> None:
            self.workspaces = self.workspaces.of(repo)
            self.trees = self.workspaces.trees(baseline, test, golden)
            self.task_id = task_id
            self._workspace.begin_task()
            if isinstance(runtime, Runtime):
                found = runtime
            else:
                found = runtime_for(self.workspaces, self.trees, runtime, (), self.stopped)
            self.workspaces = self.workspaces.of(repo, found)
            if not self.is_lazy:
                self._workspace.open()

        self._workspace.queue(begin).result()

    def task(self) -> Trees:
        """The three commits of this episode's task."""
        if self.trees is None:
            raise TaskError(
                f"Scenario {self.scenario.name!r} has no repository: it must call setup_task() first."
            )
        return self.trees

    def apply(self, changes: Changes | None = None) -> None:
        """Write changes into the workspace. With none given, they are golden's."""
        trees = self.task()
        laid = self.workspaces.mirror.changes(trees.baseline, trees.golden) if changes is None else changes
        self._workspace.queue(lambda: self._workspace.lay(laid)).result()

    def submit(self, saved: Submission) -> None:
        """Put an earlier episode's submission in the place of this one's."""
        self.apply(saved.changes)
        self._workspace.submission = saved

    def submission(self) -> Submission:
        """The changes to the baseline. Taking them ends the agent's processes."""
        return self._workspace.queue(self._workspace.capture).result()

    def patch(self) -> bytes:
        """The submission as a git diff against the baseline."""
        if self.trees is None:
            return b""
        return patches.diff(self.workspaces.mirror, self.trees.baseline, self.submission().changes)

    def verifier(self, suite: Suite) -> Verifier:
        """What grades submissions on this suite. Finding its guard may run tests."""
        return Verifier.of(self.workspaces, self.task(), suite, self.stopped)

    def prepare_grading(self, suites: Sequence[Suite]) -> None:
        """Measure golden and the baseline while the agent works, so that its grade comes sooner."""
        if self.workspaces.sandboxes.abilities.in_server or self.is_lazy:
            return

        def calibrate() -> None:
            # A task that is broken says so when it is graded.
            with suppress(TribranchError, OSError):
                for suite in suites:
                    _ = self.verifier(suite).twins

        later = threading.Timer(_CALIBRATING_AFTER, calibrate)
        self._calibrating = later

        def start() -> None:
            later.start()
            self._workspace.resources.callback(later.join)
            self._workspace.resources.callback(later.cancel)

        self._workspace.queue(start).result()

    def run_tests(self, suite: Suite) -> Verdict:
        """Grade the submission on hidden tests, in a new sandbox."""
        self.suites.append(suite)
        if self._calibrating:
            self._calibrating.cancel()
        with self._workspace.noting_faults():
            verdict = self.verifier(suite).grade(self.submission())
        self._verdicts.append(verdict)
        return verdict

    def run(self, command: str, timeout: float = 120) -> CommandResult:
        """Run a command in the agent's sandbox, apart from its shell. One that times out has exit code 124.

        Once the agent is done, the command sees the agent's files, and the programs that were there before it.
        """
        return self._workspace.queue(lambda: self._workspace.run(command, timeout)).result()

    async def in_turn(self, action: Callable[[Workspace, threading.Event], T]) -> T:
        """Use the workspace after the calls before this one. The event is set if the caller gives up."""
        cancel = threading.Event()
        self._calls.add(cancel)
        try:
            return await asyncio.wrap_future(
                self._workspace.queue(lambda: action(self._workspace.open(), cancel))
            )
        finally:
            cancel.set()
            self._calls.discard(cancel)

    def _new_workspace(self, role: Role) -> AbstractContextManager[Workspace]:
        return self.workspaces.open(self.trees.baseline if self.trees else None, role, self.stopped)


async def _result(future: Future[T]) -> T:
    """Wait for another thread. Giving up on it does not cancel its future."""
    waiter = asyncio.wrap_future(future)
    waiter.add_done_callback(lambda done: done.cancelled() or done.exception())
    return await asyncio.shield(waiter)


def _named(error: BaseException, scenario: str, root: Path, *, grading: bool) -> TribranchError:
    """The error of the boundary at which a scenario failed."""
    if isinstance(error, UsageError):
        return TaskError(str(error))
    if isinstance(error, TribranchError):
        return error
    if isinstance(error, asyncio.CancelledError):
        return Stopped("The episode was closed.")
    if isinstance(error, StopAsyncIteration):
        missing = "second yield, which gives the grade" if grading else "first yield, which gives the prompt"
        return TaskError(f"Scenario {scenario!r} ended before its {missing}.")
    named = (GraderError if grading else TaskError)(f"Scenario {scenario!r} raised {origin(error, root)}")
    named.__cause__ = error
    return named
