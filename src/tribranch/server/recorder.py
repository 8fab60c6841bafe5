"""Keeping the episodes that are played over HTTP as a run, for `view`, `compare`, `regrade` and the exports."""

from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from tribranch.agents.config import AgentConfig
from tribranch.base import cache
from tribranch.episode.episode import Episode
from tribranch.project.environment import Environment
from tribranch.project.taskset import ScenarioCall
from tribranch.runs.evaluate import Evaluation, join, on_its_images, sum_up, with_arguments
from tribranch.runs.recording import Recording
from tribranch.runs.stats import Tally
from tribranch.runs.store import Run

CLIENT = AgentConfig(name="http", max_steps=10**9, max_seconds=10**9)
"""The limits are the client's to hold."""


class Recorder:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._manifest = run.manifest
        self._attempts = Counter(
            {name: number for name, number, folder in run.attempts() if folder.path.exists()}
        )

    def record(self, episode: Episode, call: ScenarioCall) -> Recording:
        """The episode becomes the next attempt at its task. Each set of arguments is a task of its own."""
        name = f"{call.scenario}-{cache.key(sorted(call.args.items()))[:8]}" if call.args else call.scenario
        self._attempts[name] += 1
        manifest = self._manifest
        number = self._attempts[name]
        if name not in manifest.tasks or number > manifest.group:
            tasks = manifest.tasks | with_arguments({name: call}, episode.settings.conceal)
            self._manifest = manifest.model_copy(
                update={"tasks": tasks, "group": max(number, manifest.group)}
            )
            self._run.amend(tasks=tasks, group=self._manifest.group)
        return Recording(episode, self._run.attempt(name, number), name, number)


@asynccontextmanager
async def recorder(env: Environment, run: Run) -> AsyncIterator[Recorder]:
    """An earlier run is extended, under the same rules as with `eval`."""
    with run.writing(), env.pinned():
        stored = run.manifest.tasks if (run.path / "run.json").exists() else {}
        await join(env, run, Evaluation(with_arguments(stored, env.settings.reveal), CLIENT))
        try:
            with on_its_images(env, run):
                yield Recorder(run)
        finally:
            sum_up(env, run, Tally(run.short_results()))
