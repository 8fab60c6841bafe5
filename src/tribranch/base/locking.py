"""Locks on files that their holders may move or delete."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, Literal


@contextmanager
def opened_alone(path: Path, mode: Literal["ab", "wb"], *, wait: bool = True) -> Iterator[BinaryIO]:
    """Exclude other threads and processes from the file that has this name now."""
    while True:
        with path.open(mode) as file:
            fcntl.flock(file, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
            # If the holder before us has moved or deleted it, this file excludes nobody any more.
            if is_at(file.fileno(), path):
                yield file
                return


def is_at(descriptor: int, path: Path) -> bool:
    try:
        return os.path.samestat(os.fstat(descriptor), path.stat())
    except FileNotFoundError:
        return False
