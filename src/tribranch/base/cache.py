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
import shutil
import tempfile
import time
import uuid
import weakref
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from stat import S_ISDIR
from typing import NamedTuple

import platformdirs

from tribranch.base.command import on_host
from tribranch.base.locking import is_at, opened_alone
from tribranch.base.logs import log
from tribranch.errors import SandboxError

_SEAL_FORMAT = "2:"
"""An entry whose seal has another format is built again. Raise it when entries were sealed by a rule that was wrong."""
_LEAST_FREE_BYTES = 16 << 20
_LEAST_FREE_FILES = 100
_BLOCK = 4096
_GRACE_SECONDS = 60
_checked: set[Path] = set()


def root() -> Path:
    return _root(os.environ.get("XDG_CACHE_HOME"), os.environ.get("HOME"))


@functools.cache
def _root(*_variables: str | None) -> Path:
    return platformdirs.user_cache_path("tribranch")


def folder(kind: str) -> Path:
    """A part of the cache. It holds golden trees, so nobody else may enter."""
    if not (path := root() / kind).is_dir():
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.mkdir(exist_ok=True)
    return path


def key(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:32]


@contextmanager
def locked(path: Path, *, wait: bool = True) -> Iterator[None]:
    """Exclude other threads and processes from `path`."""
    with opened_alone(Path(f"{path}.lock"), "wb" if wait else "ab", wait=wait):
        yield


def entry(kind: str, name: str, build: Callable[[Path], None], *, few_files: bool = False) -> Path:
    """The folder that `build` fills. Its seal is checked once in a process, or each time if that is cheap."""
    path = folder(kind) / name
    if path in _checked and path.exists() and not few_files:
        with suppress(OSError):
            os.utime(f"{path}.lock")
        return path
    with locked(path):
        if not intact(path):
            if path.exists():
                if _read_seal(path).startswith(_SEAL_FORMAT):
                    log.warning("Building a damaged cache entry again.", entry=path)
                retire(path)
            _budget.grew(_build(path, build))
        _checked.add(path)
    return path


def _build(path: Path, build: Callable[[Path], None]) -> int:
    """Returns the entry's size. Whoever is deleting the cache takes the witness too, and then nothing is sealed."""
    with scratch() as work:
        (work / "witness").touch()
        (work / "entry").mkdir()
        build(work / "entry")
        digest, size = _measure(work / "entry")
        check_whole(work, ["witness"])
        check_room()
        _seal(path).write_text(f"{digest} {size}")
        (work / "entry").rename(path)
    return size


def round_times(folder: Path) -> None:
    """An image keeps times only to the second, and an entry that goes into one must still match its seal."""
    for path in folder.rglob("*"):
        seconds = int(path.lstat().st_mtime)
        os.utime(path, (seconds, seconds), follow_symlinks=False)


def check_whole(folder: Path, written: Iterable[str | Path]) -> None:
    """The last step of a build that writes many files, since a seal only tells of what is lost after it."""
    for name in written:
        if not os.path.lexists(folder / name):
            raise SandboxError(f"{folder / name} was deleted while a cache entry was being built. Try again.")


def is_disk_full() -> bool:
    """Some file systems have no fixed number of files, and report none."""
    try:
        disk = os.statvfs(root())
    except FileNotFoundError:
        return False
    is_out_of_files = disk.f_files > 0 and disk.f_favail < _LEAST_FREE_FILES
    return is_out_of_files or disk.f_bavail * disk.f_frsize < _LEAST_FREE_BYTES


def check_room() -> None:
    if is_disk_full():
        raise SandboxError(f"The disk that holds {root()} is full. Make room on it.")


def check_seals_again() -> None:
    """Something has gone wrong, so no entry is taken on trust when it is next asked for."""
    _checked.clear()


