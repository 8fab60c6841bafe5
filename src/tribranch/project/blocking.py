"""The episode API for code that is not async. An event loop on a thread of its own does the work."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any, Self

from anyio.from_thread import BlockingPortal, start_blocking_portal

from tribranch.episode.episode import Episode
from tribranch.episode.outcome import Outcome
from tribranch.episode.toolbox import ToolOutput

if TYPE_CHECKING:
    from tribranch.project.environment import Environment


class BlockingEpisode:
    """An episode that has started. Leaving its `with` block closes it. Any thread may use it."""

    def __init__(self, portal: BlockingPortal, episode: Episode) -> None:
        self._portal = portal
        self._episode = episode
        self.prompt: str = portal.call(episode.start)
        self.tools = episode.tools

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def call_tool(
        self, name: str, arguments: Mapping[str, Any] | None = None, /, **keywords: Any
    ) -> ToolOutput:
        """Call a tool as the agent. Raises only for a fault, such as a dead sandbox."""
        call = partial(self._episode.call_tool, name, arguments, **keywords)
        output: ToolOutput = self._portal.call(call)
        return output

    def grade(self, answer: str | None = None) -> Outcome:
        """End the agent's turn, and grade what it left. An episode with no reward raises."""
        return self._portal.call(self._episode.grade, answer)

    def patch(self) -> bytes:
        """The submission as a git diff against the baseline."""
        return self._episode.patch()

    def close(self) -> None:
        """Destroy the episode's sandboxes."""
        if not self._episode.stopped.is_set():
            self._portal.call(self._episode.close)


class BlockingEnvironment:
    """What `with env.blocking()` gives."""

    def __init__(self, portal: BlockingPortal, env: "Environment") -> None:
        self._portal = portal
        self.env = env
        self._started: set[Episode] = set()

    def episode(self, scenario: str, /, **arguments: Any) -> BlockingEpisode:
        """Start an episode, and return once it has its prompt."""
        episode = self.env.episode(scenario, **arguments)
        self._started -= {old for old in self._started.copy() if old.stopped.is_set()}
        self._started.add(episode)
        return BlockingEpisode(self._portal, episode)

    @classmethod
    @contextmanager
    def of(cls, env: "Environment") -> Iterator[Self]:
        """What `env.blocking()` calls."""
        with start_blocking_portal() as portal, portal.wrap_async_context_manager(env.running()):
            blocking = cls(portal, env)
            try:
                yield blocking
            finally:
                for episode in blocking._started.copy():
                    portal.call(episode.close)
