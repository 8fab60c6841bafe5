"""Filling a run with episodes, and grading a run again."""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass, replace
from typing import Protocol

from tribranch.agents import Agent
from tribranch.agents.config import AgentConfig
from tribranch.base.concurrency import each, in_thread
from tribranch.errors import UsageError
from tribranch.project.environment import Environment
from tribranch.project.learning import tasks_of
from tribranch.project.taskset import ScenarioCall
from tribranch.runs import sameness
from tribranch.runs.play import EpisodeJob, play
from tribranch.runs.records import EpisodeResult, Manifest, Summary
from tribranch.runs.redaction import Redact, redacted
from tribranch.runs.stats import Tally
from tribranch.runs.store import AttemptFolder, Regraded, Run, write_record
from tribranch.sandbox.pins import Pins

Player = Callable[[EpisodeJob, AttemptFolder], Awaitable[EpisodeResult]]
_STEPS_OF_EARLY_RUNS = 20


class Progress(Protocol):
    def expect(self, total: int) -> None: ...
    def finished(self, result: EpisodeResult) -> None: ...


@dataclass(frozen=True)
class Evaluation:
    tasks: dict[str, ScenarioCall]
    agent: AgentConfig
    group: int = 1
    max_parallel: int | None = None
    remote: Callable[..., Environment] | None = None
    """To play on the Ray cluster at RAY_ADDRESS: how a worker loads its copy, which is `tribranch.load`."""


async def evaluate(
    env: Environment, run: Run, evaluation: Evaluation, agent: Agent, progress: Progress
) -> Summary:
    """Play every episode that has no reward yet."""
    for task in evaluation.tasks.values():
        env.find(task.scenario).bind(task.args)
    with run.writing(), env.pinned():
        async with env.running():
            jobs, tally = await join(env, run, evaluation, getattr(agent, "digest", None))
            with on_its_images(env, run) as pins:
                async with _player(env, evaluation, agent, jobs, pins) as (player, limit):
                    return await _play_all(env, run, jobs, tally, player, limit, progress)


@asynccontextmanager
async def _player(
    env: Environment, evaluation: Evaluation, agent: Agent, jobs: list[EpisodeJob], pins: Pins
) -> AsyncIterator[tuple[Player, int]]:
    """What plays an episode, here or on a cluster, and how many to play at once."""
    if evaluation.remote and jobs:
        from tribranch.runs import remote

        tasks = await tasks_of(env, list({job.name: job.task for job in jobs}.values()))
        with remote.connect(
            env, tasks, pins, evaluation.remote, uses_model=bool(evaluation.agent.model)
        ) as cluster:
            yield cluster.play, evaluation.max_parallel or cluster.capacity
    else:
        limit = env.sandboxes.at_once(evaluation.max_parallel or (8 if evaluation.agent.model else None))
        yield (lambda job, folder: play(env, job, agent, folder)), limit


@contextmanager
def on_its_images(env: Environment, run: Run) -> Iterator[Pins]:
    """Within this, episodes run on the images that the run began with, wherever their tags have moved."""
    pins = Pins(run.manifest.images, lambda images: run.amend(images=images))
    with env.sandboxes.pinned(pins):
        yield pins


async def join(
    env: Environment, run: Run, evaluation: Evaluation, program: str | None = None
) -> tuple[list[EpisodeJob], Tally]:
    """Add the evaluation to the run, if their episodes may be pooled. Returns what is left to play, and the rest.

    `program` is a digest of the agent, if that is a program.
    """
    stored = run.manifest if (run.path / "run.json").exists() else None
    if stored:
        evaluation = _with_early_step_limit(evaluation, stored)
    environment = await in_thread(sameness.describe, env)
    environment |= sameness.describe_agent(env, evaluation.agent, program)
    wanted = Manifest(
        project=str(env.settings.root),
        environment_name=env.name,
        agent=evaluation.agent,
        environment=environment,
        tasks=with_arguments(evaluation.tasks, env.settings.conceal),
        group=evaluation.group,
    )
    tally = Tally()
    earlier = sameness.Earlier()
    finished = set()
    for name, number, folder in run.attempts() if stored else ():
        result = folder.short_result()
        earlier.add(name, folder.work(), result)
        is_wanted = name in evaluation.tasks and number <= evaluation.group
        if result and not (result.error and is_wanted):
            tally.add(result)
            finished.add((name, number))
    jobs = [job for job in _jobs(evaluation) if (job.name, job.attempt) not in finished]
    if stored:
        unfinished = {job.name for job in jobs}
        if differences := await sameness.differences(env, stored, wanted, earlier, unfinished):
            raise _cannot_mix(run, differences)
        images = sameness.images_to_keep(env, stored, earlier)
        group = max(stored.group, wanted.group)
        wanted = wanted.model_copy(
            update={"tasks": stored.tasks | wanted.tasks, "group": group, "images": images}
        )
    write_record(run.path / "run.json", wanted)
    return jobs, tally


