"""A cgroup for each sandbox, where this process may make one: as root, or where systemd has delegated them."""

import functools
import itertools
import os
import re
import shlex
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from tribranch.task.runtime import Limits

MOUNT = Path("/sys/fs/cgroup")
OWN = Path("/proc/self/cgroup")
_PERIOD = 100_000
_numbers = itertools.count()


@dataclass
class Group:
    folders: dict[str, Path] = field(default_factory=dict)
    """By controller. With cgroups of version 2, they are all one."""

    @property
    def joining(self) -> list[str]:
        """Shell commands with which a process enters. Moving one thread spares the kernel a wait of 10 ms."""
        commands = []
        for folder in set(self.folders.values()):
            name = "tasks" if (folder / "tasks").exists() else "cgroup.procs"
            commands.append(f"echo 0 >{shlex.quote(str(folder / name))}")
        return commands

    def ran_out_of_memory(self) -> bool:
        """A kill also counts when the whole machine ran short, so the cgroup must have reached its own limit."""
        folder = self.folders["memory"]
        if (folder / "memory.events").exists():
            events = (folder / "memory.events").read_text()
            return all(re.search(rf"(?m)^{event} [1-9]", events) for event in ("oom", "oom_kill"))
        if not re.search(r"(?m)^oom_kill [1-9]", (folder / "memory.oom_control").read_text()):
            return False
        peak = int((folder / "memory.max_usage_in_bytes").read_text())
        return peak > 0.9 * int((folder / "memory.limit_in_bytes").read_text())


@contextmanager
def group(limits: Limits) -> Iterator[Group]:
    """A new cgroup, with those controllers that we may use. Leave the context only after its processes end."""
    made = Group()
    name = f"tribranch-{_namespace()}-{os.getpid()}-{next(_numbers)}"
    try:
        for controller, parent in parents().items():
            with suppress(OSError):
                (parent / name).mkdir(exist_ok=True)
                _limit(controller, parent / name, limits)
                made.folders[controller] = parent / name
        yield made
    finally:
        for parent in parents().values():
            with suppress(OSError):
                (parent / name).rmdir()


def _limit(controller: str, folder: Path, limits: Limits) -> None:
    is_first_version = (folder / "tasks").exists()
    memory = str(limits.max_memory_mb << 20)
    if controller == "memory":
        (folder / ("memory.limit_in_bytes" if is_first_version else "memory.max")).write_text(memory)
        swap, most = ("memory.memsw.limit_in_bytes", memory) if is_first_version else ("memory.swap.max", "0")
        if (folder / swap).exists():
            (folder / swap).write_text(most)
    elif limits.max_processors:
        quota = max(1000, round(limits.max_processors * _PERIOD))
        if is_first_version:
            (folder / "cpu.cfs_quota_us").write_text(str(quota))
        else:
            (folder / "cpu.max").write_text(f"{quota} {_PERIOD}")


@functools.cache
def parents() -> dict[str, Path]:
    """Where our cgroups go, for each controller. Those that a killed process left there are removed."""
    found: dict[str, Path] = {}
    with suppress(OSError):
        for line in OWN.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if controllers:
                found |= {name: MOUNT / name / path[1:] for name in controllers.split(",")}
            elif (MOUNT / "cgroup.controllers").exists():
                found |= _unified(MOUNT / path[1:])
    found = {name: path for name, path in found.items() if name in ("memory", "cpu")}
    found = {name: path for name, path in found.items() if os.access(path, os.W_OK)}
    for parent in found.values():
        for leftover in parent.glob(f"tribranch-{_namespace()}-*"):
            if not Path("/proc", leftover.name.split("-")[2]).exists():
                with suppress(OSError):
                    leftover.rmdir()
    return found


def _unified(own: Path) -> dict[str, Path]:
    """Version 2 lets no cgroup with processes limit its children, so ours go beside this process's own.

    If its own has a limit, none is made, since a sandbox beside it would escape that limit.
    """
    limits = (own / name for name in ("memory.max", "cpu.max"))
    if own != MOUNT and any(not file.read_text().startswith("max") for file in limits if file.exists()):
        return {}
    parent = own if own == MOUNT else own.parent
    is_ours = os.access(parent / "cgroup.procs", os.W_OK)
    return dict.fromkeys((parent / "cgroup.subtree_control").read_text().split() if is_ours else (), parent)


@functools.cache
def _namespace() -> int:
    """A process id means something only in its namespace."""
    return os.stat("/proc/self/ns/pid").st_ino
