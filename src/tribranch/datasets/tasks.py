"""A dataset as an environment: each instance becomes a task."""

import re
import shlex
import threading
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from tribranch.base import cache
from tribranch.base.package import TEMPLATE
from tribranch.base.text import read_text
from tribranch.datasets.images import embedded_root, prepare_local_image
from tribranch.datasets.layout import Dataset, Instance
from tribranch.episode.scenario import TaskSource
from tribranch.errors import TaskError, UsageError
from tribranch.formats.tables import parse_list
from tribranch.inference.search import runtime_for
from tribranch.project import loader
from tribranch.project.environment import Environment
from tribranch.repo import patches
from tribranch.repo.mirror import Mirror
from tribranch.repo.tree import LINK, REGULAR, Changes, File, ancestors
from tribranch.settings import Settings
from tribranch.task.suite import Suite
from tribranch.task.task import Task
from tribranch.workspace.workspaces import Workspaces

WORKDIR = "/app"
_SCRIPTS = ".tribranch-tests"
_CHECKOUT = re.compile(r"git checkout ([0-9a-f]{7,64}) -- (.+)")


def load_dataset(dataset: Dataset, instances: list[Instance], **overrides: Any) -> Environment:
    """The bundled environment, with the dataset's repository and tasks."""
    own = Settings.load(dataset.path, **overrides)
    repo = own.repo or str(dataset.repository)
    folder = re.sub(r"[^\w.+ -]|^\W", "_", Path(repo).name)
    implied = {"repo": repo, "folder": folder, "workspace": WORKDIR, "setup": own.setup or _setup(dataset)}
    env = loader.import_env(TEMPLATE, Settings.load(dataset.path, **overrides | implied))
    env.sandboxes.find_root = lambda: own.image or embedded_root(dataset, env.settings)
    if not own.image:
        env.sandboxes.find_image = partial(prepare_local_image, dataset, env.settings)
    on_base = None if own.image else own.setup or _with_pip(dataset)
    for instance in instances:
        facts = (instance.row, instance.tests, instance.scripts, instance.fail_to_pass, instance.pass_to_pass)
        env.add_task(
            InstanceSource(instance.id, instance.problem, cache.key(facts), False, instance, on_base)
        )
    return env


def _requirements(dataset: Dataset) -> list[str]:
    path = dataset.path / "requirements.txt"
    text = read_text(path) if path.exists() else ""
    lines = (line.partition(" #")[0].strip() for line in text.splitlines())
    return [line for line in filter(None, lines) if not line.startswith("#")]


def _setup(dataset: Dataset) -> str | None:
    """The embedded sandbox has pytest. Anything more in requirements.txt is installed on first use."""
    wanted = _requirements(dataset)
    if all(re.match(r"pytest(-timeout)?\s*($|[<>=~!])", line, re.I) for line in wanted):
        return None
    return f"uv venv -q && printf '%s\\n' pytest {shlex.join(wanted)} | uv pip install -q -r -"


def _with_pip(dataset: Dataset) -> str:
    """Installs requirements.txt on a base image, which has no uv, and may or may not have pytest."""
    install = (
        f"printf '%s\\n' pytest {shlex.join(_requirements(dataset))} | "
        "PIP_BREAK_SYSTEM_PACKAGES=1 python3 -m pip install -q --user -r /dev/stdin"
    )
    return install if _setup(dataset) else f"python3 -c 'import pytest' || {install}"


