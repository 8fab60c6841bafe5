"""`env`: a project's tools, scenarios and settings."""

import inspect
import re
import sys
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, redirect_stdout
from pathlib import Path
from typing import Any, TypeVar, overload

import anyio

from tribranch.base.text import some
from tribranch.episode.episode import CURRENT, Episode
from tribranch.episode.scenario import Scenario, ScenarioFunction
from tribranch.episode.toolbox import Toolbox, ToolOutput
from tribranch.errors import TaskError, UsageError, suggest
from tribranch.project import loader
from tribranch.project.taskset import Task
from tribranch.settings import Settings
from tribranch.workspace.workspaces import Workspaces

F = TypeVar("F", bound=Callable[..., Any])


class Environment:
    def __init__(self, name: str, root: Path | None = None) -> None:
        """`root` is the project's folder, by default the current one."""
        words = re.sub(r"[^a-z0-9-]", "", re.sub(r"[ _]", "-", name.lower())).split("-")
        self.name = "-".join(filter(None, words)) or "environment"
        self.settings = loader.LOADING.get() or Settings.load(root or Path.cwd())
        self.workspaces = Workspaces(self.settings)
        self.toolbox = Toolbox()
        self.scenarios: dict[str, Scenario] = {}
        self._hooks: dict[str, Callable[..., Any]] = {}
        self._users = 0
        self._loaded = False
        self._outside: Episode | None = None

    @overload
    def tool(self, name: F) -> F: ...
    @overload
    def tool(self, name: str | None = None, **options: Any) -> Callable[[F], F]: ...
    def tool(self, name: Any = None, **options: Any) -> Any:
        """Offer a function to agents. It runs on the host. The options are those of FastMCP's tools."""

        def register(function: F) -> F:
            self.toolbox.add(function, name if isinstance(name, str) else function.__name__, options)
            return function

        return register(name) if callable(name) else register

    def scenario(
        self,
        name: str | None = None,
        description: str | None = None,
        required_env_vars: Sequence[str] | None = None,
        *,
        allowed_tools: Sequence[str] | None = None,
        exclude_tools: Sequence[str] | None = None,
    ) -> Callable[[F], F]:
        """Register an async generator that yields a prompt, receives the answer, and yields a grade."""
        if callable(name):
            raise TaskError('Write @env.scenario("name"), with parentheses.')

        def register(function: F) -> F:
            scenario = Scenario(
                name or function.__name__,
                function,
                description or inspect.getdoc(function) or "",
                tuple(required_env_vars or ()),
                tuple(allowed_tools or ("*",)),
                tuple(exclude_tools or ()),
            )
            self.add(scenario)
            return function

        return register

    def add(self, scenario: Scenario) -> None:
        if self.scenarios.setdefault(scenario.name, scenario) is not scenario:
            raise TaskError(f"Two scenarios are named {scenario.name!r}.")

    def initialize(self, function: Any = None) -> Any:
        """Run a function once, before the first episode."""
        return self._hook("initialize", function)

    def shutdown(self, function: Any = None) -> Any:
        """Run a function once, after the last episode."""
        return self._hook("shutdown", function)

    def _hook(self, event: str, function: Any) -> Any:
        def register(function: F) -> F:
            self._hooks[event] = function
            return function

        return register(function) if function else register

    @property
    def _scenarios(self) -> dict[str, ScenarioFunction]:
        """What scripts written for the HUD template read."""
        return {name: scenario.function for name, scenario in self.scenarios.items()}

    def load_tasks(self) -> None:
        """Register every scenario in tasks/, once."""
        if not self._loaded:
            self._loaded = True
            loader.load_tasks(self)

    def find(self, name: str) -> Scenario:
        """A scenario, by its name with or without the environment's in front. A dataset's may be just `task-1`."""
        bare = name.removeprefix(f"{self.name}:")
        if (
            bare not in self.scenarios
            and len(ends := [n for n in self.scenarios if n.endswith(f".{bare}")]) == 1
        ):
            bare = ends[0]
        if bare not in self.scenarios:
            hint = (
                suggest(bare, self.scenarios) or f" The ids are: {some(list(self.scenarios), 10) or 'none'}."
            )
            raise UsageError(f"Unknown scenario id {name!r}.{hint}")
        return self.scenarios[bare]

    def __call__(self, scenario: str, /, **arguments: Any) -> Task:
        """A scenario with its arguments, as an entry of a taskset."""
        return Task(scenario=self.find(scenario).name, args=arguments)

    def tasks(self, ids: Sequence[str] | None = None, *, hints: bool = False) -> list[Task]:
        """The scenarios with these ids, or all of them."""
        scenarios = {scenario.name: scenario for scenario in map(self.find, ids or self.scenarios)}
        return [
            Task(scenario=name, args=found.accepted(hints_enabled=hints)) for name, found in scenarios.items()
        ]

    def resolve(self, task: Task) -> Task:
        return self(task.scenario, **task.args)

    def episode(self, scenario: str, /, **arguments: Any) -> Episode:
        """A new episode. `async with` starts it and closes it."""
        return Episode(self.workspaces, self.toolbox, self.find(scenario), arguments)

    async def outside_episode(self) -> Episode:
        """Where tools work while no scenario runs: an empty workspace."""
        if self._outside is None:
            self._outside = Episode(self.workspaces, self.toolbox, Scenario("none", _no_task, ""), {})
            await self._outside.start()
        return self._outside

    async def close_outside_episode(self) -> None:
        if outside := self._outside:
            self._outside = None
            await outside.close()

    async def call_tool(self, name: str, /, **arguments: Any) -> ToolOutput:
        """Call a tool in the calling scenario's workspace."""
        if CURRENT.get(None):
            return await self.toolbox.call(name, arguments)
        return await (await self.outside_episode()).call_tool(name, arguments)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Run the `initialize` hook on the way in, and `shutdown` on the way out."""
        self._users += 1
        try:
            if self._users == 1:
                await self._fire("initialize")
            yield
        finally:
            self._users -= 1
            if not self._users:
                with anyio.CancelScope(shield=True):
                    await self.close_outside_episode()
                    await self._fire("shutdown")

    async def _fire(self, event: str) -> None:
        if hook := self._hooks.get(event):
            try:
                with redirect_stdout(sys.stderr):
                    result = hook(*[None] * len(inspect.signature(hook).parameters))
                    if inspect.isawaitable(result):
                        await result
            except Exception as error:
                raise TaskError(f"@env.{event} raised {type(error).__name__}: {error}") from error

    def run(self, transport: str = "stdio", **options: Any) -> None:
        """Serve the environment over MCP. The options are those of `tribranch serve`."""
        from tribranch.server import serve

        serve(self, transport, **options)


async def _no_task() -> AsyncGenerator[Any, Any]:
    yield "There is no task."
