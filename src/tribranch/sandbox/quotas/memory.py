"""Holding a sandbox to its memory where there is no cgroup: past the limit, its largest process is ended.

`ulimit` would count memory that is reserved and never touched, of which AddressSanitizer takes terabytes.
So what is resident is looked at, whenever the machine's use of memory moves.
"""

import os
import re
import signal
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass

from tribranch.sandbox.quotas.watcher import Watcher

_PAGE = os.sysconf("SC_PAGESIZE")
Children = Mapping[int, list[int]]
Processes = Callable[[Children], Iterable[int]]
"""Given the children of every process, finds a sandbox's processes, by their ids on the host."""


@dataclass(eq=False)
class Memory:
    processes: Processes
    megabytes: int
    ran_out: bool = False


def below(ancestor: int, children: Children) -> list[int]:
    found = [ancestor]
    for pid in found:
        found += children.get(pid, ())
    return found


def process_table() -> tuple[Children, dict[int, int]]:
    """The children of each process, and the bytes that each has resident."""
    children = defaultdict(list)
    resident = {}
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
        with suppress(OSError, IndexError):
            fields = _read(f"/proc/{pid}/stat").rpartition(b")")[2].split()
            children[int(fields[1])].append(pid)
            resident[pid] = int(fields[21]) * _PAGE
    return children, resident


def _end_excess(sandboxes: list[Memory]) -> None:
    children, resident = process_table()
    for sandbox in sandboxes:
        processes = list(sandbox.processes(children))
        most = sandbox.megabytes << 20
        if sum(resident.get(pid, 0) for pid in processes) > most:
            shares = {pid: _share(pid) for pid in processes}
            while sum(shares.values()) > most:
                largest = max(shares, key=shares.__getitem__)
                del shares[largest]
                sandbox.ran_out = True
                with suppress(OSError):
                    os.kill(largest, signal.SIGKILL)


def _share(pid: int) -> int:
    """Pages that forks share count once. Where those counts are closed to us, all that is resident counts."""
    for file, fields in (("smaps_rollup", rb"Pss_(?:Anon|Shmem)"), ("status", rb"Rss(?:Anon|Shmem)")):
        with suppress(OSError):
            if found := re.findall(fields + rb":\s+(\d+)", _read(f"/proc/{pid}/{file}")):
                return sum(map(int, found)) << 10
    return 0


def _in_use() -> int:
    return int(_read("/proc/meminfo").partition(b"AnonPages:")[2].split()[0]) << 10


def _read(path: str) -> bytes:
    with open(path, "rb", buffering=0) as file:
        return file.read(4096)


limited = Watcher(_in_use, _end_excess, step=8 << 20, patience=2).watching
