"""A loopback port inside a sandbox that leads to one port of the host, and nowhere else.

It needs only `spawn`, so it works on every backend, and the sandbox keeps having no network.
"""

import inspect
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import anyio
from anyio.abc import SocketStream, TaskStatus

from tribranch.base.concurrency import in_thread, task_group
from tribranch.errors import SandboxError
from tribranch.sandbox import relay
from tribranch.sandbox.base import SYSTEM_PATH, TOOLS, Sandbox
from tribranch.sandbox.process import CHUNK, Process

_MAX_CONNECTIONS = 64
_START = f'PATH={TOOLS}/bin:{SYSTEM_PATH}:$PATH exec python3 -IS -c "$1" "$2"'
_BROKEN = (anyio.EndOfStream, anyio.BrokenResourceError, anyio.ClosedResourceError, OSError)


@asynccontextmanager
async def tunnel(sandbox: Sandbox, host_port: int) -> AsyncIterator[int]:
    """Gives the port inside."""
    async with task_group() as tasks:
        yield await tasks.start(_keep_open, sandbox, host_port)
        tasks.cancel_scope.cancel()


async def _keep_open(sandbox: Sandbox, host_port: int, task_status: TaskStatus[int]) -> None:
    """An agent's `pkill python` ends the relay too, so it is started again on the same port."""
    port = 0
    while True:
        argv = ["/bin/bash", "-c", _START, "relay", inspect.getsource(relay), str(port)]
        with await in_thread(sandbox.spawn, argv) as process, suppress(*_BROKEN):
            link = _Link(process, host_port)
            if not port:
                port = await link.first_port()
                task_status.started(port)
            await link.carry()
        await anyio.sleep(0.1)


class _Link:
    """The host's end. What comes from the sandbox is not trusted: a frame is small, and connections are few."""

    def __init__(self, process: Process, host_port: int) -> None:
        self._process = process
        self._host_port = host_port
        self._connections: dict[int, SocketStream] = {}
        self._received = bytearray()
        self._sending = anyio.Lock(fast_acquire=True)

    async def first_port(self) -> int:
        try:
            return int((await self._frame())[1])
        except anyio.EndOfStream:
            raise SandboxError(
                "The sandbox has no python3, which an agent inside it needs to reach its model."
            ) from None

    async def carry(self) -> None:
        async with task_group() as tasks:
            while True:
                number, data = await self._frame()
                if number and data and number not in self._connections:
                    if len(self._connections) < _MAX_CONNECTIONS:
                        self._connections[number] = await anyio.connect_tcp("127.0.0.1", self._host_port)
                        tasks.start_soon(self._carry_back, number)
                    else:
                        await self._emit(number, b"")
                if connection := self._connections.get(number):
                    with suppress(*_BROKEN):
                        await (connection.send(data) if data else connection.aclose())

    async def _carry_back(self, number: int) -> None:
        async with self._connections[number] as connection:
            with suppress(*_BROKEN):
                while True:
                    await self._emit(number, await connection.receive())
        del self._connections[number]
        await self._emit(number, b"")

    async def _frame(self) -> tuple[int, bytes]:
        number, size = relay.HEADER.unpack(await self._take(relay.HEADER.size))
        if size > CHUNK:
            raise anyio.BrokenResourceError
        return number, await self._take(size)

    async def _take(self, size: int) -> bytes:
        while len(self._received) < size:
            self._received += await self._process.receive()
        taken = bytes(self._received[:size])
        del self._received[:size]
        return taken

    async def _emit(self, number: int, data: bytes) -> None:
        async with self._sending:
            await self._process.transmit(relay.HEADER.pack(number, len(data)) + data)
