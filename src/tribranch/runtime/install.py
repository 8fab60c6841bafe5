"""Installing a runtime, as two layers in the cache: what `setup` left, and what `build` made of one baseline.

Each is made in a sandbox and copied out, in the same way on every backend.
"""

import json
import os
import re
from collections.abc import Callable, Iterable
from contextlib import closing
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path

from tribranch.base import cache
from tribranch.base.command import CommandResult
from tribranch.base.logs import log
from tribranch.base.record import Record
from tribranch.base.text import tail
from tribranch.errors import SandboxError, TaskError
from tribranch.repo.tree import REGULAR, File, Tree, within
from tribranch.sandbox import transfer
from tribranch.sandbox.base import Backend, Layout, Sandbox
from tribranch.sandbox.files import Files
from tribranch.sandbox.process import run
from tribranch.settings import HOME
from tribranch.task.runtime import DEFAULT, Runtime

LOCK = f"{HOME}/runtime.lock"
_MANIFEST = re.compile(
    r"(^|/)(pyproject\.toml|setup\.(py|cfg)|[^/]*(requirements|constraints)[^/]*(/[^/]*)?\.txt|Pipfile|[^/]*\.lock"
    r"|package(-lock)?\.json|pnpm-lock\.yaml|go\.(mod|sum)|Cargo\.toml|pom\.xml|build\.gradle(\.kts)?|Gemfile)$"
)


class SetupFailed(TaskError):
    """A command that needs the network failed. `output` is all that it printed."""

    output = ""


class Layer(Record):
    """What a layer says of itself. Its paths are in the workspace."""

    files: tuple[str, ...] = ()
    dropped: tuple[str, ...] = ()
    """What `setup` wrote outside the kept paths."""
    failure: str | None = None
    """The output of a `build` that failed. A baseline need not build: the fix may be to mend that."""

    @classmethod
    def at(cls, folder: Path) -> "Layer":
        return cls(**json.loads((folder / "layer.json").read_text()))

    def save(self, folder: Path) -> None:
        """An image keeps times only to the second, and a layer that goes into one must still match its seal."""
        (folder / "layer.json").write_text(json.dumps(dict(self)))
        os.utime(folder / "layer.json", (0, 0))


def matching(paths: Iterable[str], globs: Iterable[str]) -> list[str]:
    """A glob with no slash matches a file's name in any folder."""
    return [p for p in paths if any(fnmatchcase(p if "/" in g else p.rpartition("/")[2], g) for g in globs)]


def setup_key(runtime: Runtime, repository: str | None, baseline: Tree) -> str | None:
    """The same for all tasks that can share what `setup` leaves. None if there is nothing to set up."""
    if not (runtime.setup or runtime.python):
        return None
    recipe = runtime.model_dump(exclude={"name", "build", "build_inputs"})
    if runtime.setup_inputs == ():
        return cache.key(recipe)
    named = {word.removeprefix("./") for word in re.findall(r"[\w./-]+", runtime.setup or "")}
    inputs = (
        matching(baseline, runtime.setup_inputs)
        if runtime.setup_inputs
        else filter(_MANIFEST.search, baseline)
    )
    return cache.key(
        recipe, repository, [(path, baseline[path]) for path in sorted({*inputs, *named & baseline.keys()})]
    )


def set_up(
    backend: Backend, layout: Layout, repository: str | None, baseline: Tree, tree: Callable[[], Path]
) -> Layout:
    """The layout with what `setup` left. It is run on this baseline's `tree` if none like it was seen before."""
    runtime = layout.runtime
    key = setup_key(runtime, repository, baseline)
    if key is None or (backend.abilities.preinstalled and runtime.name == DEFAULT):
        return layout

    def install(folder: Path) -> None:
        log.info("Installing the repository's dependencies, once.", runtime=runtime.name)
        with backend.open(
            replace(layout, role="setup", tree=tree() if runtime.setup_inputs != () else None)
        ) as box:
            _set_up(box, folder)

    name = cache.key(backend.identity, layout.python, layout.workdir, key)
    return replace(layout, layers=(*layout.layers, cache.entry("dependencies", name, install)))


