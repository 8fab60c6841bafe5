"""A process in a sandbox, as four pipes, and running one to its end in bounded time and memory."""

import enum
import os
import select
import threading
import time
from collections.abc import Iterator, Sequence
from typing import Any, Protocol, Self

import anyio

from tribranch.base.command import CommandResult, Exit, Printed
from tribranch.base.text import tail
from tribranch.errors import SandboxError
from tribranch.sandbox.base import SYSTEM_PATH, Sandbox

CHUNK = 1 << 16
TICK = 0.05
"""How soon a wait notices that it was stopped. Output itself wakes it at once."""


class Stopped(SandboxError):
    """The sandbox's episode was closed while something waited on it."""


class Stream(enum.Enum):
    STDOUT = enum.auto()
    STDERR = enum.auto()


class Sink(Protocol):
    def write(self, chunk: bytes, /) -> Any: ...


class Output:
    """Keeps the first and last bytes of a stream, so that memory stays flat however long it is."""

    def __init__(self, limit: int) -> None:
        self._half = limit // 2
        self._head = bytearray()
        self._tail = bytearray()
        self.size = 0

    def write(self, chunk: bytes) -> None:
        self.size += len(chunk)
        room = self._half - len(self._head)
        self._head += chunk[:room]
        self._tail += chunk[room:]
        del self._tail[: -self._half]

    @property
    def whole(self) -> bool:
        return self.size == len(self._head) + len(self._tail)

    def __bytes__(self) -> bytes:
        return bytes(self._head + self._tail)

    def printed(self) -> Printed:
        return Printed.of(bytes(self), self.size)


class Process:
    """Owns its descriptors. `status` delivers the exit status as text, or just closes if that is lost."""

    def __init__(self, stdin: int, stdout: int, stderr: int, status: int, stop: threading.Event) -> None:
        self.status: int | None = None
        self._stdin: int | None = stdin
        self._streams = {stdout: Stream.STDOUT, stderr: Stream.STDERR}
        self._stdout = stdout
        self._status_pipe = status
        self._descriptors = [stdout, stderr, status]
        self._stop = stop
        self._unsent = bytearray()
        self._last_input = False
        self._poll = select.poll()
        os.set_blocking(stdin, False)
        for descriptor in self._descriptors:
            os.set_blocking(descriptor, False)
            self._poll.register(descriptor, select.POLLIN)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._close_stdin()
        while self._descriptors:
            os.close(self._descriptors.pop())

    def send(self, data: bytes, *, last: bool = False) -> None:
        """Queue input. It goes out while `read` is iterated, so neither side can block the other."""
        self._unsent += data
        self._last_input = last
        self._write()

    def read(self, timeout: float, cancel: threading.Event | None = None) -> Iterator[tuple[Stream, bytes]]:
        """Output as it comes, until the process exits, the time is up or `cancel` is set."""
        deadline = time.monotonic() + timeout
        while self.status is None:
            if self._stop.is_set():
                raise Stopped("The episode was closed.")
            left = deadline - time.monotonic()
            yield from self._exchange(max(0, min(left, TICK)))
            if self.status is None and (left <= 0 or (cancel and cancel.is_set())):
                return
        # A daemon may keep the pipes open for ever, so take what they hold now, and do not wait for them to close.
        for descriptor, stream in list(self._streams.items()):
            if chunk := self._take(descriptor, 1 << 20):
                yield stream, chunk

    async def receive(self) -> bytes:
        """The next of stdout, for a caller on the event loop. Raises EndOfStream once it has closed."""
        await anyio.wait_readable(self._stdout)
        if chunk := os.read(self._stdout, CHUNK):
            return chunk
        raise anyio.EndOfStream

    async def transmit(self, data: bytes) -> None:
        """Like `send`, for a caller on the event loop. Waits until all the data has gone out."""
        self.send(data)
        while self._unsent and self._stdin is not None:
            await anyio.wait_writable(self._stdin)
            self._write()

    def _exchange(self, seconds: float) -> Iterator[tuple[Stream, bytes]]:
        """Wait this long at most for any pipe to be ready, and serve those that are."""
        for descriptor, _ in self._poll.poll(seconds * 1000):
            if descriptor == self._stdin:
                self._write()
            elif descriptor == self._status_pipe:
                status = os.read(descriptor, 16).strip()
                self.status = int(status) if status.isdigit() else Exit.KILLED
            elif chunk := self._take(descriptor):
                yield self._streams[descriptor], chunk

    def _take(self, descriptor: int, size: int = CHUNK) -> bytes:
        try:
            chunk = os.read(descriptor, size)
        except BlockingIOError:
            return b""
        if not chunk:
            self._poll.unregister(descriptor)
            del self._streams[descriptor]
        return chunk

    def _write(self) -> None:
        if self._stdin is None:
            return
        try:
            del self._unsent[: os.write(self._stdin, self._unsent[:CHUNK])]
        except BlockingIOError:
            pass
        except ConnectionError:
            self._unsent.clear()
            self._last_input = True
        self._poll.register(self._stdin, select.POLLOUT if self._unsent else 0)
        if self._last_input and not self._unsent:
            self._poll.unregister(self._stdin)
            self._close_stdin()

    def _close_stdin(self) -> None:
        if self._stdin is not None:
            os.close(self._stdin)
            self._stdin = None


def run(
    sandbox: Sandbox,
    argv: Sequence[str],
    *,
    timeout: float,
    stdin: bytes = b"",
    limit: int = 1 << 20,
    stdout: Sink | None = None,
    cancel: threading.Event | None = None,
) -> CommandResult:
    """Run a command to its end. After a timeout it is still running, and the caller must end it or the sandbox."""
    out = Output(limit)
    err = Output(limit)
    sinks = {Stream.STDOUT: stdout or out, Stream.STDERR: err}
    with sandbox.spawn(argv) as process:
        process.send(stdin, last=True)
        for stream, chunk in process.read(timeout, cancel):
            sinks[stream].write(chunk)
    if process.status != 0:
        sandbox.control(":")  # Raises if the failure was the death of the sandbox.
    return CommandResult(
        Exit.TIMED_OUT if process.status is None else process.status, out.printed(), err.printed()
    )


def housekeep(
    sandbox: Sandbox, what: str, script: str, stdin: bytes = b"", stdout: Sink | None = None
) -> None:
    """Run one of our own scripts, with the system's programs and none from the workspace."""
    argv = ["/bin/bash", "-c", f"export PATH={SYSTEM_PATH} LC_ALL=C; {script}"]
    done = run(sandbox, argv, timeout=900, stdin=stdin, stdout=stdout)
    if done.status != 0:
        raise SandboxError(f"Could not {what}: {tail(done.stderr, 5) or 'it was cut short'}")


def escape(data: bytes) -> str:
    """Any bytes as one line of ASCII, which bash's `printf %b` turns back."""
    return data.decode("latin-1").encode("unicode_escape").decode()
