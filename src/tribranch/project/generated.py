"""Scenarios made from data. They do just what a hand-written one does: set up, prompt, run the tests."""

from __future__ import annotations

import sys
from collections.abc import AsyncGenerator, Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from tribranch.base.text import tail
from tribranch.episode.episode import current_episode
from tribranch.episode.scenario import Scenario
from tribranch.errors import TaskError
from tribranch.task.suite import Suite
from tribranch.workspace.workspaces import Trees, Workspaces

if TYPE_CHECKING:
    from tribranch.project.environment import Environment


@dataclass(frozen=True)
class TaskData:
    id: str
    prompt: str
    definition: str
    """All that the task was read from, to tell when it has changed."""
    resolve: Callable[[Workspaces], tuple[Trees, Suite]]
    hints: tuple[str, ...] = ()
    repo: str | None = None
    before: str = ""
    """A command for the agent's sandbox, before the agent starts."""
    draft: bool = False


def register(env: Environment, task: TaskData) -> None:
    make_prompt = getattr(sys.modules.get("env"), "make_prompt", str)

    async def scenario(
        hints_enabled: bool = False, validate_mode: Literal["baseline_fail", "golden_pass"] | None = None
    ) -> AsyncGenerator[Any, Any]:
        episode = current_episode()
        trees, suite = task.resolve(env.workspaces.of(task.repo))
        episode.setup_task(task.id, trees.baseline, trees.test, trees.golden, task.repo)
        if task.before and (done := episode.run(task.before, env.settings.test_timeout)).exit_code:
            raise TaskError(
                f"before_repo_set_cmd failed with exit code {done.exit_code}:\n{tail(done.stderr)}"
            )
        if validate_mode == "golden_pass":
            episode.apply()
        hints = (
            "\n\nHints:" + "".join(f"\n- {hint}" for hint in task.hints)
            if hints_enabled and task.hints
            else ""
        )
        yield make_prompt(task.prompt.strip() + hints)
        yield float(episode.run_tests(suite).passed != (validate_mode == "baseline_fail"))

    summary = task.prompt.strip().partition("\n")[0].lstrip("# ")[:200]
    env.add(Scenario(task.id, scenario, summary, definition=task.definition, draft=task.draft))
