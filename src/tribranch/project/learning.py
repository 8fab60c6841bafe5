"""The task behind a scenario. A generated scenario states it; one that is written in Python has to be played."""

import inspect
from contextlib import suppress

from tribranch.base.concurrency import each, in_thread
from tribranch.episode import Episode
from tribranch.episode.toolbox import FILE_TOOLS
from tribranch.errors import TaskError, TribranchError
from tribranch.project.environment import Environment
from tribranch.project.taskset import ScenarioCall
from tribranch.task.task import Task

_PREPARED = "what its scenario writes into the workspace before the prompt"


async def task_of(env: Environment, call: ScenarioCall) -> tuple[Task, list[str]]:
    """The task, with hints if the call asks for them, and what its scenario does that only we can carry."""
    losses = [f"the custom tool {name}" for name in env.toolbox.names if name not in FILE_TOOLS]
    if source := env.find(call.scenario).source:
        task = await in_thread(source.resolve, env.workspaces)
        prompt = task.statement(call.args.get("hints_enabled", False), call.args.get("hints_up_to"))
        if task.before:
            losses.append(_PREPARED)
        return task.model_copy(update={"prompt": prompt, "hints": ()}), losses
    async with env.episode(call.scenario, **call.args) as episode:
        prepared = await episode.finish()
        outcome = await episode.grade()
    if not episode.suites:
        raise TaskError("it runs no hidden tests, and its own graders cannot be carried")
    if len(outcome.subscores) > 1 or len(episode.suites) > 1 or outcome.reward:
        losses.append("its weights")
    return _as_played(env, episode), [
        *_custom_graders(episode),
        *losses,
        *([_PREPARED] if prepared.changes else []),
    ]


async def tasks_of(env: Environment, calls: list[ScenarioCall]) -> list[Task]:
    """The trees and runtime of each task, for shipping. A broken one is left out: it says why when it is played."""

    async def one(call: ScenarioCall) -> Task | None:
        scenario = env.find(call.scenario)
        with suppress(TribranchError):
            if scenario.source:
                return await in_thread(scenario.source.resolve, env.workspaces)
            async with env.episode(call.scenario, **call.args) as episode:
                return _as_played(env, episode)
        return None

    async with env.running():
        return [task for task in await each(calls, one, 2) if task]


def _as_played(env: Environment, episode: Episode) -> Task:
    return Task(
        id=episode.scenario.name,
        prompt=env.description_in(episode.prompt),
        repo=episode.workspaces.repo,
        trees=episode.task(),
        suites=tuple(episode.suites),
        runtime=episode.workspaces.runtime,
    )


def _custom_graders(episode: Episode) -> list[str]:
    """A bare number tells nothing of the graders behind it, so look at the names that the scenario uses."""
    function = inspect.unwrap(episode.scenario.function)
    names = set(function.__code__.co_names) - {"AgentPatchGrader", "Grader"}
    return [
        f"the custom grader {n}"
        for n in sorted(names)
        if hasattr(function.__globals__.get(n), "compute_score")
    ]
