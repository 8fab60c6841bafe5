"""The one way in which a repository leaves its mirror: for a workspace, an image, a cluster or an export.

The copy is built from the objects that its refs reach, so it holds nothing else.
"""

import os
import shutil
from collections.abc import Mapping
from pathlib import Path

from tribranch.repo.git import git, init
from tribranch.repo.mirror import STAMP, Mirror


def pack(mirror: Mirror, folder: Path, only: Mapping[str, str] | None = None) -> None:
    """Write a mirror that can be used where it lies. `only` is as for `copy_trees`."""
    mirror.refresh()
    folder.mkdir(parents=True, exist_ok=True)
    listing = (mirror.path / STAMP).read_bytes()
    init(
        folder, "--bare", f"--initial-branch={next(iter(only or ['main']))}", like=listing.split()[0].decode()
    )
    if only:
        copy_trees(mirror, folder, only)
    else:
        _copy_history(mirror, folder)
    (folder / STAMP).write_bytes(git(folder, "ls-remote", ".") if only else listing)


def check_out(mirror: Mirror, folder: Path) -> None:
    """Write an ordinary clone with no remote. No uncommitted or ignored file of the source gets in."""
    pack(mirror, folder / ".git")
    (folder / ".git" / STAMP).unlink()
    git(folder, "config", "core.bare", "false")
    branches = git(folder, "for-each-ref", "--points-at=HEAD", "--format=%(refname)", "refs/heads").split()
    git(folder, "symbolic-ref", "HEAD", os.fsdecode(branches[0]) if branches else "refs/source/HEAD")
    git(folder, "reset", "-q", "--hard")


def copy_trees(mirror: Mirror, git_folder: Path, commits: Mapping[str, str]) -> None:
    """Give each named branch one commit, with the files of a commit of the mirror and none of its history."""
    roots = git(mirror.path, "rev-parse", *(f"{commit}^{{tree}}" for commit in commits.values()))
    _copy_objects(mirror, git_folder, roots)
    for branch, root in zip(commits, roots.decode().split(), strict=True):
        start = git(git_folder, "commit-tree", "-m", "Initial commit", root).decode().strip()
        git(git_folder, "update-ref", f"refs/heads/{branch}", start)


def _copy_history(mirror: Mirror, git_folder: Path) -> None:
    """Commits of our own making stay behind. They hold hidden tests, and are made again where they are needed."""
    lines = git(mirror.path, "for-each-ref", "--format=%(objectname) %(refname)").splitlines(keepends=True)
    refs = [line for line in lines if b" refs/made/" not in line]
    _copy_objects(mirror, git_folder, b"".join(line.split()[0] + b"\n" for line in refs))
    (git_folder / "packed-refs").write_bytes(b"".join(refs))
    for name in ("HEAD", "shallow"):
        if (mirror.path / name).exists():
            shutil.copyfile(mirror.path / name, git_folder / name)


def _copy_objects(mirror: Mirror, git_folder: Path, wanted: bytes) -> None:
    """With one thread the same refs give the same bytes, so an image's layer stays cached."""
    target = git_folder.resolve() / "objects/pack/pack"
    git(
        mirror.path,
        "pack-objects",
        "-q",
        "--revs",
        "--threads=1",
        "--delta-base-offset",
        target,
        stdin=wanted,
    )
