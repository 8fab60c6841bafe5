"""The backend of the image on its own: a root server, and an ordinary user for each role.

It needs no privilege beyond a container's own. There is one /home/ubuntu, so while tests run, all
that the agent owns waits in the root-only folder. All that the tests owned is deleted after them.
"""

import json
import os
import signal
import subprocess
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from tribranch.base import cache
from tribranch.base.command import on_host
from tribranch.errors import SandboxError
from tribranch.sandbox.backends.engine import PRIVATE
from tribranch.sandbox.base import (
    AGENT_UID,
    GIT_IDENTITY,
    SYSTEM_PATH,
    TOOLS,
    Abilities,
    Layout,
    Quotas,
    as_user,
    network_variables,
    prologue,
    variables,
)
from tribranch.sandbox.process import Process
from tribranch.sandbox.quotas import memory, processes
from tribranch.sandbox.quotas.host_disk import HostDisk
from tribranch.settings import HOME, Settings

TESTS_UID = 1001
IMAGE_VARIABLES = Path(PRIVATE, "variables.json")
"""The image's own environment, saved at its build. The server's may hold keys from `docker run -e`."""
_PRISTINE = Path(PRIVATE, "pristine")
_SHARED = ("/tmp", "/var/tmp", "/dev/shm", "/dev/mqueue", "/run/lock")


class SeparateUsers:
    name = "uid"
    identity = "uid"
    pin = None
    abilities = Abilities(in_server=True)

    def __init__(self, settings: Settings) -> None:
        if os.geteuid() != 0 or not IMAGE_VARIABLES.exists():
            raise SandboxError(
                "The `uid` sandbox works only as root, inside an image built from Dockerfile.hud."
            )
        self._image: dict[str, str] = json.loads(IMAGE_VARIABLES.read_text())
        self._in_use = {AGENT_UID: threading.Lock(), TESTS_UID: threading.Lock()}
        self._tops = [Path(place) for place in (HOME, settings.workspace) if place]
        self._places = [Path(HOME), Path(settings.workdir)]
        for place in self._tops:
            if not (_PRISTINE / place.name).exists():
                _PRISTINE.mkdir(exist_ok=True)
                place.mkdir(parents=True, exist_ok=True)
                on_host("mv", "-T", place, _PRISTINE / place.name)

    @contextmanager
    def open(self, layout: Layout) -> Iterator["UserSandbox"]:
        uid = AGENT_UID if layout.role == "agent" else TESTS_UID
        with ExitStack() as undo:
            if not self._in_use[uid].acquire(timeout=600 if uid == TESTS_UID else 10):
                raise SandboxError("A container runs one episode at a time. Start a container for each.")
            undo.callback(self._in_use[uid].release)
            if uid == TESTS_UID and self._in_use[AGENT_UID].locked():
                undo.enter_context(_parked(AGENT_UID, self._places))
            undo.callback(_erase, uid, self._places)
            self.furnish(layout, uid)
            watched = memory.Memory(lambda _: _processes(uid), layout.limits.max_memory_mb)
            undo.enter_context(memory.limited(watched))
            sandbox = self._sandbox(layout, uid)
            sandbox.quotas = Quotas(
                {"memory": "watched", "processes": "rlimit"}, ran_out_of_memory=lambda: watched.ran_out
            )
            folders = partial(self._written_to, uid)
            undo.enter_context(HostDisk(sandbox, folders, self._tops, processes=None).watching())
            yield sandbox

    def _written_to(self, uid: int) -> list[Path]:
        return [*self._tops, *_belongings(uid, [])]

    @contextmanager
    def adopt(self, layout: Layout) -> Iterator["UserSandbox"]:
        """The agent's sandbox as another harness left it."""
        with self._in_use[AGENT_UID]:
            _end_processes(AGENT_UID)
            on_host("chown", "-hR", f"{AGENT_UID}:{AGENT_UID}", *self._tops)
            yield self._sandbox(layout, AGENT_UID)

    def furnish(self, layout: Layout, uid: int) -> None:
        """Make HOME and the workspace anew, for one user."""
        _erase(uid, self._places)
        for place in self._tops:
            on_host("cp", "-aT", _PRISTINE / place.name, place)
        Path(layout.workdir).mkdir(parents=True, exist_ok=True)
        Path(layout.workdir).chmod(0o755)
        if not Path(HOME, ".gitconfig").exists():
            Path(HOME, ".gitconfig").write_text(GIT_IDENTITY)
        for target, source in layout.programs.items():
            _provide(source, Path(target))
        for layer in layout.layers:
            on_host("cp", "-aT", "--remove-destination", layer / "home", HOME)
            on_host("cp", "-aT", "--remove-destination", layer / "workspace", layout.workdir)
        if layout.tree:
            on_host("cp", "-aT", "--remove-destination", layout.tree, layout.workdir)
        on_host("chown", "-hR", f"{uid}:{uid}", *self._tops)

    def _sandbox(self, layout: Layout, uid: int) -> "UserSandbox":
        path = self._image.get("PATH", SYSTEM_PATH)
        if f"{TOOLS}/bin" not in path.split(":"):
            path = f"{TOOLS}/bin:{path}"
        network = network_variables() if layout.role == "setup" else {}
        environment = self._image | variables(layout, path) | network
        return UserSandbox(layout, uid, environment)


