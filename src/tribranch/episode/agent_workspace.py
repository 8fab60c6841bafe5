"""An episode's workspace, and the submission that is taken from it. One thread owns it, so calls on it queue."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import replace
from typing import TypeVar

from tribranch.base.command import CommandResult
from tribranch.errors import GraderError, SandboxError, TaskError, TribranchError
from tribranch.repo.tree import Changes
from tribranch.sandbox.base import Role, Sandbox
from tribranch.sandbox.process import Stopped, run
from tribranch.workspace import programs
from tribranch.workspace.submission import Submission
from tribranch.workspace.workspace import Workspace

T = TypeVar("T")


class AgentWorkspace:
    """The sandbox starts when it is first used. `make` gives a new workspace on the episode's task."""

    def __init__(self, make: Callable[[Role], AbstractContextManager[Workspace]]) -> None:
        self._make = make
        self._thread = ThreadPoolExecutor(1, "workspace")
        self.resources = ExitStack()
        """Released with the sandbox."""
        self.fault: TribranchError | None = None
        self.started: Workspace | None = None
        self.submission: Submission | None = None
        self._has_repository = False
        self._is_frozen = False
        """Whether the agent's turn is over and its work is taken. Nothing in the sandbox changes a grade after that."""
        self._has_agents_programs = False

    def queue(self, action: Callable[[], T]) -> Future[T]:
        def guarded() -> T:
            with self.noting_faults():
                if self.fault:
                    raise self.fault
                return action()

        try:
            return self._thread.submit(guarded)
        except RuntimeError:
            raise Stopped("The episode was closed.") from None

    def close(self) -> Future[None]:
        released = self._thread.submit(self.resources.close)
        self._thread.shutdown(wait=False)
        return released

    @contextmanager
    def noting_faults(self) -> Iterator[None]:
        """A fault is remembered, so that a scenario that catches it still cannot make a score of it."""
        try:
            yield
        except (TaskError, SandboxError, GraderError) as error:
            self.fault = self.fault or error
            raise
        except OSError as error:
            self.fault = self.fault or SandboxError(f"The machine failed the sandbox: {error}")
            raise self.fault from error

    # All that follows must go through `queue`.

    def begin_task(self) -> None:
        """Let go of what came before, so that the next use starts a sandbox on the task's baseline."""
        self.resources.close()
        self.started = None
        self._has_repository = True
        self._is_frozen = False
        self._has_agents_programs = False

    def open(self) -> Workspace:
        """The workspace, for something that may change it."""
        if not self._is_frozen:
            self.submission = None
        if self.started is None:
            self.started = self.resources.enter_context(self._make("agent"))
        elif self._has_agents_programs:
            self._has_agents_programs = False
            programs.restore(self.started.sandbox, self.started.began, self._pristine)
        elif not self._is_frozen:
            self.started.revive_services()
        return self.started

    def lay(self, changes: Changes) -> None:
        self.open().lay(changes)
        if self.submission:
            self.submission = replace(self.submission, changes=self.submission.changes | changes)

    def run(self, command: str, timeout: float) -> CommandResult:
        variables = ["/usr/bin/env", *programs.NO_GIT_PROGRAMS] if self._is_frozen else []
        argv = [*variables, "/usr/bin/timeout", "-k", "1", f"{timeout:f}", "/bin/bash", "-c", command]
        workspace = self.open()
        done = run(workspace.sandbox, argv, timeout=timeout + 5)
        workspace.check_had_room()
        return done

    def capture(self) -> Submission:
        if not self._has_repository:
            if self.started:
                self.started.sandbox.control(":")
                self.started.check_had_room()
            return Submission()
        if self.submission is None:
            self.submission = self.open().capture()
        return self.submission

    def freeze(self) -> Submission:
        """Without a repository there is no runtime to put back: all that the agent left is its answer."""
        submission = self.capture()
        if not self._is_frozen:
            self._is_frozen = True
            self._has_agents_programs = self._has_repository
        return submission

    @contextmanager
    def _pristine(self) -> Iterator[Sandbox]:
        with self._make("tests") as workspace:
            yield workspace.sandbox
