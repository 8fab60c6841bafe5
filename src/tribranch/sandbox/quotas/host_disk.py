"""Measuring the sandboxes whose files and processes this machine sees, whenever its free space moves."""

import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path

from tribranch.base import cache
from tribranch.base.command import on_host
from tribranch.errors import SandboxError
from tribranch.sandbox.base import Sandbox
from tribranch.sandbox.quotas import memory
from tribranch.sandbox.quotas.disk import LIST_DELETED, TO_GRADE, Disk, DiskUsage, total
from tribranch.sandbox.quotas.watcher import Watcher

_IN_MEMORY = ("/memfd:", "/dev/zero", "/SYSV")


class HostDisk(Disk):
    def __init__(
        self,
        sandbox: Sandbox,
        folders: Callable[[], list[Path]],
        copied: list[Path],
        processes: memory.Processes | None,
    ) -> None:
        """`copied` are those of the folders that had files put into them before the start. These do not count.

        Without `processes`, the sandbox itself is asked what it has open: root in a container may not look there.
        """
        name = f"The disk that holds {cache.folder('scratch').parent}"
        super().__init__(sandbox, name, _free())
        self.folders = folders
        self.processes = processes
        self.at_start = sum(_sizes(copied).values()) if copied else 0

    @contextmanager
    def watching(self) -> Iterator[None]:
        self.sandbox.quotas.look_at_disk = self._look_if_short
        try:
            with _watcher.watching(self):
                yield
        finally:
            self.is_open = False

    def deleted_but_open(self, children: memory.Children) -> int:
        if self.processes:
            return _deleted_but_open(self.processes(children))
        with suppress(SandboxError):
            return total(self.ask(LIST_DELETED))
        return 0

    def _look_if_short(self) -> None:
        if _free() < TO_GRADE:
            _end_excess([self])


def _end_excess(disks: list[HostDisk]) -> None:
    folders = {disk: disk.folders() for disk in disks}
    sizes = _sizes(list(chain.from_iterable(folders.values())))
    children, _ = memory.process_table()
    for disk, own in folders.items():
        named = sum(sizes.get(folder, 0) for folder in own) - disk.at_start
        written = named + disk.deleted_but_open(children)
        if written > disk.allowed:
            disk.end(DiskUsage(written, _free()))


def _free() -> int:
    return shutil.disk_usage(cache.root()).free


def _sizes(folders: list[Path]) -> dict[Path, int]:
    """In a user namespace of its own, `du` also sees into folders that the sandbox has locked."""
    request = b"".join(os.fsencode(folder) + b"\0" for folder in dict.fromkeys(folders))
    for unlocking in ([] if os.geteuid() == 0 else ["unshare", "-Ur"], []):
        listing = on_host(*unlocking, "du", "-sk0", "--files0-from=-", input=request, check=False).stdout.data
        if listing:
            break
    lines = (line.split(b"\t", 1) for line in listing.split(b"\0")[:-1])
    return {Path(os.fsdecode(path)): int(size) << 10 for size, path in lines}


def _deleted_but_open(processes: Iterable[int]) -> int:
    """The bytes of the files that have no name any more, and that these processes hold open or mapped."""
    sizes = {}
    for pid in processes:
        for link in (*_links(f"/proc/{pid}/fd"), *_links(f"/proc/{pid}/map_files")):
            with suppress(OSError):
                target = os.readlink(link)
                if target.endswith(" (deleted)") and not target.startswith(_IN_MEMORY):
                    file = os.stat(link)
                    sizes[file.st_dev, file.st_ino] = 0 if file.st_nlink else file.st_blocks * 512
    return sum(sizes.values())


def _links(folder: str) -> list[str]:
    try:
        return [f"{folder}/{name}" for name in os.listdir(folder)]
    except OSError:
        return []


_watcher = Watcher(_free, _end_excess, step=32 << 20, patience=30)
