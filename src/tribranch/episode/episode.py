"""One attempt at a scenario: start it, let an agent call tools, grade it, close it.

Scenarios call blocking code, so each runs on a thread with a private event loop, and finds its
episode in a ContextVar. A second thread owns the workspace, which makes calls on it queue.
"""

import asyncio
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, aclosing, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, Self, TypeVar

import anyio

from tribranch.base.command import CommandResult
from tribranch.episode.outcome import Outcome
from tribranch.episode.scenario import Scenario, prompt_text
from tribranch.episode.toolbox import Toolbox, ToolOutput, refusal
from tribranch.errors import GraderError, SandboxError, TaskError, TribranchError, UsageError, origin
from tribranch.inference.search import runtime_for
from tribranch.repo import patches
from tribranch.repo.tree import Changes
from tribranch.sandbox.base import Quotas, Role, Sandbox
from tribranch.sandbox.process import Stopped, run
from tribranch.task.runtime import Runtime
from tribranch.task.suite import Suite
from tribranch.task.task import Trees
from tribranch.verify.verdict import Verdict
from tribranch.verify.verifier import Verifier
from tribranch.workspace import programs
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
        self.workspaces, self.scenario, self.settings = workspaces, scenario, workspaces.settings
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
        self._fault: TribranchError | None = None
        self.stopped = threading.Event()
        """Set once the episode is closed. Whatever waits on one of its sandboxes then raises."""
        self._calls: set[threading.Event] = set()
        self._turns = ThreadPoolExecutor(1, "workspace")
        self._resources = ExitStack()
        self._workspace: Workspace | None = None
        self._submission: Submission | None = None
        self._calibrating: threading.Timer | None = None
        self._frozen = False
        """Whether the agent's turn is over and its work is taken. Nothing in the sandbox changes a grade after that."""
        self._has_agents_programs = False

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
        return self.workspaces.backend.name if self._workspace else None

    @property
    def quotas(self) -> Quotas:
        """The limits of the agent's sandbox: which of them hold, and whether it has passed one."""
        return self._workspace.sandbox.quotas if self._workspace else Quotas()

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
        if self._fault:
            raise self._fault
        return refusal(_DISK_FULL) if self.quotas.is_disk_full else output

    async def finish(self) -> Submission:
        """End the agent's turn, and take what it left."""
        if self._phase == "working":
            self._phase = "grading"
        for cancel in list(self._calls):
            cancel.set()
        return await _result(self._queue(self._freeze))

    async def grade(self, answer: str | None = None) -> Outcome:
        """Run the rest of the scenario. An episode with no reward raises."""
        if not self._answer.done() or self._answer.cancelled():
            await self.finish()
        if not self._answer.done():
            self._answer.set_result(answer)
        return await _result(self._outcome)

    async def close(self) -> None:
        """Destroy the sandboxes, which also unblocks whatever waits on them."""
        started, self._phase = self._phase not in ("new", "closed"), "closed"
        if self.stopped.is_set():
            return
        self.stopped.set()
        self._answer.cancel()
        with anyio.move_on_after(_CLOSING_SECONDS, shield=True):
            released = self._turns.submit(self._resources.close)
            self._turns.shutdown(wait=False)
            await _result(released)
            if started:
                await _result(self._finished)

    async def _live(self) -> None:
        CURRENT.set(self)
        name, waiting = self.scenario.name, self._prompt
        try:
            if missing := [key for key in self.scenario.required_env_vars if not self.settings.secret(key)]:
                raise TaskError(f"Scenario {name!r} needs the environment variable {missing[0]}.")
            async with aclosing(self.scenario.function(**self.arguments)) as steps:
                self._prompt.set_result(prompt_text(await anext(steps)))
                waiting = self._outcome  # type: ignore[assignment]
                value = await steps.asend(await asyncio.wrap_future(self._answer))
                if self._fault:
                    raise self._fault
                self._outcome.set_result(Outcome.of(value, self._verdicts, self.trees))
        except BaseException as error:
            if not waiting.done():
                waiting.set_exception(
                    self._fault or _named(error, name, self.settings.root, grading=self._prompt.done())
                )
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
            self._resources.close()
            self._workspace, self.workspaces = None, self.workspaces.of(repo)
            self._frozen = self._has_agents_programs = False
            self.task_id, self.trees = task_id, self.workspaces.trees(baseline, test, golden)
            found = (
                runtime
                if isinstance(runtime, Runtime)
                else runtime_for(self.workspaces, self.trees, runtime, None, self.stopped)
            )
            self.workspaces = self.workspaces.of(repo, found)
            if not self.is_lazy:
                self._open()

        self._queue(begin).result()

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

        def lay() -> None:
            self._open().lay(laid)
            if self._submission:
                self._submission = replace(self._submission, changes=self._submission.changes | laid)

        self._queue(lay).result()

    def submit(self, saved: Submission) -> None:
        """Put an earlier episode's submission in the place of this one's."""
        self.apply(saved.changes)
        self._submission = saved

    def submission(self) -> Submission:
        """The changes to the baseline. Taking them ends the agent's processes."""
        return self._queue(self._capture).result()

    def patch(self) -> bytes:
        """The submission as a git diff against the baseline."""
        if self.trees is None:
            return b""
        return patches.diff(self.workspaces.mirror, self.trees.baseline, self.submission().changes)

    def verifier(self, suite: Suite) -> Verifier:
        """What grades submissions on this suite."""
        return Verifier(self.workspaces, self.task(), suite, self.stopped)

    def prepare_grading(self, suites: Sequence[Suite]) -> None:
        """Measure golden and the baseline while the agent works, so that its grade comes sooner."""
        if self.workspaces.sandboxes.abilities.in_server or self.is_lazy:
            return

        def calibrate() -> None:
            # A task that is broken says so when it is graded.
            with suppress(TribranchError, OSError):
                for suite in suites:
                    _ = self.verifier(suite).twins

        later = self._calibrating = threading.Timer(_CALIBRATING_AFTER, calibrate)

        def start() -> None:
            later.start()
            self._resources.callback(later.join)
            self._resources.callback(later.cancel)

        self._queue(start).result()

    def run_tests(self, suite: Suite) -> Verdict:
        """Grade the submission on hidden tests, in a new sandbox."""
        self.suites.append(suite)
        if self._calibrating:
            self._calibrating.cancel()
        with self._noting_faults():
            verdict = self.verifier(suite).grade(self.submission())
        self._verdicts.append(verdict)
        return verdict

    def run(self, command: str, timeout: float = 120) -> CommandResult:
        """Run a command in the agent's sandbox, apart from its shell. One that times out has exit code 124.

        Once the agent is done, the command sees the agent's files, and the programs that were there before it.
        """
        variables = ["/usr/bin/env", *programs.NO_GIT_PROGRAMS] if self._frozen else []
        argv = [*variables, "/usr/bin/timeout", "-k", "1", f"{timeout:f}", "/bin/bash", "-c", command]

        def in_workspace() -> CommandResult:
            workspace = self._open()
            done = run(workspace.sandbox, argv, timeout=timeout + 5)
            workspace.check_had_room()
            return done

        return self._queue(in_workspace).result()

    async def in_turn(self, action: Callable[[Workspace, threading.Event], T]) -> T:
        """Use the workspace after the calls before this one. The event is set if the caller gives up."""
        cancel = threading.Event()
        self._calls.add(cancel)
        try:
            return await asyncio.wrap_future(self._queue(lambda: action(self._open(), cancel)))
        finally:
            cancel.set()
            self._calls.discard(cancel)

    # On the workspace's thread.

    def _queue(self, action: Callable[[], T]) -> Future[T]:
        def guarded() -> T:
            with self._noting_faults():
                if self._fault:
                    raise self._fault
                return action()

        try:
            return self._turns.submit(guarded)
        except RuntimeError:
            raise Stopped("The episode was closed.") from None

    def _open(self) -> Workspace:
        """The workspace, for something that may change it."""
        if not self._frozen:
            self._submission = None
        if self._workspace is None:
            self._workspace = self._resources.enter_context(self._another("agent"))
        elif self._has_agents_programs:
            self._has_agents_programs = False
            programs.restore(self._workspace.sandbox, self._workspace.began, self._pristine)
        return self._workspace

    def _another(self, role: Role) -> AbstractContextManager[Workspace]:
        return self.workspaces.open(self.trees.baseline if self.trees else None, role, self.stopped)

    @contextmanager
    def _pristine(self) -> Iterator[Sandbox]:
        with self._another("tests") as workspace:
            yield workspace.sandbox

    def _freeze(self) -> Submission:
        """Without a repository there is no runtime to put back: all that the agent left is its answer."""
        submission = self._capture()
        if not self._frozen:
            self._frozen, self._has_agents_programs = True, self.trees is not None
        return submission

    def _capture(self) -> Submission:
        if self.trees is None:
            if self._workspace:
                self._workspace.sandbox.control(":")
                self._workspace.check_had_room()
            return Submission()
        if self._submission is None:
            self._submission = self._open().capture()
        return self._submission

    @contextmanager
    def _noting_faults(self) -> Iterator[None]:
        """A fault is remembered, so that a scenario that catches it still cannot make a score of it."""
        try:
            yield
        except (TaskError, SandboxError, GraderError) as error:
            self._fault = self._fault or error
            raise
        except OSError as error:
            self._fault = self._fault or SandboxError(f"The machine failed the sandbox: {error}")
            raise self._fault from error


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
