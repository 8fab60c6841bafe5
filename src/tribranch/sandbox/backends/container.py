"""The Docker backend: Tribranch stays on the host, and drives one container for each sandbox.

The image needs only bash and the GNU file tools. Trees come from the host, and replace whatever
the image has in the workspace.
"""

import os
import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from tribranch.base import cache
from tribranch.base.logs import log
from tribranch.errors import SandboxError
from tribranch.languages import toolchains
from tribranch.sandbox.backends.archives import archives, of_programs, open_folder
from tribranch.sandbox.backends.attaching import as_process, as_socket
from tribranch.sandbox.backends.engine import (
    FOLDER_LABEL,
    OWNER_LABEL,
    PRIVATE,
    identity,
    labels,
    owner,
    pin_of,
    processor_count,
    talking,
)
from tribranch.sandbox.backends.folders import Folders
from tribranch.sandbox.backends.supervisor import SUPERVISOR, Supervised, Supervisor
from tribranch.sandbox.base import (
    AGENT_UID,
    CERTIFICATES,
    TOOLS,
    Abilities,
    Layout,
    image_variables,
    network_variables,
    prologue,
    variables,
)
from tribranch.sandbox.pins import Pin
from tribranch.sandbox.process import Process, housekeep, run
from tribranch.sandbox.quotas.memory import Children
from tribranch.sandbox.quotas.remote_disk import RemoteDisk
from tribranch.settings import HOME, Settings

# The agent's user, so that process 1 can kill its processes, but another group, so that they cannot open its pipes.
_SUPERVISOR_USER = f"{AGENT_UID}:65534"


class Containers:
    name = "docker"
    abilities = Abilities(uses_image=True)

    def __init__(self, settings: Settings, image: dict[str, Any]) -> None:
        self._image = image
        self._setup_network = settings.build_network or "default"
        self.identity = cache.key(image["RootFS"], image["Config"].get("Env"))
        is_ours = FOLDER_LABEL in labels(image)
        path = image_variables(image["Config"].get("Env"))["PATH"]
        self._path = f"{TOOLS}/bin:{path}" if is_ours else path
        self.pin: Pin | None = pin_of(image)
        self._shares: bool | None = None
        self.abilities = Abilities(uses_image=True, preinstalled=not is_ours)

    @contextmanager
    def open(self, layout: Layout) -> Iterator["Container"]:
        with self._open(layout, shares=self._shares_folders(layout)) as container:
            yield container

    def _shares_folders(self, layout: Layout) -> bool:
        """Whether Docker can mount an overlay on the cache that the agent can write to. It is tried once."""
        if sys.platform != "linux" or os.geteuid() not in (0, AGENT_UID):
            return False

        def probe(folder: Path) -> None:
            with cache.scratch() as tree:
                (tree / "file").touch(0o600)
                os.chown(tree / "file", AGENT_UID, -1)
                with self._open(
                    Layout(layout.workdir, layout.runtime, layout.limits, tree), shares=True
                ) as box:
                    housekeep(box, "write to a shared folder", "echo >>file")
                    shutil.copy(f"{box.written}/file", folder)

        if self._shares is None:
            try:
                self._shares = bool(cache.entry("sharing", cache.key(identity(), self.identity), probe))
            except (SandboxError, OSError) as error:
                log.info(
                    "Files are copied into each container, since Docker cannot share the cache.", why=error
                )
                self._shares = False
        return self._shares

    @contextmanager
    def _open(self, layout: Layout, *, shares: bool) -> Iterator["Container"]:
        with ExitStack() as stack:
            # An empty volume covers what an image has in the workspace, which may be the whole history, and
            # fills faster than a container's own layer.
            mounts = [{"Type": "volume", "Target": layout.workdir, "VolumeOptions": {"NoCopy": True}}]
            folders = None
            if shares:
                scratch = stack.enter_context(cache.scratch())
                folders = Folders(layout, scratch, overlay=layout.role != "setup")
                mounts = _shared(folders, scratch, volatile=not _leads_through_root(layout))
            container = self._create(layout, mounts)
            stack.callback(_remove, container)
            # Docker mounts the volumes for each copy, and a volatile overlay can be mounted only once. So files go
            # in after the start. /root is opened before it, since the tmpfs that covers /root inherits its mode.
            with talking("start a container (the image needs /bin/bash)") as engine:
                if _leads_through_root(layout):
                    engine.put_archive(container, "/", open_folder("/root"))
                attached = engine.attach_socket(container, {"stdin": 1, "stdout": 1, "stream": 1})
                channel = stack.enter_context(as_socket(attached))
                engine.start(container)
                for files in archives(layout, {layout.workdir} if shares else set()):
                    engine.put_archive(container, "/", files)
                if layout.programs and sys.platform != "linux":
                    engine.put_archive(container, "/", of_programs(layout).read_bytes())
            sandbox = Container(layout, Supervisor(channel), container)
            if folders:
                sandbox.written = folders.written
                stack.enter_context(folders.holding(sandbox, partial(_processes_of, container)))
            else:
                stack.enter_context(RemoteDisk(sandbox).watching())
            yield sandbox

    def _create(self, layout: Layout, mounts: list[Any]) -> str:
        from docker.types import LogConfig

        limits = layout.limits
        environment = variables(layout, self._path)
        network = "default" if limits.network else "none"
        if layout.role == "setup":
            environment |= {
                name: value for name, value in network_variables().items() if name not in CERTIFICATES
            }
            network = self._setup_network
        covered = {PRIVATE: "ro,mode=0", **{path: "ro" for path, to in layout.copies.items() if to is None}}
        if sys.platform == "linux":
            for target, source in layout.shown.items():
                mounts.append({"Type": "bind", "Source": str(source), "Target": target, "ReadOnly": True})
                covered |= dict.fromkeys(map(str, toolchains.packages_to_hide(source)), "ro")
        if _leads_through_root(layout):
            covered["/root"] = "mode=755"
        processors = min(limits.max_processors, processor_count()) if limits.max_processors else 0
        with talking("create a container") as engine:
            created = engine.create_container(
                self._image["Id"],
                entrypoint=list(SUPERVISOR),
                command=[],
                user=_SUPERVISOR_USER,
                working_dir="/",
                hostname="sandbox",
                environment=environment,
                labels={OWNER_LABEL: owner()},
                healthcheck={"test": ["NONE"]},
                stdin_open=True,
                use_config_proxy=False,
                host_config=engine.create_host_config(
                    auto_remove=True,
                    network_mode=network,
                    extra_hosts={"sandbox": "127.0.0.1"},
                    cap_drop=["ALL"],
                    security_opt=["no-new-privileges"],
                    mem_limit=limits.max_memory_mb << 20,
                    memswap_limit=limits.max_memory_mb << 20,
                    nano_cpus=round(processors * 1e9) or None,
                    pids_limit=limits.max_processes,
                    mounts=mounts,
                    tmpfs=covered,
                    log_config=LogConfig(type="none"),
                ),
            )
        return str(created["Id"])


