"""The live episodes of an HTTP server, each under a name that cannot be guessed."""

import asyncio
import secrets
import time
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager, closing, contextmanager
from dataclasses import dataclass, field
from typing import Any

from tribranch.agents.attempt import Attempt
from tribranch.base.logs import log
from tribranch.episode.episode import Episode
from tribranch.episode.outcome import Outcome
from tribranch.episode.toolbox import ToolOutput
from tribranch.errors import ModelError, TaskError, TribranchError, UsageError
from tribranch.project.environment import Environment
from tribranch.runs.recording import Recording
from tribranch.server.recorder import CLIENT, Recorder


class Full(Exception):
    """The limit of live episodes is reached."""


def new_id() -> str:
    return secrets.token_urlsafe(24)


@dataclass
class Live:
    episode: Episode
    id: str
    expires: bool = True
    last_used: float = field(default_factory=time.monotonic)
    users: int = 0
    recorded: tuple[Recording, Attempt] | None = None
    """Until its result is written."""

    @contextmanager
    def in_use(self) -> Iterator[Episode]:
        """An episode is not idle while a call or its grading is under way."""
        self.users += 1
        try:
            yield self.episode
        finally:
            self.users = self.users - 1
            self.last_used = time.monotonic()

    async def call_tool(self, name: str, arguments: Mapping[str, Any]) -> ToolOutput:
        with self.in_use() as episode:
            return await (self.recorded[1] if self.recorded else episode).call_tool(name, arguments)

    async def grade(self, answer: str | None) -> Outcome:
        """Asking again gives the same grade, so a client may repeat a request whose reply it lost."""
        with self.in_use() as episode:
            if not self.recorded:
                return await episode.grade(answer)
            (recording, attempt) = self.recorded
            self.recorded = None
            with closing(recording):
                try:
                    await recording.submit(attempt, attempt.conclude(answer))
                    outcome = await episode.grade(answer)
                except (TribranchError, OSError) as error:
                    await recording.conclude(error)
                    raise
                await recording.conclude(outcome)
            return outcome

    async def close(self) -> None:
        await self.episode.close()
        if self.recorded:
            (recording, _) = self.recorded
            self.recorded = None
            try:
                with closing(recording):
                    await recording.conclude(
                        ModelError("The episode was closed before its grade was asked for.")
                    )
            except OSError as error:
                log.error(f"An episode could not be recorded: {error}")


class Pool:
    def __init__(self, env: Environment) -> None:
        self.env = env
        self.live: dict[str, Live] = {}
        self.recorder: Recorder | None = None

    def check(self, scenario: str, arguments: Mapping[str, Any]) -> None:
        """Wrong arguments are the caller's mistake, and no fault of the task."""
        try:
            self.env.find(scenario).bind(arguments)
        except TaskError as error:
            raise UsageError(str(error)) from None

    async def start(self, scenario: str, arguments: Mapping[str, Any], name: str | None = None) -> Live:
        if len(self.live) >= (
            1 if self.env.sandboxes.abilities.in_server else self.env.settings.max_episodes
        ):
            raise Full
        live = Live(self.env.episode(scenario, **arguments), name or new_id())
        self.live[live.id] = live
        try:
            with live.in_use() as episode:
                await episode.start()
            if self.recorder:
                recording = self.recorder.record(live.episode, self.env(scenario, **arguments))
                attempt = recording.begin(CLIENT)
                attempt.spends_unseen()
                live.recorded = recording, attempt
        except BaseException:
            self.live.pop(live.id, None)
            await live.episode.close()
            raise
        return live

    async def close(self, live: Live) -> None:
        """An episode counts as live until its last process has gone."""
        await live.close()
        if self.live.get(live.id) is live:
            del self.live[live.id]

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        expiring = asyncio.create_task(self._expire())
        try:
            yield
        finally:
            expiring.cancel()
            await asyncio.gather(*map(self.close, list(self.live.values())))

    async def _expire(self) -> None:
        timeout = self.env.settings.idle_timeout
        while True:
            await asyncio.sleep(min(timeout / 4, 10))
            for live in list(self.live.values()):
                if live.expires and not live.users and time.monotonic() - live.last_used > timeout:
                    log.info("Closing an idle episode.", scenario=live.episode.scenario.name)
                    await self.close(live)
