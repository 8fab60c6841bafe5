"""The embedded backend: bubblewrap, with no daemon. Its root is the host's own, or an image.

As root, the sandbox drops to a real unprivileged user, since bubblewrap's `--uid` only relabels.
The workspace is an overlay on the cached tree where the system can mount one, and a copy elsewhere.
"""

import functools
import itertools
import os
import select
import shlex
import shutil
import socket
import subprocess
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path

from tribranch.base import cache
from tribranch.base.command import on_host
from tribranch.base.logs import log
from tribranch.errors import SandboxError, UsageError
from tribranch.sandbox.backends import shield
from tribranch.sandbox.backends.folders import Folders
from tribranch.sandbox.backends.host import HostView, parents
from tribranch.sandbox.backends.image_view import ImageView
from tribranch.sandbox.backends.images import Image
from tribranch.sandbox.backends.supervisor import SUPERVISOR, Supervised, Supervisor
from tribranch.sandbox.base import (
    AGENT_UID,
    Abilities,
    Layout,
    as_user,
    network_variables,
    prologue,
    variables,
)
from tribranch.sandbox.process import Process
from tribranch.sandbox.quotas import cgroups, memory
from tribranch.settings import Settings
from tribranch.task.runtime import Limits, Runtime

_PIPES = "/run/tribranch"
_AS_AGENT = [*as_user(AGENT_UID), "--inh-caps=-all", "--bounding-set=-all"]
_MISSING = (
    "bubblewrap is not installed. Install it with `sudo apt-get install bubblewrap` (Debian, Ubuntu), "
    "`sudo dnf install bubblewrap` (Fedora) or `sudo pacman -S bubblewrap` (Arch)."
)
_NOT_LINUX = "The embedded sandbox needs Linux. Here, start Docker Desktop and build the image: imagectl -b"
_BLOCKED = """bubblewrap cannot make a sandbox here: {reason}
On Ubuntu 24.04 and later, allow it in AppArmor:
  echo 'abi <abi/4.0>, profile bwrap {program} flags=(unconfined) {{ userns, }}' | sudo tee /etc/apparmor.d/bwrap
  sudo apparmor_parser -r /etc/apparmor.d/bwrap
Elsewhere, allow user namespaces: sudo sysctl kernel.unprivileged_userns_clone=1 user.max_user_namespaces=15000
Inside a container, start that container with --privileged."""
_SHARED_LOOPBACK = (
    "With `network = true`, bubblewrap shares this machine's loopback, so episodes would share their services. "
    "Turn `network` off, or use Docker."
)
_NO_OVERLAY = """Each sandbox gets a copy of its workspace, which is slower, since no overlay can be mounted here.
That needs Linux 5.11, and a cache on a file system such as ext4. On Ubuntu 24.04 and later, also allow `unshare`:
  echo 'abi <abi/4.0>, profile unshare /usr/bin/unshare flags=(unconfined) { userns, }' |
    sudo tee /etc/apparmor.d/unshare
  sudo apparmor_parser -r /etc/apparmor.d/unshare"""


