"""Writing the files that users keep."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO
from urllib.parse import quote

from tribranch.base import cache
from tribranch.base.locking import opened_alone
from tribranch.errors import UsageError


def check_output(path: Path, *, folder: bool) -> None:
    """Refuse, before any work is done, a path that is in the way."""
    if path.exists() and path.is_dir() != folder:
        raise UsageError(
            f"{path} is a {'file' if folder else 'folder'}. Name a {'folder' if folder else 'file'} to write."
        )


@contextmanager
def replacing(path: Path, *, durable: bool = True) -> Iterator[BinaryIO]:
    """The file is replaced in one step, so a kill at any moment leaves it whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.partial")
    # Writers take turns at one name, so that what a killed one left is written over and never piles up.
    with opened_alone(partial, "ab") as file:
        file.truncate(0)
        file.seek(0)
        try:
            yield file
            file.flush()
            if durable:
                os.fsync(file.fileno())
            partial.replace(path)
        except BaseException:
            partial.unlink(missing_ok=True)
            raise


def write(path: Path, data: bytes, *, durable: bool = True) -> None:
    with replacing(path, durable=durable) as file:
        file.write(data)


def folder_name(task: str) -> str:
    """Any name as one harmless path component, which is none of the run's own files."""
    name = quote(task, safe="", errors="backslashreplace")
    if name.startswith(".") or name.endswith(".json"):
        name = name.replace(".", "%2E")
    return name if len(name) <= 120 else f"{name[:100]}-{cache.key(task)[:12]}"
