"""A baseline as files, with a new repository of one commit: what every workspace starts from.

The repository is built, not pruned, so it holds no object that the baseline's tree does not reach.
"""

import os
import shutil
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from tribranch.base import cache
from tribranch.repo.git import git, init, join, split
from tribranch.repo.mirror import Mirror
from tribranch.repo.pack import copy_trees
from tribranch.repo.tree import LINK, REGULAR, Changes, Entry, File, Tree, as_glob
from tribranch.sandbox.base import AGENT_UID

_FORMAT = 1
_ALWAYS_IGNORED = ("__pycache__/", "*.py[co]", ".pytest_cache/")
# Only sizes and whole seconds are compared, so the index stays valid in a copy or an overlay.
_CONFIG = "[core]\ncheckStat = minimal\ntrustctime = false\n[user]\nname = Agent\nemail = agent@localhost\n"


@dataclass(frozen=True)
class Snapshot:
    path: Path
    entries: Tree
    keep: tuple[str, ...]

    @classmethod
    def of(cls, mirror: Mirror, commit: str, keep: tuple[str, ...]) -> "Snapshot":
        commit = mirror.whole(commit)
        path = cache.entry(
            "snapshots", cache.key(_FORMAT, commit, keep), lambda at: _build(at, mirror, commit, keep)
        )
        return cls(path, mirror.tree(commit), keep)

    @property
    def tree(self) -> Path:
        return self.path / "tree"

    @property
    def uncaptured(self) -> tuple[str, ...]:
        """The kept paths, unless the baseline tracks something there."""
        return tuple(path for path in self.keep if not (self.tree / path).exists())

    def ignored(self, paths: Iterable[str], changes: Changes) -> set[str]:
        """Which of these paths are new, and ignored both by the baseline's rules and by those that `changes` leave."""
        found = _ignored_by(self.path / "rules", [path for path in paths if path not in self.entries])
        rules = {path: file for path, file in changes.items() if is_ignore_file(path)}
        if not (found and rules):
            return found
        with cache.scratch() as scratch:
            shutil.copytree(self.path / "rules", scratch, dirs_exist_ok=True)
            for path, file in rules.items():
                # No link is made here, so none is followed. Where a folder is in the way, git finds no rules either.
                with suppress(OSError):
                    (scratch / path).parent.mkdir(parents=True, exist_ok=True)
                    (scratch / path).write_bytes(file.data if file and file.mode != LINK else b"")
            return _ignored_by(scratch, list(found))

    def check(self, changes: Changes) -> None:
        """An overlay shows damage to the cached tree as the agent's work. So look at each changed file there."""
        for path in changes:
            if not _is_as_committed(self.tree / path, self.entries.get(path)):
                cache.discard(self.path)
                raise cache.damaged(self.path)


def is_ignore_file(path: str) -> bool:
    return path.rpartition("/")[2] == ".gitignore"


def _ignored_by(rules: Path, paths: list[str]) -> set[str]:
    if not paths:
        return set()
    request = join([f"./{path}" for path in paths])
    found = git(rules, "check-ignore", "--no-index", "-z", "--stdin", stdin=request, allow=1)
    return {path.removeprefix("./") for path in split(found)}


def _is_as_committed(path: Path, entry: Entry | None) -> bool:
    if entry is None:
        # The baseline may have a folder of that name, or a link above it.
        return not (os.path.isfile(path) and os.path.realpath(path) == os.path.abspath(path))
    try:
        data = os.fsencode(os.readlink(path)) if entry.mode == LINK else path.read_bytes()
    except OSError:
        return False
    return File(entry.mode, data).matches(entry)


def _build(path: Path, mirror: Mirror, commit: str, keep: tuple[str, ...]) -> None:
    tree, rules = path / "tree", path / "rules"
    kept = ["/" + as_glob(name) for name in keep]
    kept += ["/target/"] * ("Cargo.toml" in mirror.tree(commit))
    for folder in (tree, rules):
        folder.mkdir()
        init(folder, "--initial-branch=main", like=commit)
        (folder / ".git/info/exclude").write_text("\n".join([*_ALWAYS_IGNORED, *kept, ""]))

    with mirror.reading():
        copy_trees(mirror, tree / ".git", {"main": commit})
    git(tree, "read-tree", "--reset", "-u", "HEAD")
    with (tree / ".git/config").open("a") as config:
        config.write(_CONFIG)

    for name, entry in mirror.tree(commit).items():
        # An index no newer than its files makes git read them all again, in every episode.
        written = (tree / name).lstat().st_mtime - 2
        os.utime(tree / name, (written, written), follow_symlinks=False)
        if is_ignore_file(name) and entry.mode == REGULAR:
            (rules / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(tree / name, rules / name)
    git(tree, "update-index", "-q", "--refresh")
    if os.geteuid() == 0:
        for item in (tree, *tree.rglob("*")):
            os.lchown(item, AGENT_UID, AGENT_UID)
