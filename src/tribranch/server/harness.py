"""The one current episode of a connection whose protocol has no way to name one."""

from collections.abc import Mapping
from typing import Any

import anyio

from tribranch.episode.episode import Episode
from tribranch.episode.outcome import Outcome
from tribranch.episode.toolbox import ToolOutput
from tribranch.errors import UsageError
from tribranch.project.environment import Environment


class Harness:
    def __init__(self, env: Environment) -> None:
        self.env = env
        self.answer: str | None = None
        self._episode: Episode | None = None
        self._starting = anyio.Lock()

    async def start(self, scenario: str, arguments: Mapping[str, Any]) -> str:
        """A new setup ends the old episode."""
        async with self._starting:
            await self.close()
            await self.env.close_outside_episode()
            self._episode = self.env.episode(scenario, **arguments)
            self.answer = None
            try:
                return await self._episode.start()
            except BaseException:
                self._episode = None
                raise

    async def call_tool(self, name: str, arguments: Mapping[str, Any]) -> ToolOutput:
        """A call waits until any setup has finished."""
        if self._starting.locked():
            async with self._starting:
                pass
        return await (self._episode or await self.env.outside_episode()).call_tool(name, arguments)

    def running(self, scenario: str | None = None) -> Episode:
        if self._episode is None:
            raise UsageError("No episode is running. Start one first; each is graded once.")
        if scenario and self.env.find(scenario).name != self._episode.scenario.name:
            raise UsageError(f"The running scenario is {self._episode.scenario.name!r}, not {scenario!r}.")
        return self._episode

    async def grade(self, scenario: str | None = None) -> Outcome:
        episode = self.running(scenario)
        try:
            return await episode.grade(self.answer)
        finally:
            if self._episode is episode:
                await self.close()

    async def close(self) -> None:
        if episode := self._episode:
            self._episode = None
            await episode.close()
