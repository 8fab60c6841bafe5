"""The one way in which a repository leaves its mirror: for an image, a cluster or an export.

The copy is built from the objects that its refs reach, so it holds nothing else.
"""

import os
import shutil
from collections.abc import Iterable, Mapping, Set
from pathlib import Path

from tribranch.repo import partial
from tribranch.repo.ancestry import newest
from tribranch.repo.clone import HEAD, STAMP, TITLE
from tribranch.repo.git import git, init
from tribranch.repo.mirror import Mirror
from tribranch.repo.objects import also_reading, lines

_PACKING = ("-q", "--threads=1", "--delta-base-offset")
"""With one thread the same refs give the same bytes, so an image's layer stays cached."""


def pack(mirror: Mirror, folder: Path, only: Mapping[str, str] | None = None) -> None:
    """Write a mirror that can be used where it lies. `only` names branches of one commit each."""
    listing = _start(mirror, folder, next(iter(only or ["main"])))
    if only:
        _copy_trees(mirror, folder, only)
    else:
        refs = _source_refs(mirror)
        _copy_history(mirror, folder, refs | mirror.parts.gather(list(refs.values())))
    (folder / STAMP).write_bytes(git(folder, "ls-remote", ".") if only else listing)


def pack_commits(mirror: Mirror, folder: Path, commits: Set[str], with_parents: Set[str]) -> None:
    """Write a mirror with only these commits, under their own hashes, and the branches and tags that name them."""
    _start(mirror, folder, "main")
    parents = git(mirror.path, "rev-list", "--parents", "--no-walk", "--stdin", stdin=lines(with_parents))
    kept = {*commits, *with_parents, *parents.decode().split()}
    refs = {f"refs/source/{commit}": commit for commit in sorted(kept)} | mirror.parts.found()
    listed = git(
        mirror.path,
        "rev-list",
        "--objects",
        "--no-walk",
        "--missing=allow-any",
        "--stdin",
        stdin=lines(refs.values()),
    )
    git(mirror.path, "pack-objects", *_PACKING, folder.resolve() / "objects/pack/pack", stdin=listed)
    refs |= {ref: commit for ref, commit in mirror.named.items() if commit in kept and ref != "HEAD"}
    (folder / "packed-refs").write_bytes(lines(f"{name} {ref}" for ref, name in sorted(refs.items())))
    (folder / "shallow").write_bytes(lines(sorted(kept - with_parents)))
    # As a file of its own, this ref also keeps refs/ from being an empty folder, which git would not carry.
    git(folder, "update-ref", HEAD, newest(mirror, kept))
    git(folder, "symbolic-ref", "HEAD", HEAD)
    (folder / STAMP).write_bytes(git(folder, "ls-remote", "."))


def check_out(mirror: Mirror, folder: Path) -> None:
    """Write an ordinary clone with no remote. No uncommitted or ignored file of the source gets in."""
    _start(mirror, folder / ".git", "main")
    _copy_history(mirror, folder / ".git", _source_refs(mirror))
    git(folder, "config", "core.bare", "false")
    branches = git(folder, "for-each-ref", "--points-at=HEAD", "--format=%(refname)", "refs/heads").split()
    git(folder, "symbolic-ref", "HEAD", os.fsdecode(branches[0]) if branches else "refs/source/HEAD")
    # The files are those of the pinned commit, and the index is that of the real one.
    git(folder, "read-tree", "--reset", "-u", *mirror.pin("HEAD"), variables=also_reading(mirror.path))
    git(folder, "reset", "-q")


def _start(mirror: Mirror, git_folder: Path, branch: str) -> bytes:
    mirror.refresh()
    git_folder.mkdir(parents=True, exist_ok=True)
    listing = (mirror.path / STAMP).read_bytes()
    init(git_folder, "--bare", f"--initial-branch={branch}", like=listing.split()[0].decode())
    (git_folder / TITLE).write_text(f"{mirror.title}\n", encoding="utf-8")
    return listing


def _copy_trees(mirror: Mirror, git_folder: Path, commits: Mapping[str, str]) -> None:
    """Give each named branch one commit, with the files of a commit of the mirror and none of its history."""
    names = (f"{mirror.whole(commit)}^{{tree}}" for commit in commits.values())
    roots = git(mirror.path, "rev-parse", *names).decode().split()
    _copy_objects(mirror, git_folder, roots)
    for branch, root in zip(commits, roots, strict=True):
        start = git(git_folder, "commit-tree", "-m", "Initial commit", root).decode().strip()
        git(git_folder, "update-ref", f"refs/heads/{branch}", start)


def _source_refs(mirror: Mirror) -> dict[str, str]:
    """Commits of our own making stay behind. They hold hidden tests, and are made again where they are needed."""
    listing = os.fsdecode(git(mirror.path, "for-each-ref", "--format=%(refname) %(objectname)"))
    refs = dict(line.split(" ") for line in listing.split("\n") if line)
    return {ref: name for ref, name in refs.items() if not ref.startswith(("refs/made/", "refs/parts/"))}


def _copy_history(mirror: Mirror, git_folder: Path, refs: dict[str, str]) -> None:
    _copy_objects(mirror, git_folder, refs.values())
    (git_folder / "packed-refs").write_bytes(lines(f"{name} {ref}" for ref, name in refs.items()))
    for name in ("HEAD", "shallow", partial.GAPS):
        if (mirror.path / name).exists():
            shutil.copyfile(mirror.path / name, git_folder / name)


def _copy_objects(mirror: Mirror, git_folder: Path, tips: Iterable[str]) -> None:
    options = list(_PACKING)
    if (mirror.path / partial.GAPS).exists():
        tips = partial.walk(mirror.path, tips)[0]
    else:
        options.append("--revs")
    git(mirror.path, "pack-objects", *options, git_folder.resolve() / "objects/pack/pack", stdin=lines(tips))