class Held:
    """Keeps a folder of the cache from being deleted, until this is closed or collected."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self._descriptor = os.open(path, os.O_RDONLY)
        except FileNotFoundError:
            raise Damaged(path) from None
        self.close = weakref.finalize(self, os.close, self._descriptor)
        fcntl.flock(self._descriptor, fcntl.LOCK_SH)

    def is_current(self) -> bool:
        return is_at(self._descriptor, self.path)

    def check(self) -> None:
        if not self.is_current():
            raise Damaged(self.path)


class Damaged(SandboxError):
    def __str__(self) -> str:
        return f"The cache entry {self.args[0]} was damaged while in use. Run the episode again."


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
        if (sealed := _read_seal(path).partition(" ")[0]) and sealed == _measure(path)[0]:
            return True
    except OSError:
        pass
    _checked.discard(path)
    return False


def _seal(path: Path) -> Path:
    return path.with_name(f"{path.name}.seal")


def _read_seal(path: Path) -> str:
    try:
        return _seal(path).read_text(errors="replace")
    except FileNotFoundError:
        return ""


def _measure(path: Path) -> tuple[str, int]:
    """A digest of every file's size and time, and the bytes that only this folder takes."""
    lines = []
    folders = [str(path)]
    start = len(str(path))
    size = 0
    links = Counter[int]()
    while folders:
        for item in os.scandir(folders.pop()):
            if item.is_dir(follow_symlinks=False):
                folders.append(item.path)
                size += _BLOCK
            else:
                stat = item.stat(follow_symlinks=False)
                lines.append(f"{item.path[start:]} {stat.st_mode} {stat.st_size} {stat.st_mtime_ns}")
                links[stat.st_ino] += 1
                if links[stat.st_ino] == stat.st_nlink:
                    size += stat.st_blocks * 512
    return _SEAL_FORMAT + key(sorted(lines)), size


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


class Use(NamedTuple):
    time: float
    path: Path
    size: int
    """As it was when the entry was built. A mirror has no seal, and counts for nothing."""


def uses(pattern: str = "*/*") -> list[Use]:
    """Entries and mirrors, the one that was asked for longest ago first. Asking touches the lock file."""
    found = []
    for lock in root().glob(f"{pattern}.lock"):
        path = lock.with_suffix("")
        with suppress(OSError, ValueError):
            size = int(_read_seal(path).partition(" ")[2] or 0)
            found.append(Use(lock.stat().st_mtime, path, size))
    return sorted(found)


def evict(path: Path) -> bool:
    """Remove an entry, unless it is held or somebody is asking for it now."""
    with suppress(BlockingIOError), locked(path, wait=False):
        removed = _remove_unless_held(path)
        if not path.exists():
            _seal(path).unlink(missing_ok=True)
            Path(f"{path}.lock").unlink(missing_ok=True)
        return removed
    return False


def remove_unused(days: float) -> int:
    """Remove entries and mirrors that nobody holds, or has asked for in a while."""
    return sum(evict(use.path) for use in uses() if time.time() - use.time >= days * 86_400)


def shrink(among: list[Use], most: int, spared: Callable[[Use], bool] = lambda use: False) -> None:
    """Evict the oldest of these until they take at most so many bytes."""
    excess = sum(use.size for use in among) - most
    for use in among:
        if excess > 0 and use.size and not spared(use) and evict(use.path):
            excess -= use.size


class _Budget:
    """The cache is measured again each time it has grown by a twentieth of its limit, and when the process ends."""

    def __init__(self) -> None:
        self.most: int | None = None
        self._added = 0
        self._unmeasured = 0
        atexit.register(self._finish)

    def grew(self, size: int) -> None:
        self._added += size
        self._unmeasured += size
        if self.most and self._unmeasured > self.most // 20:
            self._unmeasured = 0
            shrink(uses(), self.most, _is_recent)

    def _finish(self) -> None:
        if self.most and self._added > 1 << 20:
            shrink(uses(), self.most, lambda use: _is_recent(use) and use.path not in _checked)


def _is_recent(use: Use) -> bool:
    """Whoever has just asked for an entry may be about to hold it."""
    return time.time() - use.time < _GRACE_SECONDS


_budget = _Budget()


def limit_to(megabytes: int) -> None:
    _budget.most = megabytes << 20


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
    with suppress(OSError, RecursionError):
        # `rmtree` opens what it is given, and would wait for ever on a named pipe.
        return shutil.rmtree(path) if S_ISDIR(path.lstat().st_mode) else path.unlink()
    script = 'rm -rf -- "$1" || { chmod -R u+rwX "$1"; rm -rf -- "$1"; }'
    on_host("sh", "-c", script, "sh", path, check=False)
    return None