class Bubblewrap:
    name = "bwrap"
    abilities = Abilities()

    def __init__(self, settings: Settings, image: Image | None = None) -> None:
        """Without an image, the root is the host's own."""
        self._program = self.check_installed()
        self._root = os.geteuid() == 0
        self._view = ImageView(image) if image else HostView(settings)
        self.identity = self._view.identity
        self.abilities = self._view.abilities
        self.pin = image.pin if image else None

    @staticmethod
    def check_installed() -> str:
        if not sys.platform.startswith("linux"):
            raise SandboxError(_NOT_LINUX)
        if not (program := shutil.which("bwrap")):
            raise SandboxError(_MISSING)
        return program

    @contextmanager
    def open(self, layout: Layout) -> Iterator["BubblewrapSandbox"]:
        if layout.runtime.services and layout.limits.network:
            raise UsageError(_SHARED_LOOPBACK)
        overlay = layout.role != "setup" and layout.tree is not None
        overlay = overlay and (self._root or not _is_small(layout)) and _can_overlay(cache.root())
        with ExitStack() as stack:
            for entry in self._view.entries():
                stack.enter_context(closing(cache.Held(entry)))
            scratch = stack.enter_context(cache.scratch())
            folders = Folders(layout, scratch, overlay=overlay, home=self._view.home())
            group = stack.enter_context(cgroups.group(layout.limits))
            process, supervisor = stack.enter_context(self._start(layout, scratch, folders, group))
            counts_apart = not self._root or _counts_processes_apart()
            sandbox = BubblewrapSandbox(
                layout, supervisor, scratch / "pipes", prologue(layout, limit_processes=counts_apart)
            )
            sandbox.written = folders.written
            if counts_apart:
                sandbox.quotas.held["processes"] = "rlimit"
            _hold(stack, sandbox, group, process)
            stack.enter_context(folders.holding(sandbox, partial(memory.below, process)))
            yield sandbox

    @contextmanager
    def _start(
        self, layout: Layout, scratch: Path, folders: Folders, group: cgroups.Group
    ) -> Iterator[tuple[int, Supervisor]]:
        (scratch / "empty").mkdir()
        (scratch / "pipes").mkdir()
        (scratch / "pipes").chmod(0o711)
        (scratch / "filter").write_bytes(shield.seccomp_filter())
        rules = (scratch / "filter").open("rb")
        arguments = [*self._arguments(layout, scratch, folders), "--seccomp", str(rules.fileno())]
        argv = [*_preparing(folders, group.joining), *arguments, *self._dropping_privileges(), *SUPERVISOR]
        ours, theirs = socket.socketpair()
        with ours, (scratch / "errors").open("wb") as errors:
            with theirs, rules:
                process = subprocess.Popen(
                    argv,
                    stdin=theirs.fileno(),
                    stdout=theirs.fileno(),
                    stderr=errors,
                    pass_fds=[rules.fileno()],
                    cwd=scratch,
                    env={"PATH": os.defpath},
                    umask=0o022,
                    start_new_session=True,
                )
            try:
                try:
                    (supervisor := Supervisor(ours)).control(":")
                except SandboxError:
                    reason = (scratch / "errors").read_text(errors="replace").strip()
                    blocked = any(word in reason for word in ("namespace", "not permitted", "uid map"))
                    advice = _BLOCKED if blocked else "The sandbox did not start: {reason}"
                    raise SandboxError(advice.format(reason=reason, program=self._program)) from None
                yield process.pid, supervisor
            finally:
                # bubblewrap holds the other end too, so wait for its exit and not for the socket's end.
                ours.close()
                deadline = threading.Timer(10, process.kill)
                deadline.start()
                process.wait()
                deadline.cancel()

    def _arguments(self, layout: Layout, scratch: Path, folders: Folders) -> list[str]:
        argv = [self._program, "--unshare-pid", "--unshare-ipc", "--unshare-uts", "--hostname", "sandbox"]
        argv += ["--as-pid-1", "--new-session", "--cap-drop", "ALL"]
        if not layout.has_network:
            argv.append("--unshare-net")
        if self._root:
            argv += ["--cap-add", "CAP_SETUID", "--cap-add", "CAP_SETGID", "--cap-add", "CAP_SETPCAP"]
        else:
            argv += ["--unshare-user", "--uid", str(AGENT_UID), "--gid", str(AGENT_UID)]
        argv += self._view.below(layout)
        argv += ["--proc", "/proc", *shield.covers(scratch / "empty"), "--dev", "/dev"]
        for target, name in folders.places.items():
            argv += [*parents(target), "--bind", str(scratch / name), target]
        argv += self._view.above(layout, scratch / "workspace")
        argv += [*parents(_PIPES), "--ro-bind", str(scratch / "pipes"), _PIPES]
        argv += ["--remount-ro", "/dev", "--remount-ro", "/", "--chdir", "/"]
        environment = self._view.variables | variables(layout, self._view.variables["PATH"])
        if layout.role == "setup":
            environment |= network_variables()
        for name, value in environment.items():
            argv += ["--setenv", name, value]
        return argv

    def _dropping_privileges(self) -> list[str]:
        """The commands between bubblewrap and the supervisor."""
        program = self._view.program
        drop = [*program("setpriv"), "--pdeathsig", "KILL"]
        if self._root:
            drop += _AS_AGENT
            if _counts_processes_apart():
                drop += [*program("unshare"), "--map-current-user"]
        # A server that was started in the background ignores SIGINT, and would pass that on to every test.
        return [*drop, *program("env"), "--default-signal"]


