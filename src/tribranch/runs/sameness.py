"""Whether new episodes may join a run: its results must all come from the same tasks, agent and environment."""

import inspect
from pathlib import Path

from tribranch.base import cache
from tribranch.base.concurrency import each
from tribranch.errors import TribranchError
from tribranch.project.environment import Environment
from tribranch.project.taskset import ScenarioCall
from tribranch.runs.records import EpisodeResult, Manifest, Work
from tribranch.runs.store import Run

_SETTINGS = (
    "workdir",
    "runtime",
    "setup",
    "build",
    "keep",
    "toolchains",
    "variables",
    "network",
    "bash_timeout",
    "test_timeout",
)


def describe(env: Environment) -> dict[str, str]:
    """All that shapes an episode beside its task and its agent, each part by a name that a user knows."""
    root, backend = env.settings.root, env.workspaces.backend
    scenarios = {Path(inspect.getfile(scenario.function)) for scenario in env.scenarios.values()}
    helpers = [
        path
        for path in root.glob("tasks/**/*.py")
        if path not in scenarios and "sample-repo" not in path.parts
    ]
    code = [*root.glob("env.py"), *root.glob("tools/**/*.py"), *root.glob("grading/**/*.py"), *helpers]
    runtimes = {
        f"runtimes/{path.name}": cache.key(path.read_bytes())[:12] for path in env.workspaces.catalog.files()
    }
    return runtimes | {
        "the sandbox": backend.name,
        "the sandbox's software": backend.identity[:12],
        **{f"the setting `{name}`": cache.key(getattr(env.settings, name))[:12] for name in _SETTINGS},
        **{
            path.relative_to(root).as_posix(): cache.key(env.modules.source(path))[:12]
            for path in sorted(code)
        },
    }


async def differences(env: Environment, run: Run, wanted: Manifest) -> list[str]:
    stored = run.manifest
    evidence: dict[str, tuple[Work, EpisodeResult | None]] = {}
    for name, _, folder in run.attempts():
        if name not in evidence and (work := folder.work()):
            evidence[name] = (work, folder.result())
    if not evidence:
        return []

    found = [
        f"the agent's {name} was {old}, and is {new}"
        for (name, old), (_, new) in zip(stored.agent, wanted.agent, strict=True)
        if old != new
    ]
    found += [
        f"{part} changed" for part, old in stored.environment.items() if wanted.environment.get(part) != old
    ]

    async def of_task(name: str) -> list[str]:
        if name in wanted.tasks and wanted.tasks[name] != stored.tasks[name]:
            return [f"the arguments of task {name} changed"]
        return [
            f"{part} of task {name} changed"
            for part in await _changed(env, stored.tasks[name], *evidence[name])
        ]

    return found + [
        line for lines in await each(list(evidence), of_task, env.sandboxes.at_once()) for line in lines
    ]


async def _changed(
    env: Environment, task: ScenarioCall, work: Work, result: EpisodeResult | None
) -> list[str]:
    """A regraded episode speaks for the task as it was mended."""
    graded = result if result and result.definition else work
    if task.scenario not in env.scenarios:
        return []
    if env.find(task.scenario).digest != graded.definition:
        return ["the scenario"]
    try:
        async with env.episode(task.scenario, **task.args) as now:
            pass
        if graded.trees and now.trees != graded.trees:
            return [
                f"the {ref} tree"
                for ref, old in vars(graded.trees).items()
                if getattr(now.trees, ref, "") != old
            ]
        if now.prompt == work.prompt or graded.definition != work.definition:
            return []
        async with env.episode(task.scenario, **task.args) as again:
            return ["the prompt"] if again.prompt == now.prompt else []
    except TribranchError as error:
        return [f"the setup (it now fails: {error})"]
