"""Serving on standard input and output, until that input ends or a signal comes."""

import asyncio
import os
import sys
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any, cast

import anyio
from fastmcp import FastMCP
from mcp.server.stdio import stdio_server

from tribranch.project.environment import Environment
from tribranch.server.harness import Harness
from tribranch.server.hud5 import HudServer
from tribranch.server.lifetime import on_signal, watch_tasks


class StandardStreams:
    """The process's streams, on the event loop.

    The SDK's own use a thread for each read, write and flush. That costs more than a shell call, and
    no signal can interrupt the read. From here on, what anything else prints goes to stderr.
    """

    def __init__(self) -> None:
        sys.stdout.flush()
        self._input = os.dup(0)
        self._output = os.dup(1)
        with open(os.devnull) as nothing:
            os.dup2(nothing.fileno(), 0)
        os.dup2(2, 1)
        os.set_blocking(self._output, os.isatty(self._output))

    async def __aiter__(self) -> AsyncIterator[str]:
        pending = bytearray()
        while chunk := await self._read():
            *ends, start = chunk.split(b"\n")
            for end in ends:
                yield (pending + end).decode(errors="replace")
                pending.clear()
            pending += start

    async def _read(self) -> bytes:
        with suppress(PermissionError):  # a plain file cannot be waited for, and need not be
            await anyio.wait_readable(self._input)
        return os.read(self._input, 1 << 16)

    async def write(self, text: str) -> None:
        data = memoryview(text.encode())
        with suppress(BrokenPipeError):
            while data:
                try:
                    data = data[os.write(self._output, data) :]
                except BlockingIOError:
                    await anyio.wait_writable(self._output)

    async def flush(self) -> None:
        """Nothing is buffered."""


async def serve(env: Environment, *, watch: bool) -> None:
    harness = Harness(env)
    over = on_signal()
    standard = StandardStreams()
    async with env.running(), anyio.create_task_group() as tasks:
        server = HudServer(harness)
        tasks.start_soon(_speak, server.mcp, standard, over)
        if watch:
            tasks.start_soon(watch_tasks, env, server.publish, over)
        await over.wait()
        await harness.close()
        tasks.cancel_scope.cancel()


async def _speak(mcp: FastMCP, standard: StandardStreams, over: asyncio.Event) -> None:
    """FastMCP's `run_stdio_async` takes no streams, and the server that does has no public name."""
    streams = cast(Any, standard)
    async with mcp.lifespan_context(), stdio_server(streams, streams) as (incoming, outgoing):
        await mcp._mcp_server.run(incoming, outgoing, mcp._mcp_server.create_initialization_options())
    over.set()
