"""A sandbox with a baseline in it, and the ways of working there."""

import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Self

from tribranch.base import cache
from tribranch.errors import SandboxError
from tribranch.repo.tree import Changes
from tribranch.runtime import services
from tribranch.sandbox import transfer
from tribranch.sandbox.base import Sandbox
from tribranch.sandbox.files import Files
from tribranch.sandbox.shell import Shell
from tribranch.sandbox.strain import Strain
from tribranch.workspace.snapshot import Snapshot
from tribranch.workspace.submission import Submission, capture


class Workspace:
    def __init__(
        self,
        sandbox: Sandbox,
        snapshot: Snapshot | None,
        held: Sequence[cache.Held] = (),
        strain: Strain | None = None,
    ) -> None:
        """A workspace with no snapshot started empty. `held` are the cache entries that it stands on."""
        self.sandbox = sandbox
        self._snapshot = snapshot
        self._held = held
        self.strain = strain or Strain()
        self._has_lost_services = False
        self.shell = Shell(sandbox, self._lose_services)
        self.files = Files(sandbox)
        self._before: transfer.Listing = frozenset()
        self.began = time.time()

    def watched(self) -> Self:
        """Note the files as they are now, so that `capture` can tell what changed."""
        snapshot = self._snapshot
        if snapshot and self.sandbox.written and snapshot.uncaptured == snapshot.keep:
            folders = [snapshot.tree, *(layer / "workspace" for layer in self.sandbox.layout.layers)]
            self._before = frozenset().union(
                *(transfer.host_listing(folder, snapshot.uncaptured) for folder in folders)
            )
        elif snapshot:
            self._before = transfer.listing(self.sandbox, snapshot.uncaptured)
        return self

    def adopted(self) -> Self:
        """For a workspace that another harness made. Nothing is known of its files, so `capture` reads them all."""
        assert self._snapshot
        lines = transfer.host_listing(self._snapshot.tree, self._snapshot.uncaptured)
        self._before = frozenset(line.replace(b" ", b" ?", 1) for line in lines)
        return self

    def _lose_services(self) -> None:
        self._has_lost_services = True

    def revive_services(self) -> None:
        """Start those again that ended with all other processes. If the agent has broken one, that is no fault."""
        if self._has_lost_services:
            self._has_lost_services = False
            with suppress(services.NotStarted):
                services.start(self.sandbox)

    def lay(self, changes: Changes) -> None:
        transfer.lay(self.sandbox, changes)

    def capture(self) -> Submission:
        """End every process of the agent's, then take its files."""
        assert self._snapshot
        self.sandbox.quotas.look_at_disk()
        with self.sandbox.quotas.in_our_hands:
            self.sandbox.end_processes()
            self._lose_services()
            self.close()
            submission = capture(self.sandbox, self._snapshot, self._before)
        self.check()
        self.check_had_room()
        self._snapshot.check(submission.changes)
        return submission

    def check(self) -> None:
        """Raise if the disk ran short, or if another process has found damage in what this workspace was made from."""
        if fault := self.sandbox.quotas.fault:
            raise SandboxError(fault)
        for entry in self._held:
            entry.check()

    def check_had_room(self) -> None:
        """Raise if the disk was full at any time. With no quota, the agent could have filled it to escape its 0."""
        if "disk" in self.sandbox.quotas.held and self.strain.filled_disk_of(self.sandbox):
            raise SandboxError(
                f"The disk that holds {cache.root()} was full, so work in the sandbox may be lost. Make room on it."
            )

    def close(self) -> None:
        self.shell.close()
        self.files.close()
