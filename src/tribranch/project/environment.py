"""`env`: a project's tools, scenarios and settings."""

import inspect
import re
import sys
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import AbstractContextManager, asynccontextmanager, contextmanager, redirect_stdout
from contextvars import ContextVar
from pathlib import Path
from typing import Any, Self, TypeVar, overload

import anyio

from tribranch.base import concurrency
from tribranch.base.text import some
from tribranch.episode.episode import CURRENT, Episode
from tribranch.episode.scenario import Scenario, ScenarioFunction, TaskSource
from tribranch.episode.toolbox import Toolbox, ToolOutput
from tribranch.errors import TaskError, TribranchError, UsageError, suggest
from tribranch.project.blocking import BlockingEnvironment
from tribranch.project.discovery import discover, is_project
from tribranch.project.generated import generate
from tribranch.project.modules import PACKAGES, Modules
from tribranch.project.taskset import ScenarioCall
from tribranch.settings import Settings
from tribranch.workspace.workspaces import Workspaces

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])
LOADING: ContextVar[tuple[Settings, Modules] | None] = ContextVar("loading", default=None)
"""For the Environment that the env.py now being imported will make."""


class Environment:
    """A project's tools, scenarios and settings. Its env.py makes one, and `tribranch.load` returns that."""

    def __init__(self, name: str, root: Path | None = None) -> None:
        """`root` is the project's folder, by default the current one."""
        words = re.sub(r"[^a-z0-9-]", "", re.sub(r"[ _]", "-", name.lower())).split("-")
        self.name = "-".join(filter(None, words)) or "environment"
        root = (root or Path.cwd()).resolve()
        self.settings, self.modules = LOADING.get() or (Settings.load(root), Modules(root))
        self.workspaces = Workspaces(self.settings)
        self.repositories = self.workspaces.repositories
        self.sandboxes = self.workspaces.sandboxes
        self.toolbox = Toolbox()
        self.scenarios: dict[str, Scenario] = {}
        self._hooks: dict[str, Callable[..., Any]] = {}
        self._users = 0
        self._pins = 0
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
        """Register a scenario. Two cannot have one name."""
        if self.scenarios.setdefault(scenario.name, scenario) is not scenario:
            raise TaskError(f"Two scenarios are named {scenario.name!r}.")

    def add_task(self, source: TaskSource) -> None:
        """Register a task file, or a dataset's instance, as a scenario."""
        self.add(generate(source, self.make_prompt))

    def make_prompt(self, description: str) -> str:
        """What the agent is told, by the `make_prompt` of env.py."""
        return str(getattr(self.modules.loaded.get("env"), "make_prompt", str)(description))

    def description_in(self, prompt: str) -> str:
        """A prompt without what `make_prompt` put round it."""
        before, _, after = self.make_prompt("\0").partition("\0")
        return prompt.removeprefix(before).removesuffix(after)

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
        if self._loaded or not is_project(self.settings.root):
            return
        self._loaded = True
        # Under `python env.py` or `import env`, a task's `from env import env` must find this one and make no second.
        for name in ("__main__", "env"):
            if getattr(sys.modules.get(name), "env", None) is self:
                mine = {n: m for n, m in sys.modules.copy().items() if n.partition(".")[0] in PACKAGES}
                self.modules.loaded |= mine | {"env": sys.modules[name]}
        for source in discover(self.modules):
            self.add_task(source)

    def reload_tasks(self) -> None:
        """Import tasks/ and grading/ anew. If that fails, the scenarios stay as they were."""
        before = self.scenarios, self.modules
        kept = {
            n: m for n, m in self.modules.loaded.items() if n.partition(".")[0] not in ("tasks", "grading")
        }
        self.modules = Modules(self.modules.root, kept)
        self.scenarios = {}
        try:
            for source in discover(self.modules):
                self.add_task(source)
        except TribranchError:
            self.scenarios, self.modules = before
            raise

    def find(self, name: str) -> Scenario:
        """A scenario, by its name with or without the environment's in front. A dataset's may be just `task-1`."""
        bare = name.removeprefix(f"{self.name}:")
        if bare not in self.scenarios:
            ending_so = [known for known in self.scenarios if known.endswith(f".{bare}")]
            if len(ending_so) != 1:
                ids = some(list(self.scenarios), 10) or "none"
                hint = suggest(bare, self.scenarios) or f" The ids are: {ids}."
                raise UsageError(f"Unknown scenario id {name!r}.{hint}")
            bare = ending_so[0]
        return self.scenarios[bare]

    def __call__(self, scenario: str, /, **arguments: Any) -> ScenarioCall:
        """A scenario with its arguments, as an entry of a taskset."""
        return ScenarioCall(scenario=self.find(scenario).name, args=arguments)

    def tasks(self, ids: Sequence[str] | None = None, *, hints: bool | int = False) -> list[ScenarioCall]:
        """The scenarios with these ids, or all. `hints` is True for all their hints, or a number for the first few."""
        names = dict.fromkeys(self.find(name).name for name in ids or self.scenarios)
        return [self.hinted(ScenarioCall(scenario=name), hints) for name in names]

    def hinted(self, task: ScenarioCall, hints: bool | int) -> ScenarioCall:
        """A scenario that has one switch for its hints shows them all."""
        most = None if isinstance(hints, bool) else hints
        asked = self.find(task.scenario).accepted(hints_enabled=bool(hints), hints_up_to=most)
        return task.model_copy(update={"args": task.args | asked})

    def resolve(self, task: ScenarioCall) -> ScenarioCall:
        """The same entry of a taskset, under the scenario's own name."""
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
        """Destroy that workspace, if there is one."""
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

    def blocking(self) -> AbstractContextManager[BlockingEnvironment]:
        """As `running`, for code that is not async. Leaving the block closes the episodes that are still open."""
        return BlockingEnvironment.of(self)

    @contextmanager
    def pinned(self) -> Iterator[None]:
        """Within this, a branch that moves or a runtime that is edited changes no task."""
        self._pins += 1
        if self._pins == 1:
            self.repositories.pin(object())
            self.workspaces.catalog.pinned = {}
        try:
            yield
        finally:
            self._pins -= 1
            if not self._pins:
                self.repositories.pin(None)
                self.workspaces.catalog.pinned = None

    async def each(
        self,
        work: Callable[[Self, ScenarioCall], Awaitable[T]],
        calls: Sequence[ScenarioCall] | None = None,
        at_once: int | None = None,
        finished: Callable[[T], object] = id,
    ) -> list[T]:
        """Do `work`, such as `validate` or `audit`, on these tasks or on all. `finished` hears of each result."""

        async def one(call: ScenarioCall) -> T:
            finished(result := await work(self, call))
            return result

        async with self.running():
            return await concurrency.each(
                self.tasks() if calls is None else calls, one, self.sandboxes.at_once(at_once)
            )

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