def _with_early_step_limit(evaluation: Evaluation, stored: Manifest) -> Evaluation:
    """A run that began when the default was lower goes on with that default."""
    agent = evaluation.agent
    if stored.agent.max_steps != _STEPS_OF_EARLY_RUNS or "max_steps" in agent.model_fields_set:
        return evaluation
    return replace(evaluation, agent=agent.model_copy(update={"max_steps": _STEPS_OF_EARLY_RUNS}))


def _jobs(evaluation: Evaluation) -> Iterator[EpisodeJob]:
    """Every task gets its first attempt before any gets its second."""
    for number in range(1, evaluation.group + 1):
        for name, task in evaluation.tasks.items():
            yield EpisodeJob(name, task, number, evaluation.agent)


def _cannot_mix(run: Run, differences: list[str]) -> UsageError:
    listed = "".join(f"\n  {line}" for line in differences[:20])
    return UsageError(
        f"The results in {run.path} cannot be mixed with new ones:{listed}\n"
        f"Use another --output. If only the tests or the graders were mended, run: tribranch regrade {run.path}"
    )


async def regrade(env: Environment, run: Run, max_parallel: int | None, progress: Progress) -> Summary:
    """Grade each saved submission on the tasks as they now are. If it is stopped, the old results stand."""
    with run.writing(), env.pinned():
        manifest = run.manifest
        jobs = []
        tasks = with_arguments(manifest.tasks, env.settings.reveal)
        for name, number, folder in run.attempts():
            if folder.work():
                env.find(tasks[name].scenario).bind(tasks[name].args)
                jobs.append((EpisodeJob(name, tasks[name], number, manifest.agent), Regraded(folder.path)))

        async def one(pair: tuple[EpisodeJob, Regraded]) -> None:
            progress.finished(await play(env, pair[0], None, pair[1]))

        progress.expect(len(jobs))
        async with env.running():
            environment = await in_thread(sameness.describe, env)
            with env.sandboxes.pinned(pins := Pins({})):
                await each(jobs, one, env.sandboxes.at_once(max_parallel))
        environment |= sameness.beyond_regrading(manifest.environment)
        # In this order, a kill may leave some attempts with no result, but never old results among new ones.
        for _, regraded in jobs:
            regraded.retire_old()
        run.amend(environment=environment, images=pins.images)
        for _, regraded in jobs:
            regraded.adopt_new()
        return sum_up(env, run, Tally(run.short_results()))


def with_arguments(tasks: dict[str, ScenarioCall], change: Redact) -> dict[str, ScenarioCall]:
    return {
        name: task.model_copy(update={"args": redacted(task.args, change)}) for name, task in tasks.items()
    }


def sum_up(env: Environment, run: Run, tally: Tally) -> Summary:
    """Write summary.json, and note the runtimes that were inferred on the way."""
    manifest = run.manifest
    if (with_inferred := sameness.describe_runtimes(env) | manifest.environment) != manifest.environment:
        run.amend(environment=with_inferred)
    write_record(run.path / "summary.json", summary := tally.summary(manifest))
    return summary


async def _play_all(
    env: Environment,
    run: Run,
    jobs: list[EpisodeJob],
    tally: Tally,
    player: Player,
    limit: int,
    progress: Progress,
) -> Summary:
    async def one(job: EpisodeJob) -> None:
        progress.finished(await player(job, run.attempt(job.name, job.attempt)))

    progress.expect(len(jobs))
    try:
        await each(jobs, one, limit)
    finally:
        for job in jobs:
            if result := run.attempt(job.name, job.attempt).short_result():
                tally.add(result)
        summary = sum_up(env, run, tally)
    return summary
