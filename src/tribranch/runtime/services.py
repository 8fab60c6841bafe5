"""A runtime's services: their programs, their data, and starting them inside a sandbox.

The programs are read-only. The data is a layer of HOME, so each sandbox starts from the same, and changes its own.
"""

import shlex
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from tribranch.base import cache
from tribranch.base.package import PACKAGE
from tribranch.base.text import tail
from tribranch.errors import SandboxError
from tribranch.runtime import conda, install
from tribranch.runtime.install import Layer
from tribranch.sandbox import transfer
from tribranch.sandbox.base import SERVICES, Backend, Layout, Sandbox
from tribranch.sandbox.process import Output, housekeep, run
from tribranch.settings import HOME
from tribranch.task.service import Server, servers

CONTROL = f"{SERVICES}/.control/bin/start-services"
MIGRATION_FAILED = "The runtime's `migrate` failed."
_DATA = ".services"
_MAX_DATA_BYTES = 2 << 30


class NotStarted(SandboxError):
    """It quotes the service's log."""


def with_programs(backend: Backend, layout: Layout) -> Layout:
    if not layout.runtime.services:
        return layout
    programs = dict(layout.programs)
    for name, server in servers(layout.runtime.services).items():
        programs[f"{SERVICES}/{name}"] = _fetched(backend, layout, name, server)
    scripts = _scripts(layout)
    written = cache.entry("services", cache.key(scripts), partial(_write, scripts))
    programs[CONTROL.rpartition("/bin/")[0]] = written / "root"
    return replace(layout, programs=programs)


def _fetched(backend: Backend, layout: Layout, name: str, server: Server) -> Path:
    wanted = [f"{package}={server.version}" for package in server.programs]

    def fetch(folder: Path) -> None:
        conda.fetch(backend, layout, wanted, folder / "root", f"{SERVICES}/{name}")

    # On one machine, only another machine's sandboxes can have another kind of processor.
    where = backend.identity if backend.abilities.is_remote else None
    return cache.entry("services", cache.key(wanted, where), fetch) / "root"


def _scripts(layout: Layout) -> dict[str, str]:
    services = layout.runtime.services
    known = servers(services)
    scripts = {
        "bin/start-services": (PACKAGE / "runtime/inside/start-services").read_text(),
        "settings": f"export HOME={HOME}\nworkspace={shlex.quote(layout.workdir)} names=({shlex.join(services)})",
    }
    for name, service in services.items():
        server = known.get(name)
        steps = {
            "prepare": "\n".join(filter(None, [server.prepare() if server else "", service.prepare])),
            "start": service.start or (server.start() if server else ""),
            "ready": service.ready or (server.ready() if server else ""),
        }
        scripts |= {f"{name}.{step}": text.replace("\r\n", "\n") for step, text in steps.items()}
    return scripts


def _write(scripts: dict[str, str], folder: Path) -> None:
    (folder / "root/bin").mkdir(parents=True)
    for name, text in scripts.items():
        (folder / "root" / name).write_text(f"{text}\n")
    for path in folder.rglob("*"):
        path.chmod(0o755)
    cache.round_times(folder)


def with_fresh_data(backend: Backend, layout: Layout, bare: Layout) -> Layout:
    """It is prepared on `bare`, which holds nothing of a repository, so all tasks share it. It is the first layer."""
    if not layout.runtime.services:
        return layout

    def prepare(folder: Path) -> None:
        with backend.open(replace(bare, role="tests")) as sandbox:
            _control(sandbox, "prepare")
            _save(sandbox, folder, Layer())

    name = cache.key(backend.identity, bare.contents, bare.runtime.variables)
    return replace(layout, layers=(cache.entry("data", name, prepare), *layout.layers))


def with_migrated_data(backend: Backend, layout: Layout, tree: Callable[[], Path]) -> Layout:
    """What `migrate` makes of the fresh data on a baseline takes its place. The fix may be to mend a migration."""
    if not layout.runtime.migrate:
        return layout

    def make(folder: Path) -> None:
        for is_believed in (False, True):  # A failure is stored, so it has to repeat.
            with backend.open(replace(layout, role="tests", tree=tree())) as sandbox:
                failure = migrate(sandbox, is_trusted=True)
                if failure is None or is_believed:
                    _save(sandbox, folder, Layer(failure=failure))
                    break

    name = cache.key(layout.contents, layout.runtime.migrate)
    return replace(layout, layers=(cache.entry("data", name, make), *layout.layers[1:]))


def migrate(sandbox: Sandbox, *, is_trusted: bool = False) -> str | None:
    """Run `migrate` on the tree at hand, and leave the services stopped. Returns its output if it failed."""
    start(sandbox)
    script = f"trap '{CONTROL} stop' EXIT\n{sandbox.layout.runtime.migrate}"
    output = install.build(sandbox, script, is_trusted=is_trusted)
    return None if output is None else f"{output}\n{MIGRATION_FAILED}"


def start(sandbox: Sandbox, data: bytes | None = None) -> None:
    """Returns once all are ready. `data` is what `data_of` gave, and takes the place of the sandbox's own."""
    if data:
        housekeep(sandbox, "restore the services' data", f"cd {HOME} && rm -rf {_DATA} && tar -x", data)
    if sandbox.layout.runtime.services:
        _control(sandbox, "start")


def data_of(sandbox: Sandbox) -> bytes:
    archive = Output(_MAX_DATA_BYTES)
    housekeep(sandbox, "read the services' data", f"tar -cC {HOME} {_DATA}", stdout=archive)
    if not archive.whole:
        raise transfer.TooLarge(f"The migration made more than {_MAX_DATA_BYTES >> 20} MB of data.")
    return bytes(archive)


def _control(sandbox: Sandbox, verb: str) -> None:
    done = run(sandbox, [CONTROL, verb], timeout=sandbox.layout.limits.setup_timeout)
    if done.status != 0:
        raise NotStarted(tail(f"{done.stdout}{done.stderr}", 35) or "The services were cut short.")


def _save(sandbox: Sandbox, folder: Path, layer: Layer) -> None:
    sandbox.end_processes()
    transfer.download(sandbox, HOME, [_DATA], folder / "home")
    (folder / "workspace").mkdir()
    layer.save(folder)
