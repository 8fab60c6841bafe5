"""A task as plain facts, for export: its prompt, trees and tests, and what of its scenario is left behind."""

import inspect
import sys
from dataclasses import dataclass

from tribranch.errors import TaskError
from tribranch.project.environment import Environment
from tribranch.project.taskset import Task
from tribranch.verify.verifier import Verifier


@dataclass(frozen=True)
class PortableTask:
    id: str
    prompt: str
    description: str
    """The prompt without what `make_prompt` puts round it."""
    verifiers: list[Verifier]
    losses: list[str]


async def portable(env: Environment, task: Task) -> PortableTask:
    """Only running a scenario tells what it does, so this plays it with no change."""
    async with env.episode(task.scenario, **task.args) as episode:
        prepared = await episode.finish()
        outcome = await episode.grade()
    if not episode.suites:
        raise TaskError("it runs no hidden tests, and its own graders cannot be carried")
    verifiers = [Verifier(episode.workspaces, episode.task(), suite) for suite in episode.suites]
    function = inspect.unwrap(episode.scenario.function)
    named = {name: function.__globals__.get(name) for name in function.__code__.co_names}
    graders = [
        name
        for name, value in named.items()
        if hasattr(value, "compute_score") and name not in ("AgentPatchGrader", "Grader")
    ]
    tools = [name for name in env.toolbox.names if name not in ("bash", "editor")]
    losses = [f"the custom grader {name}" for name in graders] + [f"the custom tool {name}" for name in tools]
    if len(outcome.subscores) > 1 or len(verifiers) > 1 or outcome.reward:
        losses.append("its weights and partial credit")
    if prepared.changes:
        losses.append("what its scenario writes into the workspace before the prompt")
    before, _, after = getattr(sys.modules.get("env"), "make_prompt", str)("\0").partition("\0")
    return PortableTask(
        task.scenario,
        episode.prompt,
        episode.prompt.removeprefix(before).removesuffix(after),
        verifiers,
        losses,
    )
