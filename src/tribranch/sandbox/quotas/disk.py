"""Holding a sandbox to its share of the disk, and telling a disk that it filled from one that was short already.

File systems offer no quota without set-up, so what a sandbox wrote is measured: by host_disk.py or by remote_disk.py.
"""

import shlex
import time
from contextlib import suppress
from typing import NamedTuple

from tribranch.errors import SandboxError
from tribranch.sandbox.base import Sandbox
from tribranch.sandbox.process import Output, housekeep
from tribranch.settings import HOME

_LEAST_SHARE = 64 << 20
_FAIR_SHARE = 1 << 30
"""If a full disk cuts a sandbox's share to less than this, running out is the machine's fault."""
TO_GRADE = 256 << 20
_MOST_OUTPUT = 128 << 20

# gVisor still counts a link to a file that was deleted, so the name must tell.
LIST_DELETED = r"""
find /proc/[0-9]*/fd -maxdepth 1 -lname '* (deleted)' ! -lname '/memfd:*' -print0 |
  xargs -0r bash -c 'find -L "$@" -maxdepth 0 -type f -printf "%D:%i %b\n"' bash; :
"""
# Files keep their sizes, so a submission is as far over its limit as it was. As much as one may hold stays whole.
_MAKE_ROOM = r"""
{find} -type f -size +1M -printf '%s %p\0' | sort -zn | while IFS= read -rd '' line; do
  size=${{line%% *}}; file=${{line#* }}
  [[ $file == {workdir}/* ]] && (((kept += size) <= {most})) && continue
  chmod u+w "$file" && truncate -s 0 "$file" && truncate -s "$size" "$file"
done; :
"""


class DiskUsage(NamedTuple):
    written: int
    """By the sandbox, with the files that it deleted and still has open."""
    free: int


class Disk:
    def __init__(self, sandbox: Sandbox, name: str, room: int) -> None:
        """`room` is what was free when the sandbox started."""
        self.sandbox = sandbox
        self.room = room
        self.is_open = True
        self._name = name
        self._quota = sandbox.layout.limits.max_disk_mb << 20
        self._began = time.monotonic()
        self._left_for_grading = 0
        sandbox.quotas.held["disk"] = "watched"

    @property
    def allowed(self) -> int:
        """On a disk too small for the quota, one sandbox gets half of what is left."""
        return self._left_for_grading or self._share(_LEAST_SHARE)

    def end(self, usage: DiskUsage) -> None:
        """End the sandbox's processes. It is graded on what it left, unless it had too little room."""
        quotas = self.sandbox.quotas
        if not self.is_open or not quotas.in_our_hands.acquire(blocking=False):
            return
        try:
            # Whoever sees a process end must already find the reason.
            quotas.fault = self._fault(usage)
            quotas.is_disk_full = True
            with suppress(SandboxError):
                self.sandbox.end_processes()
                usage = self.once_ended(usage)
                quotas.fault = self._fault(usage)
                if not quotas.fault and usage.free < min(TO_GRADE, self.room // 4):
                    self._make_room()
            # What it left must still be taken and graded, so it is not ended again for the same files.
            self._left_for_grading = usage.written + TO_GRADE
        finally:
            quotas.in_our_hands.release()

    def once_ended(self, usage: DiskUsage) -> DiskUsage:
        """The measure to judge by, now that nothing runs."""
        return usage

    @property
    def places(self) -> str:
        """The folders that the sandbox can write to, for its own shell."""
        workdir = self.sandbox.layout.workdir
        apart = [] if workdir.startswith(f"{HOME}/") else [workdir]
        return shlex.join([HOME, *apart, "/tmp", "/var/tmp", "/dev/shm"])

    def find_written(self) -> str:
        """The start of a `find` for what the sandbox has written. No user can set a ctime."""
        return f"find {self.places} -uid $EUID -newerct '{time.monotonic() - self._began:.3f} seconds ago'"

    def ask(self, script: str) -> list[bytes]:
        """The lines that a script prints inside the sandbox."""
        output = Output(_MOST_OUTPUT)
        housekeep(self.sandbox, "measure the disk", script, stdout=output)
        return bytes(output).splitlines()

    def _share(self, least: int) -> int:
        return min(self._quota, max(self.room // 2, least))

    def _fault(self, usage: DiskUsage) -> str | None:
        if usage.written > self._share(_FAIR_SHARE):
            return None
        return f"{self._name} is nearly full. Make room on it."

    def _make_room(self) -> None:
        """A sandbox can outrun the measuring and leave no room to grade it. Its large files then lose their content."""
        layout = self.sandbox.layout
        script = _MAKE_ROOM.format(
            find=self.find_written(),
            workdir=shlex.quote(layout.workdir),
            most=layout.limits.max_submission_mb << 20,
        )
        housekeep(self.sandbox, "make room on the disk", script)


def total(files: list[bytes]) -> int:
    """The bytes of files that are listed as `DEVICE:INODE BLOCKS`. One that is listed twice counts once."""
    blocks = dict(line.partition(b" ")[::2] for line in files)
    return 512 * sum(int(count) for count in blocks.values() if count.isdigit())