def _hold(stack: ExitStack, sandbox: Supervised, group: cgroups.Group, process: int) -> None:
    """Hold the sandbox to its memory and its processors, by a cgroup where there is one."""
    quotas = sandbox.quotas
    limits = sandbox.layout.limits
    if "memory" in group.folders:
        quotas.held["memory"] = "cgroup"
        quotas.ran_out_of_memory = group.ran_out_of_memory
    else:
        watched = stack.enter_context(
            memory.limited(memory.Memory(partial(memory.below, process), limits.max_memory_mb))
        )
        quotas.held["memory"] = "watched"
        quotas.ran_out_of_memory = lambda: watched.ran_out
    if "cpu" in group.folders:
        quotas.held["processors"] = "cgroup" if limits.max_processors else "an even share"


def _preparing(folders: Folders, first: list[str]) -> list[str]:
    """The command that runs `first`, mounts the overlays and starts bubblewrap. The mounts end with the sandbox."""
    is_root = os.geteuid() == 0
    # `volatile` spares a sync of the whole disk at unmount.
    extra = "volatile,redirect_dir=on" if is_root else "volatile,userxattr"
    mounts = [
        f"mount -nt overlay -o {folders.options(name)},{extra} overlay {name}" for name in folders.overlays
    ]
    script = ["sh", "-c", " && ".join([*first, *mounts, 'exec "$@"']), "sh"] if first or mounts else []
    return ["unshare", "-m" if is_root else "-Urm", *script] if mounts else script


@functools.cache
def _counts_processes_apart() -> bool:
    """The kernel counts processes by user namespace. Without one each, root's sandboxes would share a limit."""
    if not (found := _succeeds(["setpriv", *_AS_AGENT, "unshare", "--map-current-user", "true"], Path("/"))):
        log.warning("`max_processes` is not enforced: this system allows no user namespaces.")
    return found


@functools.cache
def _can_overlay(cache_root: Path) -> bool:
    settings = Settings()
    with cache.scratch() as scratch:
        (scratch / "lower").mkdir()
        probe = Layout("/probe", Runtime.of(settings), Limits.of(settings), scratch / "lower")
        found = _succeeds([*_preparing(Folders(probe, scratch, overlay=True), []), "true"], scratch)
        if not found:
            log.warning(_NO_OVERLAY)
    return found


class BubblewrapSandbox(Supervised):
    """The supervisor starts each process, on named pipes in a folder that only the host can change."""

    def __init__(self, layout: Layout, supervisor: Supervisor, pipes: Path, prologue: str) -> None:
        super().__init__(layout, supervisor)
        self._pipes = pipes
        self._prologue = prologue
        self._numbers = itertools.count()

    def spawn(self, argv: Sequence[str]) -> Process:
        number = next(self._numbers)
        modes = {"in": os.O_RDWR, "out": os.O_RDONLY, "err": os.O_RDONLY, "status": os.O_RDONLY}
        with ExitStack() as names, ExitStack() as on_failure:
            ends = []
            for name, mode in modes.items():
                pipe = self._pipes / f"{number}.{name}"
                os.mkfifo(pipe)
                names.callback(pipe.unlink, missing_ok=True)
                pipe.chmod(0o666)
                ends.append(os.open(pipe, mode | os.O_NONBLOCK))
                on_failure.callback(os.close, ends[-1])
            inside = f"{_PIPES}/{number}"
            self.control(
                f"{{ echo >&3; {self._prologue}; "
                f"{{ (exec {shlex.join(argv)} 2>&4 3>&- 4>&-); }} 4>&2 2>/dev/null; echo $? >&3; }} "
                f"<{inside}.in >{inside}.out 2>{inside}.err 3>{inside}.status & disown"
            )
            if not _wait_readable(ends[3], 60):
                raise SandboxError("The sandbox did not start a process within 60 s.")
            os.read(ends[3], 1)
            on_failure.pop_all()
        stdin, stdout, stderr, status = ends
        return Process(stdin, stdout, stderr, status, self.layout.stop)


def _is_small(layout: Layout) -> bool:
    """An unprivileged overlay cannot rename a folder that it started with, so a cheap copy is better."""
    assert layout.tree
    return not layout.layers and not any(itertools.islice(layout.tree.rglob("*"), 500, 501))


def _succeeds(argv: list[str], folder: Path) -> bool:
    return on_host("sh", "-c", shlex.join(argv), cwd=folder, timeout=60, check=False).exit_code == 0


def _wait_readable(descriptor: int, seconds: float) -> bool:
    poll = select.poll()
    poll.register(descriptor, select.POLLIN)
    return bool(poll.poll(seconds * 1000))
