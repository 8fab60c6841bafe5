"""Ending a sandbox's process that uses too much memory, where there is no container to do it.

`ulimit` would count memory that is reserved and never touched, of which AddressSanitizer takes terabytes.
So one thread looks at what is resident, whenever the machine's use of memory moves.
"""

import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

_TICK = 0.02
_MOVE_KB = 8 << 10
_PAGE = os.sysconf("SC_PAGESIZE")

_limits: dict[Callable[[int], bool], int] = {}
_starting = threading.Lock()
_wanted = threading.Event()


@contextmanager
def limited(is_inside: Callable[[int], bool], megabytes: int) -> Iterator[None]:
    """`is_inside` tells whether a process, by its id on the host, belongs to the sandbox."""
    _limits[is_inside] = megabytes << 20
    _wanted.set()
    if _starting.acquire(blocking=False):
        threading.Thread(target=_watch, name="memory", daemon=True).start()
    try:
        yield
    finally:
        del _limits[is_inside]


def descends_from(ancestor: int, pid: int) -> bool:
    while pid > 1 and pid != ancestor:
        pid = int(_read(f"/proc/{pid}/stat").rpartition(b")")[2].split()[1])
    return pid == ancestor


def _watch() -> None:
    used, looked = 0, 0.0
    while _wanted.wait():
        _wanted.clear()
        while limits := _limits.copy():
            now, began = (
                int(_read("/proc/meminfo").partition(b"AnonPages:")[2].split()[0]),
                time.thread_time(),
            )
            if abs(now - used) > _MOVE_KB or time.monotonic() - looked > 2:
                used, looked = now, time.monotonic()
                _end_excess(limits)
            # However many processes there are, looking takes at most a twentieth of a processor.
            time.sleep(max(_TICK, 20 * (time.thread_time() - began)))


def _end_excess(limits: dict[Callable[[int], bool], int]) -> None:
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
        with suppress(OSError, IndexError, ValueError):
            _, resident, shared, *_ = map(int, _read(f"/proc/{pid}/statm").split())
            if any(
                (resident - shared) * _PAGE > most and is_inside(pid) for is_inside, most in limits.items()
            ):
                os.kill(pid, signal.SIGKILL)


def _read(path: str) -> bytes:
    with open(path, "rb", buffering=0) as file:
        return file.read(4096)
