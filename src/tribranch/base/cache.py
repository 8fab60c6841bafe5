"""The user's cache: entries built once and sealed, and scratch folders that outlive no owner.

An entry appears whole or not at all, however many processes ask for it. Its seal records every
file's size and time, so damage is noticed and the entry is built again. An entry that a sandbox stands on is
held, and is never deleted: a damaged one is only moved aside.
"""

import atexit
import fcntl
import functools
import hashlib
import os
import tempfile
import time
import uuid
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs

from tribranch.base.command import on_host
from tribranch.base.logs import log
from tribranch.errors import SandboxError

_checked: set[Path] = set()


def folder(kind: str) -> Path:
    """A part of the cache. It holds golden trees, so nobody else may enter."""
    root = platformdirs.user_cache_path("tribranch")
    root.mkdir(mode=0o700, parents=True, exist_ok=True)
    (root / kind).mkdir(exist_ok=True)
    return root / kind


def key(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:32]


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Exclude other threads and processes from `path`."""
    with path.with_name(f"{path.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def entry(kind: str, name: str, build: Callable[[Path], None], *, few_files: bool = False) -> Path:
    """The folder that `build` fills. Its seal is checked once in a process, or each time if that is cheap."""
    path = folder(kind) / name
    if path in _checked and path.exists() and not few_files:
        return path
    with locked(path):
        if not intact(path):
            if path.exists():
                log.warning("Building a damaged cache entry again.", entry=path)
                retire(path)
            with scratch() as work:
                (work / "entry").mkdir()
                build(work / "entry")
                _seal(path).write_text(_digest(work / "entry"))
                (work / "entry").rename(path)
        _checked.add(path)
    return path


class Held:
    """Keeps a folder of the cache from being deleted, until this is closed or collected."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self._descriptor = os.open(path, os.O_RDONLY)
        except FileNotFoundError:
            raise damaged(path) from None
        self.close = weakref.finalize(self, os.close, self._descriptor)
        fcntl.flock(self._descriptor, fcntl.LOCK_SH)

    def is_current(self) -> bool:
        return self.path.exists() and os.path.samestat(os.fstat(self._descriptor), self.path.stat())

    def check(self) -> None:
        if not self.is_current():
            raise damaged(self.path)


def damaged(path: Path) -> SandboxError:
    return SandboxError(f"The cache entry {path} was damaged while in use. Run the episode again.")


def discard(path: Path) -> None:
    """Have an entry built again when it is next asked for."""
    _seal(path).unlink(missing_ok=True)
    _checked.discard(path)


def retire(path: Path) -> None:
    """Move a folder out of the way. It is deleted once nobody holds it."""
    with locked(folder("scratch")):
        # A folder that came with an image cannot be renamed. There, `mv` copies it.
        on_host("mv", path, folder("scratch") / f"retired-{uuid.uuid4().hex}")
    sweep()


def intact(path: Path) -> bool:
    """Whether an entry is as it was built. If not, the next request builds it again."""
    try:
        if _seal(path).read_bytes() == _digest(path).encode():
            return True
    except OSError:
        pass
    _checked.discard(path)
    return False


def _seal(path: Path) -> Path:
    return path.with_name(f"{path.name}.seal")


def _digest(path: Path) -> str:
    lines, folders, start = [], [str(path)], len(str(path))
    while folders:
        for item in os.scandir(folders.pop()):
            if item.is_dir(follow_symlinks=False):
                folders.append(item.path)
            else:
                stat = item.stat(follow_symlinks=False)
                lines.append(f"{item.path[start:]} {stat.st_mode} {stat.st_size} {stat.st_mtime_ns}")
    return key(sorted(lines))


@contextmanager
def scratch() -> Iterator[Path]:
    """A temporary folder on the cache's file system."""
    parent = _own_scratch(folder("scratch"))
    parent.mkdir(exist_ok=True)
    path = Path(tempfile.mkdtemp(dir=parent))
    try:
        yield path
    finally:
        remove(path)


@functools.cache
def _own_scratch(parent: Path) -> Path:
    """This process's folder. Its lock is held until the process ends, however it ends."""
    sweep()
    with locked(parent):
        path = Path(tempfile.mkdtemp(dir=parent))
        fcntl.flock(os.open(path, os.O_RDONLY), fcntl.LOCK_EX)
    atexit.register(remove, path)
    return path


def sweep() -> int:
    """Remove the scratch folders of processes that were killed, and what was retired. Returns how many."""
    with locked(parent := folder("scratch")):
        return sum(map(_remove_unless_held, list(parent.iterdir())))


def remove_unused(days: float) -> int:
    """Remove entries and mirrors that nobody holds, or has asked for in a while. Asking rewrites the lock file."""
    removed = 0
    for lock in list(folder("scratch").parent.glob("*/*.lock")):
        if time.time() - lock.stat().st_mtime >= days * 86_400:
            with locked(path := lock.with_suffix("")):
                removed += _remove_unless_held(path)
                if not path.exists():
                    _seal(path).unlink(missing_ok=True)
                    lock.unlink()
    return removed


def _remove_unless_held(path: Path) -> bool:
    try:
        descriptor = os.open(path, os.O_RDONLY)
    except FileNotFoundError:
        return False
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        remove(path)
    except BlockingIOError:
        return False
    finally:
        os.close(descriptor)
    return True


def remove(path: Path) -> None:
    """Delete a folder that untrusted code may have locked or nested without end. No link is followed."""
    script = 'rm -rf -- "$1" || { chmod -R u+rwX "$1"; rm -rf -- "$1"; }'
    on_host("sh", "-c", script, "sh", path, check=False)
