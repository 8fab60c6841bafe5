"""How often each task was solved."""

from collections import defaultdict

from tribranch.project.environment import Environment
from tribranch.runs.store import Run


def attempts_in(run: Run, env: Environment) -> dict[str, list[bool]]:
    """By scenario, whether each graded attempt earned full reward. One at an older version of a task says nothing."""
    tasks = run.manifest.tasks
    found = defaultdict(list)
    for result in run.short_results():
        scenario = env.scenarios.get(tasks[result.task].scenario)
        if scenario and result.reward is not None and result.definition == scenario.digest:
            found[scenario.name].append(result.reward >= 1)
    return dict(found)


def rates_in(run: Run, env: Environment) -> dict[str, float]:
    return {name: sum(solved) / len(solved) for name, solved in attempts_in(run, env).items()}
