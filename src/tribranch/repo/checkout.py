"""Writing a commit's files and objects into a new repository, with hard links for what a sibling has too."""

import os
import zlib
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from tribranch.base import cache
from tribranch.base.command import on_host
from tribranch.repo.git import git, join, split
from tribranch.repo.mirror import Mirror
from tribranch.repo.objects import also_reading, lines
from tribranch.repo.tree import LINK, Tree

# Only sizes and whole seconds are compared, so the index stays valid in a copy or an overlay.
_CONFIG = "[core]\ncheckStat = minimal\ntrustctime = false\n[gc]\nautoPackLimit = 0\n"
_PACK_BYTES = 1 << 20
_MOST_PACKS = 32


class Owner(NamedTuple):
    """Who will work in the repository."""

    uid: int
    config: str
    """Added to its .git/config."""


def check_out(
    mirror: Mirror, commit: str, tree: Path, sibling: Path | None, time: float, owner: Owner
) -> int:
    """Returns the size of the files. Their `time` must be past, or git reads them all again in every episode."""
    entries = mirror.tree(commit)
    reading = also_reading(mirror.path)
    with mirror.reading():
        git(tree, "read-tree", commit, variables=reading)
        fresh = _link(entries, sibling, tree) if sibling else list(entries)
        git(tree, "checkout-index", "-fz", "--stdin", stdin=join(fresh), variables=reading)
        for name in mirror.committed(commit).keys() - entries.keys():  # submodules that were left empty
            (tree / name).mkdir(parents=True, exist_ok=True)
        sizes = {name: os.lstat(f"{tree}/{name}").st_size for name in entries}
        root = git(mirror.path, "rev-parse", f"{commit}^{{tree}}").decode().strip()
        # A submodule that was left empty is listed as a folder, but its commit is another repository's.
        listed = (line.split()[1:3] for line in split(git(mirror.path, "ls-tree", "-rdz", root)))
        folders = {root, *(name for kind, name in listed if kind == "tree")}
        written = [*entries, ".git/HEAD", ".git/index", ".git/refs/heads/main", ".git/info/exclude"]
        for objects in (folders, *_packs(entries, sizes)):
            written += _add_pack(mirror, sorted(objects), tree, sibling)
    first = git(tree, "commit-tree", "-m", "Initial commit", root).decode().strip()
    git(tree, "update-ref", "refs/heads/main", first)
    with (tree / ".git/config").open("a") as config:
        config.write(_CONFIG + owner.config)
    for name in fresh:
        os.utime(f"{tree}/{name}", (time, time), follow_symlinks=False)
    git(tree, "update-index", "-q", "--refresh")
    if os.geteuid() == 0:
        on_host("chown", "-hR", "--from=0", f"{owner.uid}:{owner.uid}", tree)
    cache.check_whole(tree, written)
    return sum(sizes.values())


def _link(entries: Tree, sibling: Path, tree: Path) -> list[str]:
    """Returns the files that could not be linked."""
    listing = split(git(tree, "ls-files", "-sz", variables={"GIT_INDEX_FILE": str(sibling / ".git/index")}))
    theirs = {}
    for line in listing:
        about, _, name = line.partition("\t")
        theirs[name] = tuple(about.split()[:2])
    fresh = []
    folders = {""}
    for name, entry in entries.items():
        if entry.mode != LINK and theirs.get(name) == entry:
            if (folder := name.rpartition("/")[0]) not in folders:
                os.makedirs(f"{tree}/{folder}", exist_ok=True)
                folders.add(folder)
            with suppress(OSError):  # too many links, or a file system with none
                os.link(f"{sibling}/{name}", f"{tree}/{name}")
                continue
        fresh.append(name)
    return fresh


def _packs(entries: Tree, sizes: dict[str, int]) -> list[set[str]]:
    """Files go into packs by their paths, so that neighbouring commits have most packs in common."""
    large = set(sorted(name for name, size in sizes.items() if size >= _PACK_BYTES)[:_MOST_PACKS])
    rest = sum(size for name, size in sizes.items() if name not in large)
    count = min(_MOST_PACKS, 1 << (rest // (2 * _PACK_BYTES)).bit_length())
    packs: defaultdict[object, set[str]] = defaultdict(set)
    for name, entry in entries.items():
        packs[name if name in large else zlib.crc32(os.fsencode(name)) % count].add(entry.blob)
    return list(packs.values())


def _add_pack(mirror: Mirror, objects: list[str], tree: Path, sibling: Path | None) -> list[str]:
    """Returns the pack's files."""
    names = [f".git/objects/pack/pack-{cache.key(objects)}.{ending}" for ending in ("pack", "idx")]
    with suppress(OSError):
        if sibling:
            for name in names:
                os.link(sibling / name, tree / name)
            return names
    options = [
        "-c",
        "pack.writeReverseIndex=false",
        "-c",
        "core.fsync=none",
        "pack-objects",
        "-q",
        "--window=0",
    ]
    made = git(mirror.path, *options, tree.resolve() / ".git/new", stdin=lines(objects)).decode().strip()
    for name in names:
        (tree / f".git/new-{made}{Path(name).suffix}").replace(tree / name)
    return names
