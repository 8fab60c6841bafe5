"""Holding a sandbox to its share of the disk. File systems offer no quota without set-up, so folders are measured."""

import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from tribranch.base import cache
from tribranch.base.command import on_host
from tribranch.errors import SandboxError
from tribranch.sandbox.base import Quotas
from tribranch.sandbox.quotas.watcher import Watcher

_LEAST_SHARE = 64 << 20
_TO_GRADE = 256 << 20


def _free() -> int:
    return shutil.disk_usage(cache.root()).free


@dataclass(eq=False)
class Disk:
    folders: list[Path]
    megabytes: int
    quotas: Quotas
    end_processes: Callable[[], None]
    allowed: int = field(init=False)

    def __post_init__(self) -> None:
        """On a disk too small for the quota, one sandbox gets half of what is left."""
        self.allowed = min(self.megabytes << 20, max(_free() // 2, _LEAST_SHARE))


def _sizes(folders: list[Path]) -> dict[Path, int]:
    """In a user namespace of its own, `du` also sees into folders that the sandbox has locked."""
    request = b"".join(os.fsencode(folder) + b"\0" for folder in folders)
    for unlocking in ([] if os.geteuid() == 0 else ["unshare", "-Ur"], []):
        if listing := on_host(
            *unlocking, "du", "-sk0", "--files0-from=-", input=request, check=False
        ).stdout.data:
            break
    lines = (line.split(b"\t", 1) for line in listing.split(b"\0")[:-1])
    return {Path(os.fsdecode(path)): int(size) << 10 for size, path in lines}


def _end_excess(sandboxes: list[Disk]) -> None:
    found = _sizes([folder for sandbox in sandboxes for folder in sandbox.folders])
    for sandbox in sandboxes:
        if (used := sum(found.get(folder, 0) for folder in sandbox.folders)) > sandbox.allowed:
            # What it left must still be taken and graded, so it is not ended again for the same files.
            sandbox.quotas.is_disk_full, sandbox.allowed = True, used + _TO_GRADE
            with suppress(SandboxError):
                sandbox.end_processes()


limited = Watcher(_free, _end_excess, step=32 << 20, patience=30).watching
