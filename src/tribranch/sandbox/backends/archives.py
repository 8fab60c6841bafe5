"""A sandbox's files as tar archives to unpack at its root, for a backend that cannot be shown the host's folders."""

import io
import tarfile
from collections.abc import Iterator, Set
from functools import partial
from pathlib import Path
from typing import BinaryIO

from tribranch.base import cache
from tribranch.sandbox.base import AGENT_UID, GIT_IDENTITY, Layout
from tribranch.settings import HOME


def archives(layout: Layout, filled: Set[str] = frozenset()) -> Iterator[BinaryIO]:
    """The archives, in the order to unpack them. Places in `filled` have their files already, and are left out."""
    places = [place for place in (HOME, layout.workdir) if place not in filled]
    links = {path: f"{layout.workdir}/{to}" for path, to in layout.copies.items() if to}
    if places or links:
        with tarfile.open(fileobj=(start := io.BytesIO()), mode="w") as archive:
            for folder in places:
                archive.addfile(_owned(_member(folder, tarfile.DIRTYPE)))
            for path, to in links.items():
                archive.addfile(_member(path, tarfile.SYMTYPE, to))
            if HOME in places:
                member = _owned(tarfile.TarInfo(f"{HOME[1:]}/.gitconfig"))
                member.size = len(GIT_IDENTITY)
                archive.addfile(member, io.BytesIO(GIT_IDENTITY.encode()))
        yield io.BytesIO(start.getvalue())
    parts = [{layer / "home": HOME, layer / "workspace": layout.workdir} for layer in layout.layers]
    for part in [*parts, *([{layout.tree: layout.workdir}] if layout.tree else [])]:
        if wanted := {source: target for source, target in part.items() if target in places}:
            with packed(wanted).open("rb") as file:
                yield file


def of_programs(layout: Layout) -> Path:
    """An archive of a runtime's packages and services. They are root's, so the agent cannot change them."""
    places = {source: target for target, source in layout.programs.items()}
    return packed(places, owner=0)


def open_folder(path: str) -> bytes:
    """An archive that lets everyone enter a folder."""
    return _member(path, tarfile.DIRTYPE).tobuf() + bytes(2 * tarfile.BLOCKSIZE)


def packed(places: dict[Path, str], owner: int = AGENT_UID) -> Path:
    """An archive in the cache, with each host path at its place inside."""
    name = cache.key(places, owner, [source.stat().st_ctime_ns for source in places])
    return cache.entry("archives", name, partial(_pack, places, owner), few_files=True) / "tree.tar"


def _pack(places: dict[Path, str], owner: int, folder: Path) -> None:
    with tarfile.open(folder / "tree.tar", "w") as archive:
        for source, target in places.items():
            archive.add(source, target, filter=partial(_owned, owner=owner))


def _member(path: str, kind: bytes, link: str = "") -> tarfile.TarInfo:
    member = tarfile.TarInfo(path[1:])
    member.type = kind
    member.mode = 0o755
    member.linkname = link
    return member


def _owned(member: tarfile.TarInfo, owner: int = AGENT_UID) -> tarfile.TarInfo:
    member.uid = member.gid = owner
    member.uname = member.gname = ""
    member.mtime = int(member.mtime)
    return member
