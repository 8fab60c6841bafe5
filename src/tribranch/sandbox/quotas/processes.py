"""Holding a sandbox to its processes where it has no user namespace or cgroup of its own.

`ulimit -u` counts all of a user's threads on the machine, those in other containers and on its desktop too.
A container cannot see them, but it can try what limit lets a program start.
"""

from bisect import bisect_left
from functools import partial

from tribranch.base.command import on_host
from tribranch.sandbox.base import as_user

_MOST_THREADS = 1 << 22
"""Linux has no more ids."""
_CANNOT_EXECUTE = 126


def limit_for(uid: int, allowed: int) -> int:
    """The `ulimit -u` that leaves room for about `allowed` threads, beside those that the user has now."""
    negligible = allowed // 8
    if _has_at_most(uid, negligible):
        return allowed
    return allowed + bisect_left(range(_MOST_THREADS), True, lo=negligible, key=partial(_has_at_most, uid))


def _has_at_most(uid: int, threads: int) -> bool:
    """A process that becomes a user who is over the limit cannot execute a program."""
    script = f'ulimit -Su {threads}; exec /usr/bin/setpriv "$@" /bin/true'
    return on_host("/bin/bash", "-c", script, "bash", *as_user(uid), check=False).exit_code != _CANNOT_EXECUTE
