"""The Docker backend: the engine stays on the host, and drives one container for each sandbox.

The image needs only bash and the GNU file tools. Trees come from the host, and replace whatever
the image has in the workspace.
"""

import io
import os
import shlex
import socket
import struct
import sys
import tarfile
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from tribranch.base import cache
from tribranch.base.command import Exit
from tribranch.errors import SandboxError
from tribranch.sandbox.backends.engine import FOLDER_LABEL, OWNER_LABEL, PRIVATE, labels, owner, talking
from tribranch.sandbox.backends.supervisor import SUPERVISOR, Supervised, Supervisor
from tribranch.sandbox.base import (
    AGENT_UID,
    CERTIFICATES,
    GIT_IDENTITY,
    SYSTEM_PATH,
    TOOLS,
    Abilities,
    Layout,
    bounds,
    network_variables,
    site_packages,
    variables,
)
from tribranch.sandbox.process import CHUNK, Process
from tribranch.settings import HOME, Settings

# With another group than the agent's, process 1 can kill its processes, and they cannot open its pipes.
_SUPERVISOR_USER = f"{AGENT_UID}:65534"


class Containers:
    name = "docker"
    abilities = Abilities(uses_image=True)

    def __init__(self, settings: Settings, image: dict[str, Any]) -> None:
        self._image, self._setup_network = image, settings.build_network or "default"
        self.identity = cache.key(image["RootFS"], image["Config"].get("Env"))
        pairs = (entry.partition("=") for entry in image["Config"].get("Env") or ())
        self._path = next((value for name, _, value in pairs if name == "PATH"), SYSTEM_PATH)
        self._ours = FOLDER_LABEL in labels(image)
        self.abilities = Abilities(uses_image=True, preinstalled=not self._ours)

    @contextmanager
    def open(self, layout: Layout) -> Iterator["Container"]:
        container = self._create(layout)
        try:
            with talking("start a container") as engine:
                for files in _archives(layout):
                    engine.put_archive(container, "/", files)
                channel = _raw(engine.attach_socket(container, {"stdin": 1, "stdout": 1, "stream": 1}))
            with channel:
                with talking("start a container (the image needs /bin/bash)") as engine:
                    engine.start(container)
                yield Container(
                    layout, Supervisor(channel), container, bounds(layout.limits, processes=False)
                )
        finally:
            with suppress(SandboxError), talking("remove a container") as engine:
                engine.remove_container(container, v=True, force=True)

    def _create(self, layout: Layout) -> str:
        from docker.types import LogConfig

        limits = layout.limits
        environment = variables(layout, f"{TOOLS}/bin:" * self._ours + self._path)
        network = "default" if limits.network else "none"
        if layout.role == "setup":
            environment |= {
                name: value for name, value in network_variables().items() if name not in CERTIFICATES
            }
            network = self._setup_network
        # An empty volume covers what an image has in the workspace, which may be the whole history, and
        # fills faster than a container's own layer.
        mounts = [_volume(layout.workdir, fill=False), *self._kept(layout)]
        covered = {PRIVATE: "ro,mode=0"}
        for target, source in layout.shown.items() if sys.platform == "linux" else ():
            mounts.append({"Type": "bind", "Source": str(source), "Target": target, "ReadOnly": True})
            covered |= dict.fromkeys(map(str, site_packages(source)), "ro")
        covered |= {"/root": "mode=755"} if _leads_through_root(layout) else {}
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
                    pids_limit=limits.max_processes,
                    mounts=mounts,
                    tmpfs=covered,
                    log_config=LogConfig(type="none"),
                ),
            )
        return str(created["Id"])

    def _kept(self, layout: Layout) -> list[Any]:
        """Docker fills a new volume from the image, which brings the kept folders through the cover."""
        if layout.layers or layout.role == "setup":
            return []
        name = cache.key(self.identity, layout.workdir, layout.runtime.keep)
        found = cache.entry("images", name, lambda folder: self._find_kept(layout, folder)) / "kept"
        names = found.read_text().splitlines()
        return [
            _volume(f"{layout.workdir}/{n}", fill=True)
            for n in names
            if not (layout.tree and (layout.tree / n).exists())
        ]

    def _find_kept(self, layout: Layout, folder: Path) -> None:
        with talking("look into the image") as engine:
            probe = engine.create_container(
                self._image["Id"], entrypoint=["true"], labels={OWNER_LABEL: owner()}
            )
            found = []
            for name in layout.runtime.keep:
                with suppress(OSError):
                    engine.get_archive(probe, f"{layout.workdir}/{name}")
                    found.append(name)
            engine.remove_container(probe, v=True, force=True)
        (folder / "kept").write_text("\n".join(found))


