"""A baseline as files, with a new repository of one commit: what every workspace starts from.

The repository is built, not pruned, so it holds no object that the baseline's tree does not reach.
"""

import os
import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from tribranch.base import cache
from tribranch.repo.git import git, init, join, split
from tribranch.repo.mirror import Mirror
from tribranch.repo.pack import copy_trees
from tribranch.repo.tree import REGULAR, Tree, as_glob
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

    def ignored(self, paths: Iterable[str]) -> set[str]:
        """Which of these paths are new, and ignored by the baseline's own rules."""
        if not (request := join([f"./{path}" for path in paths if path not in self.entries])):
            return set()
        found = git(
            self.path / "rules", "check-ignore", "--no-index", "-z", "--stdin", stdin=request, allow=1
        )
        return {path.removeprefix("./") for path in split(found)}


def _build(path: Path, mirror: Mirror, commit: str, keep: tuple[str, ...]) -> None:
    tree, rules = path / "tree", path / "rules"
    kept = ["/" + as_glob(name) for name in keep]
    kept += ["/target/"] * ("Cargo.toml" in mirror.tree(commit))
    for folder in (tree, rules):
        folder.mkdir()
        init(folder, "--initial-branch=main", like=commit)
        (folder / ".git/info/exclude").write_text("\n".join([*_ALWAYS_IGNORED, *kept, ""]))

    copy_trees(mirror, tree / ".git", {"main": commit})
    git(tree, "read-tree", "--reset", "-u", "HEAD")
    with (tree / ".git/config").open("a") as config:
        config.write(_CONFIG)

    for name, entry in mirror.tree(commit).items():
        # An index no newer than its files makes git read them all again, in every episode.
        written = (tree / name).lstat().st_mtime - 2
        os.utime(tree / name, (written, written), follow_symlinks=False)
        if name.rpartition("/")[2] == ".gitignore" and entry.mode == REGULAR:
            (rules / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(tree / name, rules / name)
    git(tree, "update-index", "-q", "--refresh")
    if os.geteuid() == 0:
        for item in (tree, *tree.rglob("*")):
            os.lchown(item, AGENT_UID, AGENT_UID)
