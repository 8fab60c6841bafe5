"""Installing a runtime, as two layers in the cache: what `setup` left, and what `build` made of one baseline.

Each is made in a sandbox and copied out, in the same way on every backend.
"""

import json
import os
import re
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from tribranch.base import cache
from tribranch.base.command import CommandResult, on_host
from tribranch.base.logs import log
from tribranch.base.record import Record
from tribranch.base.text import some, tail
from tribranch.errors import SandboxError, TaskError
from tribranch.languages import toolchains
from tribranch.languages.registries import FOLDER, VARIABLES_FILE, Registries, without_logins
from tribranch.repo.git import split
from tribranch.repo.tree import REGULAR, File, Tree, matching, within
from tribranch.runtime import outages
from tribranch.runtime.outages import Outage
from tribranch.sandbox import strain, transfer
from tribranch.sandbox.base import Backend, Layout, Sandbox
from tribranch.sandbox.files import Files
from tribranch.sandbox.process import Output, housekeep, run
from tribranch.settings import HOME
from tribranch.task.runtime import DEFAULT, Runtime

LOCK = f"{HOME}/runtime.lock"
_NOT_INSTALLED = "The dependencies could not be installed"
_INSTALLS_SYSTEM_PACKAGES = re.compile(r"(?m)^[^#\n]*\bapt(-get)?\s+(-\S+\s+)*(install|update)\b")


class SetupFailed(TaskError):
    """A command that needs the network failed, and not by an outage. `output` is all that it printed."""

    def __init__(self, message: str, output: str = "") -> None:
        super().__init__(message)
        self.output = output or message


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


