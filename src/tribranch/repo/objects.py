"""Reading and writing git's objects, exactly as they are."""

import io
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from tribranch.base import cache
from tribranch.repo.git import GitError, git, init, split
from tribranch.repo.tree import SUBMODULE, Changes, Entry, File, Tree

_COMMITTER = b"committer Tribranch <tribranch@localhost> 946684800 +0000\n"


def read_tree(repository: Path, commit: str) -> Tree:
    tree = {}
    for line in split(git(repository, "ls-tree", "-rz", commit)):
        about, _, path = line.partition("\t")
        mode, _, blob = about.split()
        tree[path] = Entry(mode, blob)
    return tree


def read_files(repository: Path, entries: Mapping[str, Entry]) -> dict[str, File]:
    if not entries:
        return {}
    request = lines(entry.blob for entry in entries.values())
    stream = io.BytesIO(git(repository, "cat-file", "--batch", stdin=request))
    files = {}
    for path, entry in entries.items():
        size = stream.readline().split()[-1]
        if not size.isdigit():
            raise GitError(f"The content of {path} is missing from {repository}.")
        files[path] = File(entry.mode, stream.read(int(size)))
        stream.read(1)
    return files


def read_changes(repository: Path, old: str, new: str) -> Changes:
    """What turns one tree's files into another's. A submodule's pin is no file."""
    fields = split(git(repository, "diff-tree", "-r", "-z", "--no-renames", old, new))
    about = {path: line[1:].split() for line, path in zip(fields[::2], fields[1::2], strict=True)}
    no_file = {SUBMODULE, "000000"}
    files = read_files(
        repository,
        {path: Entry(words[1], words[3]) for path, words in about.items() if words[1] not in no_file},
    )
    return {path: files.get(path) for path, words in about.items() if not no_file.issuperset(words[:2])}


def sizes(repository: Path, names: Iterable[str]) -> dict[str, int]:
    """The size of each of these objects that is there."""
    found = git(repository, "cat-file", "--batch-check", "--buffer", stdin=lines(names)).decode().splitlines()
    return {words[0]: int(words[2]) for words in map(str.split, found) if len(words) == 3}


def commit(repository: Path, parent: str | None, changes: Mapping[str, File | Entry | None], ref: str) -> str:
    """Write a commit and point `ref` at it. The same parent and changes give the same hash."""
    stream = [f"commit {ref}\nmark :1\n".encode(), _COMMITTER, b"data 0\n"]
    if parent:
        stream.append(f"from {parent}\n".encode())
    stream += [b"D %s\n" % quoted(path) for path, file in changes.items() if file is None]
    for path, file in changes.items():
        if isinstance(file, Entry):
            stream.append(b"M %s %s %s\n" % (file.mode.encode(), file.blob.encode(), quoted(path)))
        elif file:
            stream += [
                b"M %s inline %s\ndata %d\n" % (file.mode.encode(), quoted(path), len(file.data)),
                file.data,
            ]
    stream.append(b"\nget-mark :1\n")
    return git(repository, "fast-import", "--quiet", "--force", stdin=b"".join(stream)).decode().strip()


def is_ours(repository: Path, name: str) -> bool:
    """Whether Tribranch made this commit."""
    return b"\n" + _COMMITTER in git(repository, "cat-file", "commit", name).partition(b"\n\n")[0] + b"\n"


@contextmanager
def borrowing(repository: Path, like: str) -> Iterator[Path]:
    """A throwaway repository that sees the objects of another."""
    with cache.scratch() as folder:
        init(folder, "--bare", like=like)
        (folder / "objects/info/alternates").write_bytes(os.fsencode(repository / "objects"))
        yield folder


def also_reading(*git_folders: Path) -> dict[str, str]:
    """Variables with which git sees the objects of other repositories, and nothing of their configuration."""
    stores = (quoted(str(folder.absolute() / "objects")) for folder in git_folders)
    return {"GIT_ALTERNATE_OBJECT_DIRECTORIES": os.fsdecode(b":".join(stores))}


def lines(items: Iterable[str]) -> bytes:
    return os.fsencode("".join(f"{item}\n" for item in items))


def quoted(path: str) -> bytes:
    return b'"%s"' % os.fsencode(path).replace(b"\\", b"\\\\").replace(b'"', b'\\"').replace(b"\n", b"\\n")