def _set_up(sandbox: Sandbox, folder: Path) -> None:
    runtime, workdir = sandbox.layout.runtime, sandbox.layout.workdir
    before = transfer.listing(sandbox, runtime.keep)
    if runtime.lock is not None:
        with closing(Files(sandbox)) as files:
            files.write(LOCK, runtime.lock.encode())
    online(sandbox, runtime.setup or "uv pip install -q pytest")
    if runtime.manifests:
        transfer.lay(
            sandbox, {path: File(REGULAR, text.encode()) for path, text in runtime.manifests.items()}
        )
        online(sandbox, runtime.setup or ":")
    sandbox.end_processes()
    dropped, _ = transfer.changed(before, transfer.listing(sandbox, runtime.keep))
    in_home = run(
        sandbox, ["/usr/bin/find", HOME, "-mindepth", "1", "-maxdepth", "1", "-printf", "%P\\n"], timeout=60
    ).stdout.splitlines()
    transfer.download(
        sandbox, HOME, set(in_home) - {".cache", workdir.removeprefix(f"{HOME}/")}, folder / "home"
    )
    transfer.download(sandbox, workdir, runtime.keep, folder / "workspace")
    Layer(dropped=tuple(sorted(path for path in dropped if "__pycache__" not in path))).save(folder)


def online(sandbox: Sandbox, command: str) -> CommandResult:
    """Run a command in a sandbox whose role is "setup", with the runtime's Python in `.venv`."""
    version = sandbox.layout.runtime.python
    start = f"export UV_PYTHON={version} UV_VENV_CLEAR=1; [ -e .venv ] || uv venv -q\n" if version else ""
    done = _script(sandbox, start + command)
    if done.status != 0:
        how = "timed out" if done.status is None else f"failed with exit code {done.status}"
        error = SetupFailed(f"The `setup` command {how}: {tail(command, 3)}\n{tail(done.stdout)}")
        error.output = done.stdout
        raise error
    return done


def build(sandbox: Sandbox) -> str | None:
    """Run `build` on the tree at hand. Returns its output if it failed."""
    done = _script(sandbox, sandbox.layout.runtime.build or ":")
    sandbox.end_processes()
    if sandbox.quotas.fault:
        raise SandboxError(sandbox.quotas.fault)
    return (
        None
        if done.status == 0
        else done.stdout.text(100_000) + ("\nThe build timed out." if done.status is None else "")
    )


def _script(sandbox: Sandbox, script: str) -> CommandResult:
    limits = sandbox.layout.limits
    timeout = limits.setup_timeout if sandbox.layout.role != "build" else limits.test_timeout
    return run(sandbox, ["/bin/bash", "-ec", f"exec 2>&1\n{script}"], timeout=timeout, limit=16 << 20)


def built(backend: Backend, layout: Layout, commit: str, baseline: Tree, tree: Callable[[], Path]) -> Layout:
    """The layout with what `build` makes of the baseline. The baseline's own files stay as they were committed."""
    if not layout.runtime.build:
        return layout

    def make(folder: Path) -> None:
        tracked = set(baseline)
        others = [".cache", layout.workdir.removeprefix(f"{HOME}/")]
        with backend.open(replace(layout, role="tests", tree=tree())) as sandbox:
            home, workspace = transfer.listing(sandbox, others, HOME), transfer.listing(sandbox, ())
            failure = build(sandbox)
            in_home, _ = transfer.changed(home, transfer.listing(sandbox, others, HOME))
            written, _ = transfer.changed(workspace, transfer.listing(sandbox, ()))
            files = sorted(path for path in written if not within(path, tracked))
            transfer.download(sandbox, HOME, in_home, folder / "home")
            transfer.download(sandbox, layout.workdir, files, folder / "workspace")
        Layer(files=tuple(files), failure=failure).save(folder)

    recipe = (layout.runtime.build, layout.runtime.variables, layout.runtime.keep, layout.limits)
    name = cache.key(
        backend.identity, [layer.name for layer in layout.layers], layout.workdir, commit, recipe
    )
    return replace(layout, layers=(*layout.layers, cache.entry("builds", name, make)))