class Container(Supervised):
    copy_on_write = False

    def __init__(self, layout: Layout, supervisor: Supervisor, container: str, bounds: str) -> None:
        super().__init__(layout, supervisor, bounds)
        self._container = container

    def spawn(self, argv: Sequence[str]) -> Process:
        # The process waits for a first line, or its output could vanish into the HTTP client's buffer.
        start = f'read; {self.bounds}; cd {shlex.quote(self.layout.workdir)} 2>/dev/null; exec "$@"'
        with talking("start a process") as engine:
            user = f"{AGENT_UID}:{AGENT_UID}"
            execution = engine.exec_create(
                self._container, ["/bin/bash", "-c", start, "bash", *argv], stdin=True, user=user
            )
            stream = _raw(engine.exec_start(execution["Id"], socket=True))
            stream.sendall(b"\n")
        stdin, stdout, stderr, status = (os.pipe() for _ in range(4))
        threading.Thread(target=_send, args=(stdin[0], stream.dup()), daemon=True).start()
        threading.Thread(
            target=_receive, args=(stream, execution, stdout[1], stderr[1], status[1]), daemon=True
        ).start()
        return Process(stdin[1], stdout[0], stderr[0], status[0], self.layout.stop)


def _leads_through_root(layout: Layout) -> bool:
    return sys.platform == "linux" and any(target.startswith("/root/") for target in layout.shown)


def _volume(path: str, *, fill: bool) -> Any:
    return {"Type": "volume", "Target": path, "VolumeOptions": {"NoCopy": not fill}}


def _raw(stream: Any) -> socket.socket:
    """The connection that the client took over, as a socket of our own."""
    raw = socket.socket(fileno=os.dup(stream.fileno()))
    raw.settimeout(None)
    stream._response.close()
    return raw


def _send(pipe: int, stream: socket.socket) -> None:
    with open(pipe, "rb", buffering=0) as source, stream, suppress(OSError):
        while chunk := source.read(CHUNK):
            stream.sendall(chunk)
        stream.shutdown(socket.SHUT_WR)


def _receive(stream: socket.socket, execution: Any, stdout: int, stderr: int, status: int) -> None:
    """Docker sends both streams on one socket, each piece under a header of its stream and length."""
    with (
        open(stdout, "wb", 0) as out,
        open(stderr, "wb", 0) as err,
        open(status, "wb", 0) as done,
        suppress(OSError),
    ):
        with stream, stream.makefile("rb", CHUNK) as frames:
            while len(header := frames.read(8)) == 8:
                number, size = struct.unpack(">BxxxI", header)
                (err if number == 2 else out).write(frames.read(size))
        done.write(b"%d" % _exit_status(execution))


def _exit_status(execution: Any) -> int:
    with suppress(SandboxError), talking("read an exit status") as engine:
        for _ in range(200):
            if (state := engine.exec_inspect(execution))["ExitCode"] is not None and not state["Running"]:
                return int(state["ExitCode"])
            time.sleep(0.01)
    return Exit.KILLED


def _archives(layout: Layout) -> Iterator[Any]:
    """Tar files to unpack at the root, in order. All in them is the agent's."""
    with tarfile.open(fileobj=(start := io.BytesIO()), mode="w") as archive:
        for folder in (HOME, layout.workdir):
            member = tarfile.TarInfo(folder[1:])
            member.type, member.mode = tarfile.DIRTYPE, 0o755
            archive.addfile(_owned(member))
        if _leads_through_root(layout):
            # The empty cover of /root takes on the mode of what it covers.
            member = tarfile.TarInfo("root")
            member.type, member.mode = tarfile.DIRTYPE, 0o755
            archive.addfile(member)
        member = tarfile.TarInfo(f"{HOME[1:]}/.gitconfig")
        member.size = len(GIT_IDENTITY)
        archive.addfile(_owned(member), io.BytesIO(GIT_IDENTITY.encode()))
    yield start.getvalue()
    parts = [{layer / "home": HOME, layer / "workspace": layout.workdir} for layer in layout.layers]
    for places in [*parts, *([{layout.tree: layout.workdir}] if layout.tree else [])]:
        name = cache.key(places, [source.stat().st_ctime_ns for source in places])
        with (cache.entry("archives", name, partial(_pack, places), few_files=True) / "tree.tar").open(
            "rb"
        ) as file:
            yield file


def _pack(places: dict[Path, str], folder: Path) -> None:
    with tarfile.open(folder / "tree.tar", "w") as archive:
        for source, target in places.items():
            archive.add(source, target, filter=_owned)


def _owned(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.uid = member.gid = AGENT_UID
    member.uname = member.gname = ""
    member.mtime = int(member.mtime)
    return member