def setup_key(runtime: Runtime, repository: str | None, baseline: Tree) -> str | None:
    """The same for all tasks that can share what `setup` leaves. None if there is nothing to set up."""
    if not toolchains.setup_command(runtime):
        return None
    recipe = runtime.model_dump(exclude={"name", "build", "migrate", "build_inputs", "services"})
    if runtime.setup_inputs == ():
        return cache.key(recipe)
    named = {word.removeprefix("./") for word in re.findall(r"[\w./-]+", runtime.setup or "")}
    inputs = (
        matching(baseline, runtime.setup_inputs)
        if runtime.setup_inputs
        else toolchains.usual_setup_inputs(baseline)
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
        start = replace(_warmed(backend, layout), tree=tree() if runtime.setup_inputs != () else None)
        with _online(backend, start) as online:
            _set_up(online, folder)

    name = cache.key(backend.identity, layout.interpreter, layout.workdir, key)
    return replace(layout, layers=(*layout.layers, cache.entry("dependencies", name, install)))


def _warmed(backend: Backend, layout: Layout) -> Layout:
    """With the caches of its tools filled, once for all repositories."""
    runtime = layout.runtime
    if not (script := "\n".join(filter(None, (toolchains.TOOLS[name].warming for name in runtime.tools)))):
        return layout

    def warm(folder: Path) -> None:
        with backend.open(replace(layout, role="tests")) as sandbox:
            before = transfer.listing(sandbox, _not_of_home(layout), HOME)
            build(sandbox, script, is_trusted=True)
            written, _ = transfer.changed(before, transfer.listing(sandbox, _not_of_home(layout), HOME))
            transfer.download(sandbox, HOME, written, folder / "home")
        (folder / "workspace").mkdir()

    name = cache.key(backend.identity, layout.contents, script, runtime.variables)
    return replace(layout, layers=(*layout.layers, cache.entry("warmed", name, warm)))


def resolve(backend: Backend, layout: Layout, command: str) -> str:
    """The lock that this command writes."""
    with _online(backend, layout) as online, closing(Files(online.sandbox)) as files:
        online.run(command)
        return without_logins(files.read(LOCK).decode(errors="replace"))


@dataclass(frozen=True)
class _Online:
    """A sandbox that has the network, and the machine's settings for its registries."""

    sandbox: Sandbox
    registries: Registries

    def run(self, command: str) -> None:
        runtime = self.sandbox.layout.runtime
        before = [toolchain.before_setup(runtime) for toolchain in toolchains.TOOLCHAINS]
        done = run_script(self.sandbox, "\n".join([f". {VARIABLES_FILE}", *filter(None, before), command]))
        output = self.registries.redacted(done.stdout)
        if done.status and _INSTALLS_SYSTEM_PACKAGES.search(command):
            raise TaskError(
                "`setup` runs apt, which needs root, and no sandbox has that. "
                f'Name them in a runtime file instead, as in `packages = ["libpq-dev"]`.\n{tail(output, 5)}'
            )
        if cause := outages.cause_of(done, self.sandbox.quotas):
            raise Outage(_NOT_INSTALLED, cause, tail(output, 12))
        if done.status != 0:
            ending = tail(without_logins(command), 3)
            raise SetupFailed(
                f"The `setup` command failed with exit code {done.status}: {ending}\n{tail(output)}", output
            )
        self._finish()

    def _finish(self) -> None:
        for toolchain in toolchains.TOOLCHAINS:
            if not toolchain.after_setup:
                continue
            printed = run_script(self.sandbox, toolchain.after_setup).stdout
            if requests := toolchain.passed_over(printed):
                raise Outage(
                    _NOT_INSTALLED,
                    "a package's source is down or refused the login, and the installer went on without it",
                    self.registries.redacted(some(requests)),
                )

    def refuse_logins_in(self, folder: Path) -> None:
        if not self.registries.secrets:
            return
        secrets = "\n".join(self.registries.secrets).encode()
        found = on_host(
            "grep", "-rlF", "-f", "-", "home", "workspace", cwd=folder, input=secrets, check=False
        )
        if files := found.stdout.splitlines():
            raise TaskError(
                f"`setup` left the login of a package index in {some(files)}, where the agent could read it. "
                "Have `setup` delete that."
            )


@contextmanager
def _online(backend: Backend, layout: Layout) -> Iterator[_Online]:
    registries = toolchains.registries()
    with backend.open(replace(layout, role="setup", mounts=registries.folders)) as sandbox:
        # Inside an image, sandboxes are other users of one /tmp.
        housekeep(sandbox, "make a private folder", f"mkdir -m 700 {FOLDER}")
        given = dict(registries.files)
        if layout.runtime.lock is not None:
            given[LOCK] = layout.runtime.lock
        with closing(Files(sandbox)) as files:
            try:
                for path, text in given.items():
                    files.write(path, text.encode())
            except OSError as error:
                raise Outage(_NOT_INSTALLED, f"a file was not written: {error}") from None
        yield _Online(sandbox, registries)


def _set_up(online: _Online, folder: Path) -> None:
    sandbox = online.sandbox
    runtime = sandbox.layout.runtime
    workdir = sandbox.layout.workdir
    before = transfer.listing(sandbox, runtime.keep)
    command = toolchains.setup_command(runtime) or ":"
    online.run(command)
    if runtime.manifests:
        transfer.lay(
            sandbox, {path: File(REGULAR, text.encode()) for path, text in runtime.manifests.items()}
        )
        online.run(command)
    sandbox.end_processes()
    dropped, _ = transfer.changed(before, transfer.listing(sandbox, runtime.keep))
    listed = Output(transfer.MAX_LISTING_BYTES)
    housekeep(sandbox, "list HOME", f"find {HOME} -mindepth 1 -maxdepth 1 -printf '%P\\0'", stdout=listed)
    in_home = split(bytes(listed))
    transfer.download(sandbox, HOME, set(in_home).difference(_not_of_home(sandbox.layout)), folder / "home")
    transfer.download(sandbox, workdir, runtime.keep, folder / "workspace")
    online.refuse_logins_in(folder)
    Layer(dropped=tuple(sorted(path for path in dropped if not toolchains.is_in_cache(path)))).save(folder)


def _not_of_home(layout: Layout) -> list[str]:
    """What lies in HOME, and is not kept with it."""
    return [".cache", layout.workdir.removeprefix(f"{HOME}/")]


def build(sandbox: Sandbox, script: str | None, *, is_trusted: bool = False) -> str | None:
    """Run a step of the build on the tree at hand. Returns its output if it failed.

    A submission can make its own build hang. Only on a trusted tree is a timeout an outage.
    """
    done = run_script(sandbox, script or ":")
    sandbox.end_processes()
    if sandbox.quotas.fault:
        raise SandboxError(sandbox.quotas.fault)
    if is_trusted and done.status is None:
        raise Outage("The baseline could not be built", "it took longer than `setup_timeout`")
    if done.status != 0 and (disturbance := strain.disturbance(sandbox, done)):
        raise SandboxError(f"The build {disturbance}.\n{tail(done.stdout)}")
    if done.status == 0:
        return None
    output = done.stdout.text(100_000)
    return f"{output}\nThe build timed out." if done.status is None else output


def run_script(sandbox: Sandbox, script: str) -> CommandResult:
    limits = sandbox.layout.limits
    timeout = limits.setup_timeout if sandbox.layout.role != "build" else limits.test_timeout
    return run(sandbox, ["/bin/bash", "-ec", f"exec 2>&1\n{script}"], timeout=timeout, limit=16 << 20)


def printed_by(backend: Backend, layout: Layout, command: str) -> str:
    """In a sandbox that has nothing of the runtime. Nothing, if the program is missing."""
    with backend.open(replace(layout.bare(), role="tests")) as sandbox:
        done = run(sandbox, ["/bin/bash", "-o", "pipefail", "-c", f"{{ {command}; }} 2>&1"], timeout=120)
    if done.status is None or done.status in strain.KILLED:
        raise SandboxError(f"`{command}` was cut short. Try again.")
    return "" if done.status else str(done.stdout)


def built(backend: Backend, layout: Layout, commit: str, baseline: Tree, tree: Callable[[], Path]) -> Layout:
    """The layout with what `build` makes of the baseline. The baseline's own files stay as they were committed."""
    if not (layout.runtime.build or layout.runtime.migrate):
        return layout

    def make(folder: Path) -> None:
        tracked = set(baseline)
        others = _not_of_home(layout)
        with backend.open(replace(layout, role="tests", tree=tree())) as sandbox:
            home = transfer.listing(sandbox, others, HOME)
            workspace = transfer.listing(sandbox, ())
            failure = build(sandbox, layout.runtime.build, is_trusted=True)
            if failure is not None:  # It is stored, so it is believed only the second time.
                failure = build(sandbox, layout.runtime.build, is_trusted=True)
            in_home, _ = transfer.changed(home, transfer.listing(sandbox, others, HOME))
            written, _ = transfer.changed(workspace, transfer.listing(sandbox, ()))
            files = sorted(path for path in written if not within(path, tracked))
            transfer.download(sandbox, HOME, in_home, folder / "home")
            transfer.download(sandbox, layout.workdir, files, folder / "workspace")
        Layer(files=tuple(files), failure=failure).save(folder)

    recipe = (layout.runtime.build, layout.runtime.variables, layout.runtime.keep, layout.limits.model_dump())
    name = cache.key(backend.identity, layout.contents, layout.workdir, commit, recipe)
    return replace(layout, layers=(*layout.layers, cache.entry("builds", name, make)))
