"""Keeping a sandbox's processes away from its process 1, where they have to be the same user.

The kernel shields process 1 from their signals, but would let them lower its limits or trace it. An agent could
then wreck its sandbox, and so turn a 0 into an error. A seccomp filter refuses those calls.
"""

import errno
import struct
from pathlib import Path

_PIDFD_OPEN = (434, 0)
# By AUDIT_ARCH: prlimit64, ptrace and process_vm_writev, each with the place of its argument that names a process.
_CALLS = {
    0xC000003E: ((302, 0), (101, 1), (311, 0), _PIDFD_OPEN),  # x86-64
    0x40000003: ((340, 0), (26, 1), (348, 0), _PIDFD_OPEN),  # i386, which an x86-64 process can call too
    0xC00000B7: ((261, 0), (117, 1), (271, 0), _PIDFD_OPEN),  # 64-bit Arm
}
_LOAD = 0x20
_IF_EQUAL = 0x15
_RETURN = 0x06
_NUMBER = 0
_ARCHITECTURE = 4
_ARGUMENTS = 16
_ALLOW = 0x7FFF0000
_REFUSE = 0x00050000 | errno.EPERM


def seccomp_filter() -> bytes:
    """A classic BPF program, as `bwrap --seccomp` reads it. Each rule is three tests, and a miss skips the rest."""
    program = []
    for architecture, calls in _CALLS.items():
        for number, place in calls:
            tests = ((_ARCHITECTURE, architecture), (_NUMBER, number), (_ARGUMENTS + 8 * place, 1))
            for (field, value), rest in zip(tests, (5, 3, 1), strict=True):
                program += [(_LOAD, 0, 0, field), (_IF_EQUAL, 0, rest, value)]
            program.append((_RETURN, 0, 0, _REFUSE))
    return b"".join(struct.pack("HBBI", *step) for step in (*program, (_RETURN, 0, 0, _ALLOW)))


def covers(empty_folder: Path) -> list[str]:
    """bubblewrap's arguments that hide the files through which process 1 could be rewritten."""
    files = {"mem": "/dev/null", "oom_score_adj": "/dev/null", "oom_adj": "/dev/null", "task": empty_folder}
    arguments = []
    for name, cover in files.items():
        arguments += ["--ro-bind", str(cover), f"/proc/1/{name}"]
    return arguments