class Container(Supervised):
    def __init__(self, layout: Layout, supervisor: Supervisor, container: str) -> None:
        super().__init__(layout, supervisor)
        self._container = container
        share = "cgroup" if layout.limits.max_processors else "an even share"
        self.quotas.held |= {"memory": "cgroup", "processes": "cgroup", "processors": share}
        self.quotas.ran_out_of_memory = self._ran_out_of_memory

    def _ran_out_of_memory(self) -> bool:
        counts = "/sys/fs/cgroup/memory.events /sys/fs/cgroup/memory/memory.oom_control"
        return run(self, ["/bin/bash", "-c", f"grep -qs '^oom_kill [1-9]' {counts}"], timeout=60).status == 0

    def spawn(self, argv: Sequence[str]) -> Process:
        # The process waits for a first line, or its output could vanish into the HTTP client's buffer.
        start = f'read; {prologue(self.layout, limit_processes=False)}; exec "$@"'
        with talking("start a process") as engine:
            user = f"{AGENT_UID}:{AGENT_UID}"
            execution = engine.exec_create(
                self._container, ["/bin/bash", "-c", start, "bash", *argv], stdin=True, user=user
            )
            stream = as_socket(engine.exec_start(execution["Id"], socket=True))
            stream.sendall(b"\n")
        return as_process(stream, execution, self.layout.stop)


def _leads_through_root(layout: Layout) -> bool:
    return sys.platform == "linux" and any(target.startswith("/root/") for target in layout.shown)


def _shared(folders: Folders, scratch: Path, *, volatile: bool) -> list[Any]:
    """The mounts of the host's folders. HOME is a volume, so that Docker fills it with what the image has there."""

    def volume(target: str, *, fill: bool, **options: str) -> Any:
        driver = {"Name": "local", "Options": options}
        return {
            "Type": "volume",
            "Target": target,
            "VolumeOptions": {"NoCopy": not fill, "DriverConfig": driver},
        }

    (scratch / "filled").mkdir()
    folders.copied = [top for top in folders.copied if top != folders.tops["home"]] + [scratch / "filled"]
    folders.tops["home"] = scratch / "filled"
    mounts = [volume(HOME, fill=True, type="none", o="bind", device=str(scratch / "filled"))]
    for target, name in folders.places.items():
        if name == "workspace" and folders.written:
            options = f"{folders.options(name, f'{scratch}/')},redirect_dir=on"
            if volatile:
                options += ",volatile"
            mounts.append(volume(target, fill=False, type="overlay", device="overlay", o=options))
        elif name != "home":
            mounts.append({"Type": "bind", "Source": str(scratch / name), "Target": target})
    return mounts


def _remove(container: str) -> None:
    with suppress(SandboxError), talking("remove a container") as engine:
        engine.remove_container(container, v=True, force=True)


def _processes_of(container: str, children: Children) -> Iterator[int]:
    """Docker starts each process of a container from outside it, so they share a cgroup and no ancestor."""
    for pids in children.values():
        for pid in pids:
            with suppress(OSError):
                if container.encode() in Path(f"/proc/{pid}/cgroup").read_bytes():
                    yield pid
