"""Git LFS, without git-lfs: which files are pointers, and whether a local repository has their content."""

import hashlib
import re
from collections.abc import Iterable
from pathlib import Path

from tribranch.repo.git import git, join, split
from tribranch.repo.objects import borrowing, read_files, sizes
from tribranch.repo.tree import EXECUTABLE, REGULAR, Entry, Tree

_POINTER = re.compile(rb"version https://\S+\r?\noid sha256:([0-9a-f]{64})\r?\nsize \d+\s*")
_MAX_POINTER = 1024


def pointers(repository: Path, root: str, tree: Tree) -> dict[str, str]:
    """The SHA-256 that each pointer names. A file that .gitattributes does not give to LFS only looks like one."""
    rules = {path: entry for path, entry in tree.items() if path.endswith(".gitattributes")}
    if not any(b"filter=lfs" in file.data for file in read_files(repository, rules).values()):
        return {}
    files = [path for path, entry in tree.items() if entry.mode in (REGULAR, EXECUTABLE)]
    with borrowing(repository, root) as scratch:
        (scratch / "info/attributes").unlink()
        git(scratch, "read-tree", root)
        fields = split(git(scratch, "check-attr", "--cached", "-z", "--stdin", "filter", stdin=join(files)))
    blobs = {
        path: tree[path].blob for path, value in zip(fields[::3], fields[2::3], strict=True) if value == "lfs"
    }
    digests = named_by(repository, blobs.values())
    return {path: digests[blob] for path, blob in blobs.items() if blob in digests}


def named_by(repository: Path, blobs: Iterable[str]) -> dict[str, str]:
    """For those blobs that read as pointers, the SHA-256 that each names."""
    small = {
        blob: Entry(REGULAR, blob) for blob, size in sizes(repository, blobs).items() if size < _MAX_POINTER
    }
    matches = {blob: _POINTER.fullmatch(file.data) for blob, file in read_files(repository, small).items()}
    return {blob: match[1].decode() for blob, match in matches.items() if match}


def copy(digest: str, git_folders: Iterable[Path], into: Path) -> str | None:
    """Store the content as a blob, if one of these repositories has it undamaged."""
    for folder in git_folders:
        path = folder.absolute() / "lfs/objects" / digest[:2] / digest[2:4] / digest
        try:
            with path.open("rb") as content:
                found = hashlib.file_digest(content, "sha256").hexdigest()
        except OSError:
            continue
        if found == digest:
            return git(into, "hash-object", "-w", "--no-filters", "--", path).decode().strip()
    return None
