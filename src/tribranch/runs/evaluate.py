"""Filling a run with episodes, and grading a run again."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Protocol

from tribranch.agents import Agent
from tribranch.agents.attempt import AgentConfig
from tribranch.base.concurrency import each, in_thread
from tribranch.errors import UsageError
from tribranch.project.environment import Environment
from tribranch.project.learning import tasks_of
from tribranch.project.taskset import ScenarioCall
from tribranch.runs import sameness
from tribranch.runs.play import Job, play
from tribranch.runs.records import EpisodeResult, Manifest, Summary
from tribranch.runs.redaction import Redact, redacted
from tribranch.runs.stats import summarise
from tribranch.runs.store import AttemptFolder, Run, write_record

Player = Callable[[Job, AttemptFolder], Awaitable[EpisodeResult]]


class Progress(Protocol):
    def expect(self, total: int) -> None: ...
    def finished(self, result: EpisodeResult) -> None: ...


@dataclass(frozen=True)
class Plan:
    tasks: dict[str, ScenarioCall]
    agent: AgentConfig
    group: int = 1
    max_parallel: int | None = None
    remote: Callable[..., Environment] | None = None
    """To play on the Ray cluster at RAY_ADDRESS: how a worker loads its copy, which is `tribranch.load`."""


async def evaluate(env: Environment, run: Run, plan: Plan, agent: Agent, progress: Progress) -> Summary:
    """Play every episode that has no reward yet."""
    for task in plan.tasks.values():
        env.find(task.scenario).bind(task.args)
    with run.writing(), env.pinned():
        async with env.running():
            environment = await in_thread(sameness.describe, env)
            wanted = Manifest(
                project=str(env.settings.root),
                environment_name=env.name,
                agent=plan.agent,
                environment=environment | sameness.describe_agent(env, plan.agent),
                tasks=_with_arguments(plan.tasks, env.settings.conceal),
                group=plan.group,
            )
            if (run.path / "run.json").exists():
                wanted = await _joined(env, run, wanted)
            write_record(run.path / "run.json", wanted)
            jobs = []
            for number in range(1, plan.group + 1):
                for name, task in plan.tasks.items():
                    result = run.attempt(name, number).result()
                    if result is None or result.error:
                        jobs.append(Job(name, task, number, plan.agent))
            if plan.remote:
                from tribranch.runs import remote

                tasks = await tasks_of(env, list(plan.tasks.values()))
                with remote.connect(env, tasks, plan.remote, uses_model=bool(plan.agent.model)) as cluster:
                    return await _play_all(
                        env, run, jobs, cluster.play, plan.max_parallel or cluster.capacity, progress
                    )
            limit = env.sandboxes.at_once(plan.max_parallel or (8 if plan.agent.model else None))
            return await _play_all(
                env, run, jobs, lambda job, folder: play(env, job, agent, folder), limit, progress
            )


async def regrade(env: Environment, run: Run, max_parallel: int | None, progress: Progress) -> Summary:
    """Grade each saved submission on the tasks as they now are."""
    with run.writing(), env.pinned():
        manifest = run.manifest
        tasks = _with_arguments(manifest.tasks, env.settings.reveal)
        jobs = [
            Job(name, tasks[name], n, manifest.agent) for name, n, folder in run.attempts() if folder.work()
        ]
        for job in jobs:
            env.find(job.task.scenario)
        async with env.running():
            environment = await in_thread(sameness.describe, env)
            limit = env.sandboxes.at_once(max_parallel)
            summary = await _play_all(
                env, run, jobs, lambda job, folder: play(env, job, None, folder), limit, progress
            )
        environment |= sameness.beyond_regrading(manifest.environment)
        write_record(run.path / "run.json", manifest.model_copy(update={"environment": environment}))
        return summary


def _with_arguments(tasks: dict[str, ScenarioCall], change: Redact) -> dict[str, ScenarioCall]:
    return {
        name: task.model_copy(update={"args": redacted(task.args, change)}) for name, task in tasks.items()
    }


async def _joined(env: Environment, run: Run, wanted: Manifest) -> Manifest:
    if differences := await sameness.differences(env, run, wanted):
        listed = "".join(f"\n  {line}" for line in differences[:20])
        raise UsageError(
            f"The results in {run.path} cannot be mixed with new ones:{listed}\n"
            f"Use another --output. If only the tests or the graders were mended, run: tribranch regrade {run.path}"
        )
    stored = run.manifest
    return wanted.model_copy(
        update={"tasks": stored.tasks | wanted.tasks, "group": max(stored.group, wanted.group)}
    )


async def _play_all(
    env: Environment, run: Run, jobs: list[Job], player: Player, limit: int, progress: Progress
) -> Summary:
    async def one(job: Job) -> None:
        progress.finished(await player(job, run.attempt(job.name, job.attempt)))

    progress.expect(len(jobs))
    try:
        await each(jobs, one, limit)
    finally:
        manifest = run.manifest
        if (with_inferred := sameness.describe_runtimes(env) | manifest.environment) != manifest.environment:
            write_record(run.path / "run.json", manifest.model_copy(update={"environment": with_inferred}))
        summary = summarise(manifest, run.results())
        write_record(run.path / "summary.json", summary)
    return summary
