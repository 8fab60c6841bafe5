"""Scenarios made from data. They do just what a hand-written one does: set up, prompt, run the tests."""

from collections.abc import AsyncGenerator, Callable
from typing import Any, Literal

from pydantic import NonNegativeInt

from tribranch.base.text import tail
from tribranch.episode.episode import current_episode
from tribranch.episode.scenario import Scenario, TaskSource
from tribranch.errors import TaskError
from tribranch.verify.other_packages import guarding
from tribranch.verify.suites import telling
from tribranch.verify.verdict import reward


def generate(source: TaskSource, make_prompt: Callable[[str], str]) -> Scenario:
    async def scenario(
        hints_enabled: bool = False,
        validate_mode: Literal["baseline_fail", "golden_pass"] | None = None,
        hints_up_to: NonNegativeInt | None = None,
    ) -> AsyncGenerator[Any, Any]:
        episode = current_episode()
        task = source.resolve(episode.workspaces, episode.stopped)
        episode.workspaces = episode.workspaces.for_task(task)
        episode.setup_task(task.id, **vars(task.trees), repo=task.repo, runtime=task.runtime)
        if task.before and (done := episode.run(task.before, episode.settings.test_timeout)).exit_code:
            raise TaskError(
                f"before_repo_set_cmd failed with exit code {done.exit_code}:\n{tail(done.stderr)}"
            )
        if validate_mode == "golden_pass":
            episode.apply()
        episode.prepare_grading(task.suites)
        yield make_prompt(task.statement(hints_enabled, hints_up_to))
        verdicts = [episode.run_tests(suite) for suite in task.suites]
        if len(task.suites) > 1:
            telling([episode.verifier(suite) for suite in task.suites])
        changed = episode.submission().changes.keys() if reward(verdicts) else ()
        for suite in guarding(episode.workspaces, task, changed, episode.stopped):
            verdicts.append(episode.run_tests(suite))
            if not verdicts[-1].passed:
                break
        yield 1 - reward(verdicts) if validate_mode == "baseline_fail" else reward(verdicts)

    summary = source.prompt.strip().partition("\n")[0].lstrip("# ")[:200]
    return Scenario(source.id, scenario, summary, source=source)
