"""Holding a sandbox to its share of the disk. File systems offer no quota without set-up, so folders are measured."""

import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from tribranch.base import cache
from tribranch.base.command import on_host
from tribranch.errors import SandboxError
from tribranch.sandbox.base import Quotas
from tribranch.sandbox.quotas.watcher import Watcher

_LEAST_SHARE = 64 << 20
_FAIR_SHARE = 1 << 30
"""If a full disk cuts a sandbox's share to less than this, running out is the machine's fault."""
_TO_GRADE = 256 << 20


def _free() -> int:
    return shutil.disk_usage(cache.root()).free


@dataclass(eq=False)
class Disk:
    folders: list[Path]
    megabytes: int
    quotas: Quotas
    end_processes: Callable[[], None]
    copied: list[Path]
    """Those of the folders that had files put into them before the start. These files do not count."""

    def __post_init__(self) -> None:
        """On a disk too small for the quota, one sandbox gets half of what is left."""
        self.share = min(self.megabytes << 20, max(_free() // 2, _LEAST_SHARE))
        self.allowed = self.share + (sum(_sizes(self.copied).values()) if self.copied else 0)

    def end(self, used: int) -> None:
        quotas = self.quotas
        if not quotas.in_our_hands.acquire(blocking=False):
            return
        try:
            # What it left must still be taken and graded, so it is not ended again for the same files.
            quotas.is_disk_full, self.allowed = True, used + _TO_GRADE
            if self.share < min(self.megabytes << 20, _FAIR_SHARE):
                quotas.fault = f"The disk that holds {cache.root()} is nearly full. Make room on it."
            with suppress(SandboxError):
                self.end_processes()
        finally:
            quotas.in_our_hands.release()


def _sizes(folders: list[Path]) -> dict[Path, int]:
    """In a user namespace of its own, `du` also sees into folders that the sandbox has locked."""
    request = b"".join(os.fsencode(folder) + b"\0" for folder in folders)
    for unlocking in ([] if os.geteuid() == 0 else ["unshare", "-Ur"], []):
        listing = on_host(*unlocking, "du", "-sk0", "--files0-from=-", input=request, check=False).stdout.data
        if listing:
            break
    lines = (line.split(b"\t", 1) for line in listing.split(b"\0")[:-1])
    return {Path(os.fsdecode(path)): int(size) << 10 for size, path in lines}


def _end_excess(sandboxes: list[Disk]) -> None:
    found = _sizes([folder for sandbox in sandboxes for folder in sandbox.folders])
    for sandbox in sandboxes:
        if (used := sum(found.get(folder, 0) for folder in sandbox.folders)) > sandbox.allowed:
            sandbox.end(used)


limited = Watcher(_free, _end_excess, step=32 << 20, patience=30).watching
