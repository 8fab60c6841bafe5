"""Whether new episodes may join a run: its results must all come from the same tasks, agent and environment."""

import inspect
import sys
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from tribranch.agents.config import AgentConfig
from tribranch.base import cache
from tribranch.base.concurrency import each
from tribranch.base.package import PACKAGE
from tribranch.errors import TribranchError
from tribranch.project.environment import Environment
from tribranch.project.taskset import ScenarioCall
from tribranch.runs.records import Manifest, ShortResult, Work
from tribranch.runs.redaction import redacted
from tribranch.sandbox.pins import OWN, Pin
from tribranch.task.task import Trees

_AGENTS_LIMITS = (
    "network",
    "bash_timeout",
    "max_memory_mb",
    "max_processors",
    "max_disk_mb",
    "max_processes",
    "max_file_mb",
)
_SETTINGS = (
    *("workdir", "runtime", "setup", "build", "keep", "toolchains", "variables"),
    *("test_timeout", "max_submission_mb", *_AGENTS_LIMITS),
)
_AGENTS_CODE = "the agent's code in "


def describe(env: Environment) -> dict[str, str]:
    """All that shapes an episode beside its task and its agent, each part by a name that a user knows."""
    root = env.settings.root
    backend = env.workspaces.backend
    scenarios = {Path(inspect.getfile(scenario.function)) for scenario in env.scenarios.values()}
    helpers = [
        path
        for path in root.glob("tasks/**/*.py")
        if path not in scenarios and "sample-repo" not in path.parts
    ]
    code = [*root.glob("env.py"), *root.glob("tools/**/*.py"), *root.glob("grading/**/*.py"), *helpers]
    return describe_runtimes(env) | {
        "the sandbox": backend.name,
        "the sandbox's software": backend.identity[:12],
        **{f"the setting `{name}`": cache.key(getattr(env.settings, name))[:12] for name in _SETTINGS},
        **{
            path.relative_to(root).as_posix(): cache.key(env.modules.source(path))[:12]
            for path in sorted(code)
        },
    }


def describe_runtimes(env: Environment) -> dict[str, str]:
    return {
        f"runtimes/{path.name}": cache.key(path.read_bytes())[:12] for path in env.workspaces.catalog.files()
    }


def describe_agent(env: Environment, agent: AgentConfig, program: str | None) -> dict[str, str]:
    """The module of a user's own agent, and those beside it or in the project that it has imported."""
    found = {f"{_AGENTS_CODE}its program": program[:12]} if program else {}
    pending = [sys.modules.get(agent.name.partition(":")[0])] if ":" in agent.name else []
    folders = [env.settings.root, *(Path(m.__file__).parent for m in pending if m and m.__file__)]
    while pending:
        file = Path(getattr(module := pending.pop(), "__file__", None) or "/")
        is_own = any(
            file.is_relative_to(f) and "site-packages" not in file.relative_to(f).parts for f in folders
        )
        if (
            module
            and is_own
            and _AGENTS_CODE + module.__name__ not in found
            and not file.is_relative_to(PACKAGE)
        ):
            found[_AGENTS_CODE + module.__name__] = cache.key(file.read_bytes())[:12]
            pending += map(inspect.getmodule, vars(module).values()) if module.__name__ != "env" else ()
    return found


def beyond_regrading(parts: dict[str, str]) -> dict[str, str]:
    """What shaped the agent's work. Grading that work again does not bring it up to date."""
    limits = {f"the setting `{name}`" for name in _AGENTS_LIMITS}
    return {part: digest for part, digest in parts.items() if part in limits or part.startswith(_AGENTS_CODE)}


class _Graded(NamedTuple):
    """What an attempt was given, and what it was last graded on."""

    prompt: str
    baseline: str | None
    definition: str
    trees: Trees | None


class Earlier:
    """What the attempts that a run already holds were made on. Attempts that agree are kept as one."""

    def __init__(self) -> None:
        self.by_task: defaultdict[str, set[_Graded]] = defaultdict(set)

    def add(self, task: str, work: Work | None, result: ShortResult | None) -> None:
        if work:
            graded = result if result and result.definition else work
            baseline = work.trees.baseline if work.trees else None
            self.by_task[task].add(_Graded(cache.key(work.prompt), baseline, graded.definition, graded.trees))


def images_to_keep(env: Environment, stored: Manifest, earlier: Earlier) -> dict[str, Pin]:
    """A run that holds no work is bound to no image.

    On this machine, the project's own image is held to its software, which a new build of it may share.
    """
    images = dict(stored.images) if earlier.by_task else {}
    if not env.sandboxes.abilities.is_remote:
        images.pop(OWN, None)
    return images


async def differences(
    env: Environment, stored: Manifest, wanted: Manifest, earlier: Earlier, unfinished: set[str]
) -> list[str]:
    """Only the wanted tasks are looked at, since no attempt will join the others."""
    if not earlier.by_task:
        return []
    found = [
        f"the agent's {name} was {old!s:.100}, and is {new!s:.100}"
        for (name, old), (_, new) in zip(stored.agent, wanted.agent, strict=True)
        if old != new and not (name == "price" and old is None)
    ]
    found += [
        f"{part} changed" for part, old in stored.environment.items() if wanted.environment.get(part) != old
    ]

    async def of_task(name: str) -> list[str]:
        if wanted.tasks[name] != stored.tasks[name]:
            return [f"the arguments of task {name} changed"]
        changed = await _changed(
            env, stored.tasks[name], earlier.by_task[name], is_settled=name not in unfinished
        )
        return [f"{part} of task {name} changed" for part in changed]

    names = [name for name in earlier.by_task if name in wanted.tasks]
    return found + [line for lines in await each(names, of_task, env.sandboxes.at_once()) for line in lines]


async def _changed(
    env: Environment, task: ScenarioCall, attempts: set[_Graded], *, is_settled: bool
) -> list[str]:
    """A regrade mends the tests, golden and the graders. It cannot mend the prompt or the baseline."""
    scenario = env.find(task.scenario)
    is_new_scenario = {earlier.definition for earlier in attempts} != {scenario.digest}
    if is_settled and not is_new_scenario and scenario.source and scenario.source.is_pinned:
        return []
    prompts = {earlier.prompt for earlier in attempts}
    arguments = redacted(task.args, env.settings.reveal)

    async def started() -> tuple[Trees | None, str]:
        episode = env.episode(task.scenario, **arguments)
        episode.is_lazy = True
        async with episode:
            return episode.trees, cache.key(env.settings.redact(episode.prompt))

    try:
        trees, prompt = await started()
        # A scenario may draw a new prompt each time.
        is_new_prompt = prompts != {prompt} and (await started())[1] == prompt
    except TribranchError as error:
        return [f"the setup (it now fails: {error})"]
    changed = {
        f"the {ref} tree"
        for earlier in attempts
        if earlier.trees
        for ref, old in (*vars(earlier.trees).items(), ("baseline", earlier.baseline))
        if getattr(trees, ref, None) != old
    }
    return [
        *(["the scenario"] if is_new_scenario else []),
        *sorted(changed),
        *(["the prompt"] if is_new_prompt else []),
    ]
