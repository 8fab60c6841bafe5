"""What the machine did to a sandbox, as opposed to what the sandbox did to itself by passing a limit."""

import re
import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from tribranch.base import cache
from tribranch.base.command import CommandResult, Exit
from tribranch.base.text import tail
from tribranch.sandbox.base import Sandbox
from tribranch.sandbox.quotas.watcher import Watcher

KILLED = tuple(128 + number for number in (signal.SIGHUP, signal.SIGINT, signal.SIGKILL, signal.SIGTERM))
"""Exit codes of a program that was ended from outside. A crash of its own has another."""
SIGNALLED = "was ended by a signal"
"""By one that can be handled. A test of a handler sends that to itself."""
KILLED_CHILD = re.compile(
    r"(?i:signal:? (9|15|killed|terminated|SIGKILL|SIGTERM)\b)|(^|\d )Killed\b|\] Error 137$", re.M
)
"""How gcc, go, cargo, bash and make say so. Each then ends with a status of its own."""
FULL_DISK = re.compile(r"No space left on device|Disk quota exceeded|\bENOSPC\b", re.I)


def _kills_for_memory() -> int:
    """How many processes the kernel has ended for lack of memory, on the whole machine."""
    with suppress(OSError, IndexError):
        return int(Path("/proc/vmstat").read_text().partition("\noom_kill ")[2].split()[0])
    return 0


@dataclass(eq=False)
class Strain:
    """What the machine has been through since this was made."""

    disk_was_full: bool = field(default_factory=cache.is_disk_full)
    _kills: int = field(default_factory=_kills_for_memory)

    @property
    def memory_ran_short(self) -> bool:
        return _kills_for_memory() > self._kills

    def filled_disk_of(self, sandbox: Sandbox) -> bool:
        """Whether the disk was full at any time, and not by this sandbox's doing."""
        if not (self.disk_was_full or cache.is_disk_full()):
            return False
        sandbox.quotas.look_at_disk()
        return not sandbox.quotas.is_disk_full


def _note_full_disk(watched: list[Strain]) -> None:
    if cache.is_disk_full():
        for strain in watched:
            strain.disk_was_full = True


_watcher = Watcher(cache.is_disk_full, _note_full_disk, step=0, patience=0)


@contextmanager
def watched() -> Iterator[Strain]:
    """Another program may fill the disk and free it again before a sandbox is done."""
    with _watcher.watching(Strain()) as strain:
        yield strain


def disturbance(sandbox: Sandbox, done: CommandResult) -> str | None:
    """What seems to have ended a command that broke off, unless that was a limit of its sandbox."""
    last_words = tail(done.stdout + done.stderr, 10)
    if sandbox.quotas.is_disk_full:
        return None
    if FULL_DISK.search(last_words):
        return "found the disk full"
    if done.status in KILLED and done.status != Exit.KILLED:
        return SIGNALLED
    if done.status in KILLED or KILLED_CHILD.search(last_words):
        return None if sandbox.quotas.ran_out_of_memory() else "was killed"
    return None
