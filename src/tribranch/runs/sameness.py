"""Whether new episodes may join a run: its results must all come from the same tasks, agent and environment."""

import inspect
import sys
from collections import defaultdict
from pathlib import Path
from types import ModuleType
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
    "workdir",
    "runtime",
    "setup",
    "build",
    "keep",
    "toolchains",
    "variables",
    "test_timeout",
    "partial_credit",
    "max_submission_mb",
    *_AGENTS_LIMITS,
)
_UNLESS_STORED = {"the setting `partial_credit`": cache.key(False)[:12]}
_AGENTS_CODE = "the agent's code in "


def describe(env: Environment) -> dict[str, str]:
    """All that shapes an episode beside its task and its agent, each part by a name that a user knows."""
    backend = env.workspaces.backend
    parts = describe_runtimes(env)
    parts["the sandbox"] = backend.name
    parts["the sandbox's software"] = backend.identity[:12]
    for name in _SETTINGS:
        parts[f"the setting `{name}`"] = cache.key(getattr(env.settings, name))[:12]
    for path in _shared_code(env):
        parts[path.relative_to(env.settings.root).as_posix()] = cache.key(env.modules.source(path))[:12]
    return parts


def _shared_code(env: Environment) -> list[Path]:
    """The project's code, less the files of its scenarios, which have digests of their own."""
    root = env.settings.root
    scenarios = {Path(inspect.getfile(scenario.function)) for scenario in env.scenarios.values()}
    code = [*root.glob("env.py"), *root.glob("tools/**/*.py"), *root.glob("grading/**/*.py")]
    for path in root.glob("tasks/**/*.py"):
        if path not in scenarios and "sample-repo" not in path.parts:
            code.append(path)
    return sorted(code)


def describe_runtimes(env: Environment) -> dict[str, str]:
    return {
        f"runtimes/{path.name}": cache.key(path.read_bytes())[:12] for path in env.workspaces.catalog.files()
    }


def describe_agent(env: Environment, agent: AgentConfig, program: str | None) -> dict[str, str]:
    parts = {}
    if program:
        parts[f"{_AGENTS_CODE}its program"] = program[:12]
    if agent.is_function:
        with env.modules.active():
            files = _agents_files(agent.name.partition(":")[0], env.settings.root)
        for name, file in files.items():
            parts[_AGENTS_CODE + name] = cache.key(file.read_bytes())[:12]
    return parts


def _agents_files(name: str, root: Path) -> dict[str, Path]:
    """By module: that of a user's own agent, and those beside it or in the project that it has imported."""
    first = sys.modules.get(name)
    if not (first and first.__file__):
        return {}
    folders = [root, Path(first.__file__).parent]
    files = {}
    pending: list[ModuleType | None] = [first]
    while pending:
        module = pending.pop()
        if module is None or module.__name__ in files:
            continue
        file = getattr(module, "__file__", None)
        if file and _is_users_own(Path(file), folders):
            files[module.__name__] = Path(file)
            if module.__name__ != "env":
                pending += map(inspect.getmodule, vars(module).values())
    return files


def _is_users_own(file: Path, folders: list[Path]) -> bool:
    if file.is_relative_to(PACKAGE):
        return False
    above = filter(file.is_relative_to, folders)
    return any("site-packages" not in file.relative_to(folder).parts for folder in above)


def beyond_regrading(parts: dict[str, str]) -> dict[str, str]:
    """What shaped the agent's work. Grading that work again does not bring it up to date."""
    limits = {f"the setting `{name}`" for name in _AGENTS_LIMITS}
    code = {part for part in parts if part.startswith(_AGENTS_CODE)}
    return {part: digest for part, digest in parts.items() if part in limits | code}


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
    found = []
    for name, old in stored.agent:
        new = getattr(wanted.agent, name)
        is_first_price = name == "price" and old is None
        if old != new and not is_first_price:
            found.append(f"the agent's {name} was {old!s:.100}, and is {new!s:.100}")
    environment = _UNLESS_STORED | stored.environment
    found += [f"{part} changed" for part, old in environment.items() if wanted.environment.get(part) != old]

    async def of_task(name: str) -> list[str]:
        if wanted.tasks[name] != stored.tasks[name]:
            return [f"the arguments of task {name} changed"]
        changed = await _changed(
            env, stored.tasks[name], earlier.by_task[name], is_settled=name not in unfinished
        )
        return [f"{part} of task {name} changed" for part in changed]

    names = [name for name in earlier.by_task if name in wanted.tasks]
    for lines in await each(names, of_task, env.sandboxes.at_once()):
        found += lines
    return found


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
    changed = ["the scenario"] if is_new_scenario else []
    changed += [f"the {ref} tree" for ref in _moved_refs(attempts, trees)]
    if is_new_prompt:
        changed.append("the prompt")
    return changed


def _moved_refs(attempts: set[_Graded], trees: Trees | None) -> list[str]:
    moved = set()
    for earlier in attempts:
        if earlier.trees is None:
            continue
        for ref, old in (*vars(earlier.trees).items(), ("baseline", earlier.baseline)):
            if getattr(trees, ref, None) != old:
                moved.add(ref)
    return sorted(moved)
