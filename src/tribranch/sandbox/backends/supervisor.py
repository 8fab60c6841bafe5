"""Process 1 of a sandbox: a bash loop that runs what the host sends.

The kernel shields process 1 from signals sent inside its namespace, so an agent cannot kill it.
It ends when its input closes, which happens however its owner dies, and takes the namespace with it.
"""

import os
import socket
import threading
from pathlib import Path

from tribranch.errors import SandboxError
from tribranch.sandbox.base import Layout, Quotas

# Without job control (`set -m`), bash would make its children ignore SIGINT. The traps are there
# because a signal that bash handles is delivered even to process 1.
SUPERVISOR = (
    "/bin/bash",
    "-c",
    "exec 2>/dev/null; set -m; trap : INT HUP TERM; "
    "while IFS= read -rd '' job || (($? > 128)); do eval \"$job\"; echo; done",
    "init",
)
# Dying takes a moment, in which a process still holds its files and its place in the limit.
END_PROCESSES = "kill -KILL -1; for ((n = 0; n < 200000; n++)); do kill -0 -1 || break; done"


class Supervisor:
    def __init__(self, channel: socket.socket) -> None:
        channel.settimeout(60)
        self._channel = channel
        self._lock = threading.Lock()

    def control(self, script: str) -> None:
        with self._lock:
            try:
                self._channel.sendall(os.fsencode(script) + b"\0")
                while reply := self._channel.recv(64):
                    if reply.endswith(b"\n"):
                        return
            except OSError:
                pass
        raise SandboxError(
            "The sandbox died. It was killed from outside, or the machine ran out of resources."
        )


class Supervised:
    """A sandbox that has a supervisor."""

    def __init__(self, layout: Layout, supervisor: Supervisor) -> None:
        self.layout = layout
        self._supervisor = supervisor
        self.written: Path | None = None
        self.quotas = Quotas()

    def control(self, script: str) -> None:
        self._supervisor.control(script)

    def end_processes(self) -> None:
        self.control(END_PROCESSES)
