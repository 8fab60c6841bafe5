"""The one place where workspaces are made, for agents and for test runs alike."""

import functools
import os
import shutil
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from tribranch.base import cache
from tribranch.errors import SandboxError
from tribranch.repo import sample
from tribranch.repo.git import without_credentials
from tribranch.repo.mirror import TOKEN, Mirror, absolute
from tribranch.repo.tree import Changes
from tribranch.runtime import dependencies
from tribranch.sandbox.base import Backend, Layout, Sandbox
from tribranch.sandbox.choose import choose
from tribranch.sandbox.files import Files
from tribranch.sandbox.shell import Shell
from tribranch.settings import Settings
from tribranch.workspace import transfer
from tribranch.workspace.snapshot import Snapshot
from tribranch.workspace.submission import Submission, capture
from tribranch.workspace.transfer import Listing

_MIN_FREE_BYTES = 16 << 20


@dataclass(frozen=True)
class Trees:
    """A task's three commits, pinned by hash."""

    baseline: str
    test: str
    golden: str


class Workspace:
    """A sandbox with a baseline in it, and the agent's ways of working there."""

    def __init__(self, sandbox: Sandbox, before: Listing) -> None:
        self.sandbox, self.before = sandbox, before
        self.shell, self.files = Shell(sandbox), Files(sandbox)


class Workspaces:
    """A project's repository and backend, shared by all its episodes and set up on first use."""

    def __init__(self, settings: Settings, owner: "Workspaces | None" = None) -> None:
        self.settings, self._owner = settings, owner
        self.find_image: Callable[[], str | None] = lambda: settings.image
        self._others: dict[str, Workspaces] = {}
        self._lock = threading.Lock()
        self._backend: Backend | None = None
        self._mirror: Mirror | None = None
        self._host_listing = functools.lru_cache(16)(self._list_on_host)

    @property
    def backend(self) -> Backend:
        if self._owner:
            return self._owner.backend
        with self._lock:
            self._backend = self._backend or choose(self.settings, self.find_image)
            return self._backend

    @property
    def mirror(self) -> Mirror:
        with self._lock:
            self._mirror = self._mirror or Mirror(self._source(), self.settings.secret(TOKEN))
            return self._mirror

    def of(self, repo: str | None) -> "Workspaces":
        """The same, for a task that names a repository of its own."""
        if self._owner:
            return self._owner.of(repo)
        if repo is None or repo == self.settings.repo:
            return self
        return self._others.setdefault(
            repo, Workspaces(self.settings.model_copy(update={"repo": repo}), self)
        )

    def unless_own(self, repo: str | None) -> str | None:
        """A repository from the command line, as a task file names it: not at all if it is the project's."""
        own = self.settings.repo and absolute(self.settings.repo, self.settings.root)
        return (
            None
            if repo is None or absolute(repo, Path()) == own
            else without_credentials(absolute(repo, Path()))
        )

    def at_once(self, wanted: int | None = None) -> int:
        """How many episodes to run together: by default one for each processor."""
        return 1 if self.backend.name == "uid" else wanted or max(2, os.cpu_count() or 1)

    def _source(self) -> str:
        repo, root = self.settings.repo, self.settings.root
        if repo is None:
            return str(sample.repository(root))
        return absolute(repo, root)

    def trees(self, baseline: str, test: str, golden: str) -> Trees:
        if not self.mirror.pinned.issuperset((baseline, test, golden)):
            self.mirror.refresh()
        commits = [self.mirror.resolve(ref) for ref in (baseline, test, golden)]
        for commit in commits:
            self.mirror.check_supported(commit)
        return Trees(*commits)

    def snapshot(self, baseline: str) -> Snapshot:
        return Snapshot.of(self.mirror, baseline, self.settings.keep)

    def layout(self, baseline: str | None, stop: threading.Event) -> Layout:
        """What a sandbox on this baseline holds. This is the step that fills the cache."""
        layout = Layout(self.settings.workdir, stop=stop)
        if baseline is None:
            return layout
        layout = replace(layout, tree=self.snapshot(baseline).tree)
        tree = self.mirror.tree(baseline)
        kept = dependencies.installed(self.backend, self.settings, self.mirror.name, tree, layout)
        return replace(layout, dependencies=kept)

    @contextmanager
    def open(
        self, baseline: str | None, role: Literal["agent", "tests"], stop: threading.Event
    ) -> Iterator[Workspace]:
        """A new workspace that holds the baseline, or nothing."""
        with self.backend.open(replace(self.layout(baseline, stop), role=role)) as sandbox:
            before: Listing = frozenset()
            if baseline and role == "agent":
                if sandbox.copy_on_write and sandbox.layout.tree:
                    before = self._host_listing(baseline, sandbox.layout.tree.stat().st_ctime_ns)
                else:
                    before = transfer.listing(sandbox, self._uncaptured(baseline))
            workspace = Workspace(sandbox, before)
            try:
                yield workspace
            finally:
                workspace.shell.close()
                workspace.files.close()

    def adopted(self, sandbox: Sandbox, baseline: str) -> Workspace:
        """A workspace that another harness made. Nothing is known of its files, so a capture reads them all."""
        return Workspace(
            sandbox, frozenset(line.replace(b" ", b" ?", 1) for line in self._list_on_host(baseline, 0))
        )

    def _list_on_host(self, baseline: str, _built: int) -> Listing:
        return transfer.host_listing(self.snapshot(baseline).tree, self._uncaptured(baseline))

    def _uncaptured(self, baseline: str) -> list[str]:
        """The kept paths, unless the baseline tracks something there."""
        tree = self.snapshot(baseline).tree
        return [path for path in self.settings.keep if not (tree / path).exists()]

    def lay(self, workspace: Workspace, baseline: str, changes: Changes) -> None:
        transfer.lay(workspace.sandbox, self.mirror.tree(baseline), changes)

    def capture(self, workspace: Workspace, baseline: str) -> Submission:
        """End every process of the agent's, then take its files."""
        workspace.sandbox.end_processes()
        workspace.shell.close()
        workspace.files.close()
        return capture(
            workspace.sandbox,
            self.snapshot(baseline),
            self.mirror.tree(baseline),
            workspace.before,
            self._uncaptured(baseline),
            self.settings.max_submission_mb,
        )

    def without_ignored(self, baseline: str, changes: Changes) -> Submission:
        """What `capture` would make of these changes."""
        tree = self.mirror.tree(baseline)
        ignored = self.snapshot(baseline).ignored([path for path in changes if path not in tree])
        return Submission(
            {path: file for path, file in changes.items() if path not in ignored}, tuple(sorted(ignored))
        )

    def check_health(self, layout: Layout) -> None:
        """Raise if the machine is in a state that makes right work fail."""
        if shutil.disk_usage(cache.folder("scratch")).free < _MIN_FREE_BYTES:
            raise SandboxError(
                f"The disk that holds {cache.folder('scratch').parent} is full. Make room on it."
            )
        for entry in (layout.tree and layout.tree.parent, layout.dependencies):
            if entry and not cache.intact(entry):
                raise SandboxError(
                    f"The cache entry {entry} was damaged while in use. Run the episode again."
                )
