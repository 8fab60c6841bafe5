"""Changes as commits and as patches. A patch is exact: bytes, modes and links all come back."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tribranch.base import cache
from tribranch.errors import UsageError
from tribranch.repo.git import GitError, git, init
from tribranch.repo.mirror import Mirror, read_changes
from tribranch.repo.tree import Changes, as_glob

_DIFF = ("diff-tree", "-p", "--binary", "--full-index", "--no-renames")


def commit(repository: Path, parent: str | None, changes: Changes, ref: str) -> str:
    """Write a commit and point `ref` at it. The same parent and changes give the same hash."""
    stream = [
        f"commit {ref}\nmark :1\ncommitter Tribranch <tribranch@localhost> 946684800 +0000\ndata 0\n".encode()
    ]
    if parent:
        stream.append(f"from {parent}\n".encode())
    stream += [b"D %s\n" % _quoted(path) for path, file in changes.items() if file is None]
    for path, file in changes.items():
        if file:
            stream += [
                b"M %s inline %s\ndata %d\n" % (file.mode.encode(), _quoted(path), len(file.data)),
                file.data,
            ]
    stream.append(b"\nget-mark :1\n")
    return git(repository, "fast-import", "--quiet", "--force", stdin=b"".join(stream)).decode().strip()


def keep(mirror: Mirror, parent: str, changes: Changes) -> str:
    """A commit in the mirror, for a tree of a task that is in no branch."""
    name = cache.key(parent, changes)
    if changes and name not in mirror.made:
        with cache.locked(mirror.path):
            mirror.made[name] = commit(mirror.path, parent, changes, f"refs/made/{name}")
        mirror.pinned.add(mirror.made[name])
    return mirror.made.get(name, parent)


def diff(mirror: Mirror, base: str, changes: Changes) -> bytes:
    if not changes:
        return b""
    with _borrowing(mirror, base) as repository:
        return git(repository, *_DIFF, base, commit(repository, base, changes, "refs/heads/changed"))


def plain_text_diff(mirror: Mirror, base: str, changes: Changes) -> str:
    """A patch that survives a CSV cell: a file with a CR, or that is not UTF-8, goes as a binary hunk."""
    tree = mirror.tree(base)
    versions = [
        *changes.items(),
        *mirror.read({path: tree[path] for path in changes if path in tree}).items(),
    ]
    fragile = {path for path, file in versions if file and not _is_plain(file.data)}
    with _borrowing(mirror, base) as repository:
        changed = commit(repository, base, changes, "refs/heads/changed")
        with (repository / "info/attributes").open("ab") as attributes:
            attributes.writelines(b"%s -diff\n" % _quoted("/" + as_glob(path)) for path in fragile)
        return git(repository, *_DIFF, base, changed).decode()


def _is_plain(data: bytes) -> bool:
    return b"\r" not in data and data.decode(errors="replace").encode() == data


def as_written(patch: bytes) -> bytes:
    """Undo what an editor or a spreadsheet does to a patch as a whole. git's own header has no CR."""
    patch = patch.removeprefix(b"\xef\xbb\xbf")
    if patch.partition(b"\n")[0].endswith(b"\r"):
        patch = patch.replace(b"\r\n", b"\n")
    # A binary hunk ends in an empty line, which trimming removes.
    ending = b"\n\n" if b"\nGIT binary patch\n" in patch.rpartition(b"diff --git ")[2] else b"\n"
    return patch if patch.endswith(ending) else patch.rstrip(b"\n") + ending


def parse(mirror: Mirror, base: str, patch: bytes, *, lenient: bool = False) -> Changes:
    """What a patch does to a commit. It applies whole or not at all.

    `lenient` lets context lines differ in white space, for Anvil's patches have lost their CRs.
    """
    if not patch.strip():
        return {}
    with _borrowing(mirror, base) as repository:
        git(repository, "read-tree", base)
        try:
            git(
                repository,
                "apply",
                "--cached",
                "--whitespace=nowarn",
                *["--ignore-whitespace"] * lenient,
                stdin=patch,
            )
        except GitError as error:
            raise UsageError(
                f"The patch does not apply to {base[:12]}{_likely_cause(patch)}: {error}"
            ) from None
        return read_changes(repository, base, git(repository, "write-tree").decode().strip())


def _likely_cause(patch: bytes) -> str:
    if patch.startswith((b"\xff\xfe", b"\xfe\xff", b"\xef\xbb\xbf")):
        return " (it was saved with a byte order mark; write it with `git diff --output=FILE`)"
    if patch.partition(b"\n")[0].endswith(b"\r"):
        return " (it was saved with CRLF line endings; write it with `git diff --output=FILE`)"
    return "" if patch.endswith(b"\n") else " (it has lost its final newline)"


@contextmanager
def _borrowing(mirror: Mirror, base: str) -> Iterator[Path]:
    """A throwaway repository that sees the mirror's objects, so that submissions never pile up there."""
    with cache.scratch() as repository:
        init(repository, "--bare", like=base)
        (repository / "objects/info/alternates").write_bytes(os.fsencode(mirror.path / "objects"))
        yield repository


def _quoted(path: str) -> bytes:
    return b'"%s"' % os.fsencode(path).replace(b"\\", b"\\\\").replace(b'"', b'\\"').replace(b"\n", b"\\n")
