"""Measuring a sandbox from inside, every few seconds, where this machine cannot see its files."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from tribranch.errors import SandboxError
from tribranch.sandbox.base import Sandbox
from tribranch.sandbox.quotas.disk import LIST_DELETED, Disk, DiskUsage, total

SECONDS = 5
_FULL = 16 << 20
_UNLOCK = r"find {places} -uid $EUID -type d ! -perm -500 -exec chmod u+rx {{}} \; ;"
_LIST_WRITTEN = r"stat -fc '%a %S' . || exit; {find} -printf '%D:%i %b\n'"


class RemoteDisk(Disk):
    def __init__(self, sandbox: Sandbox) -> None:
        super().__init__(sandbox, "The sandbox's disk", 0)

    @contextmanager
    def watching(self) -> Iterator[None]:
        over = threading.Event()

        def watch() -> None:
            spent = 0.0
            # However many files there are, measuring takes at most a tenth of the time.
            while not over.wait(max(SECONDS, 9 * spent)):
                began = time.monotonic()
                self._look()
                spent = time.monotonic() - began

        self.sandbox.quotas.look_at_disk = self._look
        threading.Thread(target=watch, name="disk", daemon=True).start()
        try:
            yield
        finally:
            self.is_open = False
            over.set()

    def once_ended(self, usage: DiskUsage) -> DiskUsage:
        """A running sandbox can hide files, or meddle with the measuring. What its end set free was its own."""
        after = self._measure(_UNLOCK.format(places=self.places))
        set_free = after.free - usage.free
        return DiskUsage(max(usage.written, after.written + set_free), after.free)

    def _look(self) -> None:
        # A measuring that was killed says nothing, and the sandbox's own commands report a sandbox that died.
        with suppress(SandboxError, OSError, ValueError):
            usage = self._measure()
            has_run_out = usage.free < _FULL and not self.sandbox.quotas.is_disk_full
            if has_run_out or usage.written > self.allowed:
                self.end(usage)

    def _measure(self, first: str = "") -> DiskUsage:
        disk, *files = self.ask(first + _LIST_WRITTEN.format(find=self.find_written()) + LIST_DELETED)
        blocks, block_size = map(int, disk.split())
        usage = DiskUsage(total(files), blocks * block_size)
        self.room = max(self.room, usage.written + usage.free)
        return usage