class UserSandbox:
    written: Path | None = None

    def __init__(self, layout: Layout, uid: int, environment: dict[str, str]) -> None:
        self.layout = layout
        self._uid = uid
        self._environment = environment
        self.quotas = Quotas()
        most = processes.limit_for(uid, layout.limits.max_processes)
        limits = layout.limits.model_copy(update={"max_processes": most})
        self._prologue = prologue(replace(layout, limits=limits))

    def spawn(self, argv: Sequence[str]) -> Process:
        stdin, stdout, stderr, status = (os.pipe() for _ in range(4))
        theirs = (stdin[0], stdout[1], stderr[1])
        for descriptor in theirs:
            os.fchown(descriptor, self._uid, self._uid)
        start = f'{self._prologue}; exec "$@"'
        child = self._start([start, "bash", *argv], *theirs)
        for descriptor in theirs:
            os.close(descriptor)

        def report() -> None:
            code = child.wait()
            with open(status[1], "wb", 0) as pipe, suppress(BrokenPipeError):
                pipe.write(b"%d" % (128 - code if code < 0 else code))

        threading.Thread(target=report, daemon=True).start()
        return Process(stdin[1], stdout[0], stderr[0], status[0], self.layout.stop)

    def control(self, script: str) -> None:
        child = self._start([script], subprocess.DEVNULL, subprocess.DEVNULL, subprocess.DEVNULL)
        with suppress(subprocess.TimeoutExpired):
            child.wait(5)
        child.kill()
        child.wait()

    def end_processes(self) -> None:
        _end_processes(self._uid)

    def _start(self, script: list[str], stdin: int, stdout: int, stderr: int) -> "subprocess.Popen[bytes]":
        return subprocess.Popen(
            ["/usr/bin/setpriv", *as_user(self._uid), "--no-new-privs", "/bin/bash", "-c", *script],
            stdin=stdin,
            stdout=stdout,
            stderr=stderr,
            env=self._environment,
            cwd="/",
            start_new_session=True,
        )


def _provide(source: Path, place: Path) -> None:
    """A copy that only root can change. It stays for the next sandbox, which mostly wants the same."""
    stamp = place / ".copy-of"
    if not stamp.exists() or stamp.read_text() != str(source):
        cache.remove(place)
        place.parent.mkdir(parents=True, exist_ok=True)
        place.parent.chmod(0o755)
        on_host("cp", "-aT", "--no-preserve=ownership", source, place)
        stamp.write_text(str(source))


def _end_processes(uid: int) -> None:
    """`kill -1`, run as the user, kills all of its processes in one system call, which no fork outruns."""
    while any(_processes(uid)):
        on_host("/bin/sh", "-c", "kill -KILL -1", user=uid, check=False)
        for pid in _processes(uid):
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)


def _processes(uid: int) -> Iterator[int]:
    for path in Path("/proc").glob("[0-9]*/status"):
        with suppress(OSError):
            status = path.read_bytes()
            is_dead = b"\nState:\tZ" in status and b"\nThreads:\t1\n" in status
            if b"\nUid:\t%d\t" % uid in status and not is_dead:
                yield int(path.parent.name)


def _belongings(uid: int, places: list[Path]) -> list[Path]:
    """What is in these places, and the user's files in the shared folders.

    The places themselves are left out: fuse-overlayfs mishandles a folder that is made anew while a process is in it.
    """
    folders = [place for place in places if _is_real_folder(place)]
    found: list[Path] = []
    for folder in folders:
        found += (path for path in folder.glob("*") if path not in folders)
    for shared in _SHARED:
        found += (path for path in Path(shared).glob("*") if path.lstat().st_uid == uid)
    return found


def _is_real_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def _erase(uid: int, places: list[Path]) -> None:
    _end_processes(uid)
    for path in _belongings(uid, places):
        cache.remove(path)
    on_host("/bin/sh", "-c", "ipcrm --all", user=uid, check=False)


@contextmanager
def _parked(uid: int, own: list[Path]) -> Iterator[None]:
    _end_processes(uid)
    with cache.scratch() as garage:
        places = {path: garage / str(number) for number, path in enumerate(_belongings(uid, own))}
        for path, place in places.items():
            _move(path, place)
        try:
            yield
        finally:
            for folder in own:
                folder.mkdir(exist_ok=True)
                folder.chmod(0o755)
                os.chown(folder, uid, uid)
            for path, place in places.items():
                if path in own:
                    path.rmdir()
                _move(place, path)


def _move(source: Path, target: Path) -> None:
    """Not by renaming: fuse-overlayfs fails to rename a folder to where the image had one."""
    same_disk = source.lstat().st_dev == target.parent.stat().st_dev
    on_host("cp", "-alT" if same_disk else "-aT", source, target)
    cache.remove(source)


def reap_as_process_one() -> None:
    """Process 1 inherits every orphan. So it forks: the child returns, and the parent only waits."""
    if os.getpid() != 1 or not (server := os.fork()):
        return
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda received, _: os.kill(server, received))
    while (ended := os.wait())[0] != server:
        pass
    os._exit(os.waitstatus_to_exitcode(ended[1]) % 256)
