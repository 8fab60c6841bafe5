"""A baseline as files, with a new repository of one commit: what every workspace starts from.

The repository is built, not pruned, so it holds no object that the baseline's tree does not reach. Baselines of
one repository share their files and their packs, by hard links.
"""

import os
import shutil
import time
from collections.abc import Iterable
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from tribranch.base import cache
from tribranch.base.lazy import cached_property
from tribranch.errors import SandboxError
from tribranch.languages import toolchains
from tribranch.repo.checkout import Owner, check_out
from tribranch.repo.git import init
from tribranch.repo.ignoring import ignored_by, is_ignore_file, write_rules
from tribranch.repo.mirror import Mirror
from tribranch.repo.tree import LINK, REGULAR, Changes, Entry, File, as_glob, differing
from tribranch.sandbox.base import AGENT_UID, GIT_IDENTITY
from tribranch.settings import DEFAULT_KEEP

_FORMAT = 2
_LONG_AGO = 1_577_836_800
"""Every file has this time, or the newest would stand out."""
_LEAST_ROOM = 32 << 20


class Snapshot:
    """Nothing is written until `tree` is asked for. From then on, this keeps those files in the cache."""

    def __init__(self, mirror: Mirror, commit: str, keep: tuple[str, ...]) -> None:
        self._mirror = mirror
        self._commit = mirror.whole(commit)
        self.keep = keep
        self.entries = mirror.tree(self._commit)

    @cached_property
    def held(self) -> cache.Held:
        name = f"{self._family}-{self._commit}"
        if not (self._is_private or (cache.folder("snapshots") / name).exists()):
            # The first of a family goes alone. Those that were built beside it would have nothing to share.
            with cache.locked(cache.folder("unpacking") / self._family):
                if not self._relatives():
                    cache.entry("snapshots", name, self._build)
        while True:
            path = cache.entry("snapshots", name, self._build)
            with cache.locked(path):
                if path.exists():
                    return cache.Held(path)

    @property
    def tree(self) -> Path:
        return self.held.path / "tree"

    @cached_property
    def uncaptured(self) -> tuple[str, ...]:
        """The kept paths, unless the baseline tracks something there."""
        return tuple(path for path in self.keep if not (self.tree / path).exists())

    def ignored(self, paths: Iterable[str], changes: Changes) -> set[str]:
        """Which of these paths are new, and ignored both by the baseline's rules and by those that `changes` leave."""
        if not (new := [path for path in paths if path not in self.entries]):
            return set()
        found = ignored_by(self._rules(), new)
        rules = {path: file for path, file in changes.items() if is_ignore_file(path)}
        if not (found and rules):
            return found
        with cache.scratch() as scratch:
            shutil.copytree(self._rules(), scratch, dirs_exist_ok=True)
            write_rules(scratch, rules)
            return ignored_by(scratch, list(found))

    def check(self, changes: Changes) -> None:
        """An overlay shows damage to the cached tree as the agent's work. So look at each changed file there."""
        for path in changes:
            if not _is_as_committed(self.tree / path, self.entries.get(path)):
                cache.discard(self.held.path)
                raise cache.Damaged(self.held.path)

    def _rules(self) -> Path:
        """A repository with nothing but the baseline's ignore rules."""
        named = filter(is_ignore_file, self.entries)
        files = {path: self.entries[path] for path in named if self.entries[path].mode == REGULAR}

        def build(folder: Path) -> None:
            self._init(folder)
            write_rules(folder, {**self._mirror.read(files)})

        return cache.entry("rules", cache.key(_FORMAT, files, self._excluded), build, few_files=True)

    @property
    def _excluded(self) -> list[str]:
        return [
            *(f"{folder}/" for folder in toolchains.CACHES),
            *("/" + as_glob(name) for name in self.keep),
            *toolchains.gathered(lambda toolchain: toolchain.products(self.entries)),
        ]

    def _init(self, folder: Path) -> None:
        init(folder, "--initial-branch=main", like=self._commit)
        (folder / ".git/info/exclude").write_text("\n".join([*self._excluded, ""]))

    @cached_property
    def _family(self) -> str:
        """Snapshots of one family share their files, unless they are private."""
        return cache.key(_FORMAT, self._mirror.name, self.keep, self._is_private)[:16]

    @cached_property
    def _keeps_builds(self) -> bool:
        """What `setup` compiled on one baseline must look older than the files of the next, or it is not rebuilt."""
        return not set(self.keep) <= set(DEFAULT_KEEP)

    @cached_property
    def _is_private(self) -> bool:
        """In a baseline with an injected bug, the one file with no second link would give the place away."""
        original = self._mirror.original(self._commit)
        if self._keeps_builds or original == self._commit:
            return self._keeps_builds
        before = self._mirror.tree(original)
        return any(path in before for path in differing(before, self.entries))

    def _relatives(self) -> list[cache.Use]:
        return [use for use in cache.uses(f"snapshots/{self._family}-*") if use.size]

    def _build(self, path: Path) -> None:
        (tree := path / "tree").mkdir()
        self._init(tree)
        family = self._relatives()
        with ExitStack() as stack:
            sibling = None
            if family and not self._is_private:
                with suppress(SandboxError):
                    held = stack.enter_context(closing(cache.Held(family[-1].path)))
                    sibling = held.path / "tree" if cache.intact(held.path) else None
            written = time.time() - 2 if self._keeps_builds else _LONG_AGO
            size = check_out(
                self._mirror, self._commit, tree, sibling, written, Owner(AGENT_UID, GIT_IDENTITY)
            )
        # The largest has paid for the files that all share. The others may together take half as much as a tree.
        largest = None if self._is_private else max(family, key=lambda use: use.size, default=None)
        if not self._keeps_builds:
            cache.shrink([use for use in family if use is not largest], max(size // 2, _LEAST_ROOM))


def _is_as_committed(path: Path, entry: Entry | None) -> bool:
    if entry is None:
        # The baseline may have a folder of that name, or a link above it.
        return not (os.path.isfile(path) and os.path.realpath(path) == os.path.abspath(path))
    try:
        data = os.fsencode(os.readlink(path)) if entry.mode == LINK else path.read_bytes()
    except OSError:
        return False
    return File(entry.mode, data).matches(entry)
