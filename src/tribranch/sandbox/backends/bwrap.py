"""The embedded backend: bubblewrap, with no daemon and no image.

As root, the sandbox drops to a real unprivileged user, since bubblewrap's `--uid` only relabels.
The workspace is an overlay on the cached tree where the system can mount one, and a copy elsewhere.
"""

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
from tribranch.errors import SandboxError
from tribranch.sandbox.backends import memory, python, shield
from tribranch.sandbox.backends.host import HostView, parents
from tribranch.sandbox.backends.supervisor import SUPERVISOR, Supervised, Supervisor
from tribranch.sandbox.base import (
    AGENT_UID,
    GIT_IDENTITY,
    Abilities,
    Layout,
    bounds,
    network_variables,
    variables,
)
from tribranch.sandbox.process import Process
from tribranch.settings import HOME, Settings

_PIPES = "/run/tribranch"
_AFRESH = ("env", "--default-signal")
"""A server that was started in the background ignores SIGINT, and would pass that on to every test."""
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


class Bubblewrap:
    name = "bwrap"
    abilities = Abilities()

    def __init__(self, settings: Settings) -> None:
        if not sys.platform.startswith("linux"):
            raise SandboxError(_NOT_LINUX)
        if not (program := shutil.which("bwrap")):
            raise SandboxError(_MISSING)
        self._program, self._root = program, os.geteuid() == 0
        self._host = HostView(settings)
        self.identity = cache.key(self.name, python.software(), python.PREFIX, self._host.toolchains)
        self._drop = self._dropping_privileges()
        self._overlay = self._can_overlay()

    @contextmanager
    def open(self, layout: Layout) -> Iterator["BubblewrapSandbox"]:
        overlay = self._overlay and layout.role != "setup" and layout.tree is not None
        overlay = overlay and (self._root or not _is_small(layout))
        with (
            closing(cache.Held(python.cached())),
            cache.scratch() as scratch,
            self._start(layout, scratch, overlay=overlay) as sandbox,
        ):
            yield sandbox

    @contextmanager
    def _start(self, layout: Layout, scratch: Path, *, overlay: bool) -> Iterator["BubblewrapSandbox"]:
        mounts = self._lay_out(layout, scratch, overlay=overlay)
        (scratch / "filter").write_bytes(shield.seccomp_filter())
        rules = (scratch / "filter").open("rb")
        arguments = [*self._arguments(layout, scratch), "--seccomp", str(rules.fileno())]
        argv = [*self._mounting(mounts), *arguments, *self._drop, *_AFRESH, *SUPERVISOR]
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
                bounded = bounds(layout.limits, processes=not self._root or "unshare" in self._drop)
                sandbox = BubblewrapSandbox(layout, Supervisor(ours), scratch / "pipes", bounded, overlay)
                try:
                    sandbox.control(":")
                except SandboxError:
                    reason = (scratch / "errors").read_text(errors="replace").strip()
                    blocked = any(word in reason for word in ("namespace", "not permitted", "uid map"))
                    advice = _BLOCKED if blocked else "The sandbox did not start: {reason}"
                    raise SandboxError(advice.format(reason=reason, program=self._program)) from None
                with memory.limited(partial(memory.descends_from, process.pid), layout.limits.max_memory_mb):
                    yield sandbox
            finally:
                # bubblewrap holds the other end too, so wait for its exit and not for the socket's end.
                ours.close()
                deadline = threading.Timer(10, process.kill)
                deadline.start()
                process.wait()
                deadline.cancel()

    def _lay_out(self, layout: Layout, scratch: Path, *, overlay: bool) -> list[str]:
        """Make the writable folders, and return the overlay mounts that they need."""
        top_first = layout.layers[::-1]
        layers = {
            "home": [layer / "home" for layer in top_first],
            "workspace": [*filter(None, [layout.tree]), *(layer / "workspace" for layer in top_first)],
            "tmp": [],
            "shm": [],
        }
        (scratch / "empty").mkdir()
        (scratch / "pipes").mkdir()
        (scratch / "pipes").chmod(0o711)
        mounts = []
        for name, sources in layers.items():
            top = scratch / name
            top.mkdir()
            if overlay and sources:
                top = scratch / f"{name}.upper"
                mounts.append(self._overlay_mount(scratch, name, sources))
            else:
                for source in reversed(sources):
                    on_host("cp", "-aT", "--reflink=auto", source, top)
            top.chmod(0o1777 if name in ("tmp", "shm") else 0o755)
            if self._root:
                os.chown(top, AGENT_UID, AGENT_UID)
        if not layout.layers:
            (scratch / "home/.gitconfig").write_text(GIT_IDENTITY)
            os.chown(scratch / "home/.gitconfig", AGENT_UID if self._root else -1, -1)
        return mounts

    def _overlay_mount(self, scratch: Path, name: str, sources: list[Path]) -> str:
        # Short links keep commas and colons of the cache's path out of the options. `volatile`
        # spares a sync of the whole disk at unmount.
        links = [f"{name}.lower{number}" for number in range(len(sources))]
        for link, source in zip(links, sources, strict=True):
            (scratch / link).symlink_to(source)
        (scratch / f"{name}.upper").mkdir()
        (scratch / f"{name}.work").mkdir()
        options = f"lowerdir={':'.join(links)},upperdir={name}.upper,workdir={name}.work,volatile"
        return f"mount -nt overlay -o {options},{'redirect_dir=on' if self._root else 'userxattr'} overlay {name}"

    def _mounting(self, mounts: list[str]) -> list[str]:
        """Mounts live in a namespace of their own, so they end with the sandbox."""
        if not mounts:
            return []
        return [
            "unshare",
            "-m" if self._root else "-Urm",
            "sh",
            "-c",
            " && ".join([*mounts, 'exec "$@"']),
            "sh",
        ]

    def _arguments(self, layout: Layout, scratch: Path) -> list[str]:
        installing = layout.role == "setup"
        network = installing or layout.limits.network
        argv = [self._program, "--unshare-pid", "--unshare-ipc", "--unshare-uts", "--hostname", "sandbox"]
        argv += ["--as-pid-1", "--new-session", "--cap-drop", "ALL", *["--unshare-net"] * (not network)]
        if self._root:
            argv += ["--cap-add", "CAP_SETUID", "--cap-add", "CAP_SETGID", "--cap-add", "CAP_SETPCAP"]
        else:
            argv += ["--unshare-user", "--uid", str(AGENT_UID), "--gid", str(AGENT_UID)]
        argv += ["--proc", "/proc", *shield.covers(scratch / "empty"), "--dev", "/dev"]
        writable = {
            "/tmp": "tmp",
            "/var/tmp": "tmp",
            "/dev/shm": "shm",
            HOME: "home",
            layout.workdir: "workspace",
        }
        for target, name in writable.items():
            argv += [*parents(target), "--bind", str(scratch / name), target]
        argv += self._host.arguments(layout.shown, network=network, setup=installing)
        argv += [*parents(_PIPES), "--ro-bind", str(scratch / "pipes"), _PIPES]
        argv += ["--remount-ro", "/dev", "--remount-ro", "/", "--chdir", "/"]
        environment = variables(layout, self._host.path)
        for name, value in (environment | (network_variables() if installing else {})).items():
            argv += ["--setenv", name, value]
        return argv

    def _dropping_privileges(self) -> list[str]:
        """The commands between bubblewrap and the supervisor."""
        drop = ["setpriv", "--pdeathsig", "KILL"]
        if not self._root:
            return drop
        drop += [f"--reuid={AGENT_UID}", f"--regid={AGENT_UID}", "--clear-groups"]
        drop += ["--inh-caps=-all", "--bounding-set=-all"]
        # The kernel counts processes by user namespace. Without one each, sandboxes would share a limit.
        counted_apart = [*drop, "unshare", "--map-current-user"]
        if _succeeds([*counted_apart, "true"], Path("/")):
            return counted_apart
        log.warning("`max_processes` is not enforced: this system allows no user namespaces.")
        return drop

    def _can_overlay(self) -> bool:
        with cache.scratch() as scratch:
            for name in ("probe", "lower"):
                (scratch / name).mkdir()
            mount = self._overlay_mount(scratch, "probe", [scratch / "lower"])
            return _succeeds([*self._mounting([mount]), "true"], scratch)


class BubblewrapSandbox(Supervised):
    """The supervisor starts each process, on named pipes in a folder that only the host can change."""

    def __init__(
        self, layout: Layout, supervisor: Supervisor, pipes: Path, bounds: str, overlay: bool
    ) -> None:
        super().__init__(layout, supervisor, bounds)
        self.copy_on_write, self._pipes = overlay, pipes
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
                f"{{ echo >&3; {self.bounds}; cd {shlex.quote(self.layout.workdir)} 2>/dev/null; "
                f"{{ (exec {shlex.join(argv)} 2>&4 3>&- 4>&-); }} 4>&2 2>/dev/null; echo $? >&3; }} "
                f"<{inside}.in >{inside}.out 2>{inside}.err 3>{inside}.status & disown"
            )
            if not _wait_readable(ends[3], 60):
                raise SandboxError("The sandbox does not start processes.")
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
