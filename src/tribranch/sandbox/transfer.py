"""Moving files in and out of a sandbox, as bytes. All that touches a submitted path runs inside it."""

import functools
import io
import os
import shlex
import tarfile
import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from tribranch.base import cache
from tribranch.base.command import on_host
from tribranch.repo.git import join
from tribranch.repo.tree import EXECUTABLE, LINK, REGULAR, Changes, File, as_glob
from tribranch.sandbox.base import AGENT_UID, Sandbox
from tribranch.sandbox.process import Output, housekeep
from tribranch.settings import HOME

MAX_LISTING_BYTES = 256 << 20
MAX_PATH = 2048

Listing = frozenset[bytes]
"""A line for each file and link. Any change to one changes its line, which includes the ctime that no user can set."""


class TooLarge(Exception):
    """The workspace holds more than can be captured."""


class Listed(NamedTuple):
    path: str
    size: int

    @classmethod
    def parse(cls, line: bytes) -> "Listed":
        size, _, path = line.split(b" ", 2)
        return cls(os.fsdecode(path), int(size))


def listing(sandbox: Sandbox, skip: Sequence[str], folder: str | None = None) -> Listing:
    """List the workspace or another folder, first restoring any permissions that were removed to hide a part of it."""
    workdir = shlex.quote(folder or sandbox.layout.workdir)
    unlock = shlex.split("( -type d ! -perm -700 -o -type f ! -perm -400 ) -exec chmod u+rwX {} ; ,")
    script = (
        f"chmod u+rwx {HOME} 2>/dev/null; [[ -d {workdir} && ! -L {workdir} ]] || exit 0; "
        f"chmod u+rwx {workdir} 2>/dev/null; cd {workdir} && {shlex.join(_find(skip, unlock))}"
    )
    output = Output(MAX_LISTING_BYTES)
    housekeep(sandbox, "list the workspace", script, stdout=output)
    if not output.whole:
        raise TooLarge("The workspace holds too many files to list.")
    return frozenset(bytes(output).split(b"\0")[:-1])


def written_since(sandbox: Sandbox, moment: float, folder: str, skip: Sequence[str]) -> list[str]:
    """The full paths of a folder's files and links that were changed in any way after a moment."""
    lines = listing(sandbox, skip, folder)
    changed = (line for line in lines if float(line.split(b" ")[1].rpartition(b"/")[2]) > moment)
    return [f"{folder}/{Listed.parse(line).path}" for line in changed]


def host_listing(folder: Path, skip: tuple[str, ...]) -> Listing:
    """What `listing` gives for an untouched overlay on a trusted folder."""
    return _host_listing(folder, skip, folder.stat().st_ctime_ns)


@functools.lru_cache(16)
def _host_listing(folder: Path, skip: tuple[str, ...], _built_at: int) -> Listing:
    return frozenset(on_host(*_find(skip, []), cwd=folder).stdout.data.split(b"\0")[:-1])


def _find(skip: Sequence[str], first: list[str]) -> list[str]:
    pruned = []
    for path in skip:
        pruned += ["-o", "-path", "./" + as_glob(path)]
    too_deep = ["-o", "-type", "d", "-path", "?" * (MAX_PATH + 2) + "*"]
    report = ["(", "-type", "f", "-o", "-type", "l", ")", "-printf", r"%s %i/%T@/%C@ %P\0"]
    gits_own = ["-iname", ".git", "-o", "-iname", ".gitmodules"]
    return ["find", ".", "(", *gits_own, *pruned, *too_deep, ")", "-prune", "-o", "(", *first, *report, ")"]


def fetch(sandbox: Sandbox, paths: list[str]) -> Iterator[tuple[str, File]]:
    """Read files and links. The archive is parsed, never unpacked."""
    if not paths:
        return
    script = (
        f"cd {shlex.quote(sandbox.layout.workdir)} && tar -c --hard-dereference --no-recursion --null -T -"
    )
    with cache.scratch() as scratch, (scratch / "files.tar").open("w+b") as saved:
        housekeep(sandbox, "read the submission", script, _names(paths), saved)
        saved.seek(0)
        with tarfile.open(fileobj=saved, mode="r:") as archive:
            for member in archive:
                if member.issym():
                    yield member.name[2:], File(LINK, os.fsencode(member.linkname))
                elif content := archive.extractfile(member):
                    mode = EXECUTABLE if member.mode & 0o100 else REGULAR
                    yield member.name[2:], File(mode, content.read())


def changed(before: Listing, after: Listing) -> tuple[dict[str, int], set[str]]:
    """The size of each file that was written between two listings, and the files that were deleted."""
    written = dict(map(Listed.parse, after - before))
    return written, {Listed.parse(line).path for line in before - after} - written.keys()


def download(sandbox: Sandbox, folder: str, paths: Iterable[str], destination: Path) -> None:
    """Copy those of these paths that exist to the host, with all that lies under them. Times are kept."""
    destination.mkdir()
    script = f"cd {shlex.quote(folder)} && tar -c --format=gnu --ignore-failed-read --null -T -"
    with cache.scratch() as scratch:
        with (scratch / "files.tar").open("wb") as saved:
            housekeep(sandbox, "save what was installed", script, _names(paths), saved)
        on_host(
            "tar", "-xf", scratch / "files.tar", "--no-same-owner", "--no-same-permissions", "-C", destination
        )
        with tarfile.open(scratch / "files.tar", "r:") as archive:
            cache.check_whole(destination, archive.getnames())
    if os.geteuid() == 0:
        on_host("chown", "-hR", f"{AGENT_UID}:{AGENT_UID}", destination)


def lay(sandbox: Sandbox, changes: Changes) -> None:
    """Write these files into the workspace, and delete those that are None."""
    if not changes:
        return
    deleted = _names(path for path, file in changes.items() if file is None)
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w", format=tarfile.GNU_FORMAT) as packer:
        for path, file in changes.items():
            if file:
                packer.addfile(*_member(path, file))
    enter = f"cd {shlex.quote(sandbox.layout.workdir)}"
    if deleted:
        prune = 'rm -rf -- "$@" && { dirname -z -- "$@" | sort -zu | xargs -0 rmdir -p -- 2>/dev/null; :; }'
        housekeep(sandbox, "delete files", f"{enter} && xargs -0 bash -c {shlex.quote(prune)} bash", deleted)
    housekeep(sandbox, "write files", f"{enter} && tar -xm", archive.getvalue())


def _names(paths: Iterable[str]) -> bytes:
    """Input for tar or xargs. With `./` before it, no path is taken for an option."""
    return join([f"./{path}" for path in paths])


def _member(path: str, file: File) -> tuple[tarfile.TarInfo, io.BytesIO | None]:
    member = tarfile.TarInfo(f"./{path}")
    member.mtime = int(time.time())
    member.mode = 0o755 if file.mode == EXECUTABLE else 0o644
    if file.mode == LINK:
        member.type = tarfile.SYMTYPE
        member.linkname = os.fsdecode(file.data)
        return member, None
    member.size = len(file.data)
    return member, io.BytesIO(file.data)