@dataclass(frozen=True)
class InstanceSource(TaskSource):
    instance: Instance
    setup_on_base: str | None
    """The command that installs the requirements when tests run on the Dockerfile's base image, with no build."""

    def resolve(self, workspaces: Workspaces, stop: threading.Event | None = None) -> Task:
        instance = self.instance
        mirror = workspaces.mirror
        name = workspaces.settings.folder
        mirror.refresh()
        try:
            base = mirror.resolve(instance.base_commit)
        except TaskError:
            raise TaskError(
                f"base_commit {instance.base_commit} in tasks.csv is not in {mirror.name}. Fetch or correct it."
            ) from None
        fix = _changes(mirror, base, instance, "patch")
        paths = {*mirror.tree(base), *fix}
        for path in list(paths):
            paths.update(ancestors(path))
        hidden, suite = _tests(mirror, base, instance, name, paths)
        # Anvil puts the repository at /app, and its guide says /app/<repo>. A link makes both true.
        baseline = patches.keep(mirror, base, {} if name in paths else {name: File(LINK, b".")})
        trees = workspaces.trees(
            baseline, patches.keep(mirror, baseline, hidden), patches.keep(mirror, baseline, fix)
        )
        runtime = runtime_for(workspaces, trees, None, [suite], stop)
        abilities = workspaces.backend.abilities
        if self.setup_on_base and abilities.preinstalled and not (abilities.uses_image or runtime.image):
            runtime = runtime.model_copy(update={"name": "requirements", "setup": self.setup_on_base})
        before = "\n".join(line for line in _commands(instance) if not line.startswith("git "))
        return Task(
            id=self.id, prompt=self.prompt, trees=trees, suites=(suite,), runtime=runtime, before=before
        )


def _changes(mirror: Mirror, base: str, instance: Instance, column: str) -> Changes:
    try:
        return patches.parse(
            mirror, base, patches.as_written(instance.row.get(column, "").encode()), lenient=True
        )
    except UsageError as error:
        raise TaskError(
            f"{column} in tasks.csv: {error}\nMake it again from the base commit, with git diff."
        ) from None


def _tests(
    mirror: Mirror, base: str, instance: Instance, name: str, paths: set[str]
) -> tuple[Changes, Suite]:
    lists: dict[str, Any] = {"fail_to_pass": instance.fail_to_pass, "pass_to_pass": instance.pass_to_pass}
    last = "".join(_commands(instance)[-1:])
    first = f"{last}\n" if last and not last.startswith("git ") else ""
    hidden: Changes = {}
    if checkout := _CHECKOUT.fullmatch(last):
        tree = mirror.tree(mirror.resolve(checkout[1]))
        wanted = set(shlex.split(checkout[2]))
        hidden |= mirror.read(
            {path: entry for path, entry in tree.items() if wanted & {path, *ancestors(path)}}
        )
    elif instance.tests is None:
        hidden |= _changes(mirror, base, instance, "test_patch")

    if instance.tests is not None:
        tests = _without_alias(instance.tests, name, paths) if name in paths else instance.tests
        command = f"{first}python3 -m pytest {{test_files}}"
        suite = Suite(test_files=(instance.test_path,), test_command=command, runner="pytest", **lists)
        return hidden | {instance.test_path: File(REGULAR, tests)}, suite

    hidden |= {
        f"{_SCRIPTS}/{file}": File(REGULAR, data.replace(b"\r\n", b"\n"))
        for file, data in instance.scripts.items()
    }
    selected = parse_list(
        instance.row.get("selected_test_files_to_run"), "selected_test_files_to_run in tasks.csv"
    )
    command = (
        f"{first}cp {_SCRIPTS}/* /tmp\n"
        f"bash /tmp/run_script.sh {shlex.quote(','.join(selected))} >/tmp/stdout 2>/tmp/stderr\n"
        "cat /tmp/stdout /tmp/stderr; python3 -I /tmp/parser.py /tmp/stdout /tmp/stderr {results_path}"
    )
    return hidden, Suite(
        test_files=tuple(path for path in selected if path in paths), test_command=command, **lists
    )


def _commands(instance: Instance) -> list[str]:
    return [line.strip() for line in instance.row.get("before_repo_set_cmd", "").splitlines() if line.strip()]


def _without_alias(tests: bytes, name: str, paths: set[str]) -> bytes:
    """Where the repository has a folder of its own name, there is no room for the link.

    So each /app/<repo>/x in the tests that exists only as /app/x is rewritten to that.
    """

    def meant(match: re.Match[bytes]) -> bytes:
        rest = match[1].decode().rstrip("/")
        return match[0] if f"{name}/{rest}" in paths or rest not in paths else b"/app/" + match[1]

    return re.sub(rb"/app/%s/([\w./-]+)" % re.escape(name.encode()), meant, tests)
