"""Serving on standard input and output, until that input ends or a signal comes."""

import asyncio
import os
import sys

from tribranch import cache
from tribranch.environment import Environment
from tribranch.server.harness import Harness
from tribranch.server.hud5 import HudServer
from tribranch.server.lifetime import on_signal, watch_tasks


async def serve(env: Environment, *, watch: bool) -> None:
    harness, over = Harness(env), on_signal()
    async with env.running(), asyncio.TaskGroup() as background:
        server = HudServer(harness)
        serving = asyncio.create_task(server.mcp.run_stdio_async(show_banner=False))
        serving.add_done_callback(lambda _: over.set())
        if watch:
            background.create_task(watch_tasks(env, server.publish, over))
        await over.wait()
        await harness.close()
    if serving.done():
        return serving.result()
    # The transport reads on a thread that nothing can interrupt, so the usual exit would hang.
    cache.release()
    sys.stderr.flush()
    os._exit(0)
