"""Serving over HTTP: to a trainer with many episodes, or to one agent that a person points at a task."""

import asyncio
import json
import secrets
import sys
from collections.abc import Callable, Mapping
from contextlib import AsyncExitStack, suppress
from pathlib import Path
from typing import Any

from tribranch.base.logs import log
from tribranch.base.text import printable
from tribranch.base.web import listen, serving, url_of
from tribranch.episode.outcome import Outcome
from tribranch.project.environment import Environment
from tribranch.runs.store import Run
from tribranch.server.harness import Harness
from tribranch.server.hud5 import HudServer
from tribranch.server.lifetime import on_signal, watch_tasks
from tribranch.server.pool import Live, Pool
from tribranch.server.recorder import recorder
from tribranch.server.routes import Routes
from tribranch.settings import SERVER_TOKEN


async def serve(
    env: Environment,
    *,
    host: str = "127.0.0.1",
    port: int = 8765,
    token: str | None = None,
    watch: bool = False,
    scenario: str | None = None,
    arguments: Mapping[str, Any] | None = None,
    hints: bool | int = False,
    report: Callable[[Outcome], None] = print,
    output: Path | None = None,
) -> None:
    """With a `scenario`, one episode starts at once, and its grade goes to `report` at the end.

    With `output`, the episodes are kept there as a run.
    """
    pool = Pool(env)
    harness = Harness(env)
    over = on_signal()
    hud = HudServer(harness)
    given = token or env.settings.secret(SERVER_TOKEN)
    token = given or secrets.token_urlsafe(24)
    routes = Routes(pool, hud.mcp, token, hints)
    with listen(host, port) as listener:
        url = url_of(listener)
        async with AsyncExitStack() as stack:
            await stack.enter_async_context(env.running())
            if output:
                pool.recorder = await stack.enter_async_context(recorder(env, Run(output)))
            for part in (routes.running(), serving(routes, listener), pool.running()):
                await stack.enter_async_context(part)
            stack.push_async_callback(harness.close)
            if watch:
                stack.callback(asyncio.create_task(watch_tasks(env, hud.publish, over)).cancel)
            # Whoever sees an episode's URL may be the agent, so the token is not shown beside it.
            print(f"Serving on {url}" + ("" if given or scenario else f"\nToken: {token}"), flush=True)
            live = await pool.start(scenario, arguments or {}) if scenario else None
            if live:
                _present(env, live, url, over)
            await over.wait()
            if live and live.id in pool.live:
                log.info("Grading.")
                report(await live.grade(None))


def _present(env: Environment, live: Live, url: str, over: asyncio.Event) -> None:
    live.expires = False
    address = f"{url}/episodes/{live.id}/mcp"
    configuration = json.dumps({"mcpServers": {env.name: {"type": "http", "url": address}}}, indent=2)
    print(
        f"\nGive your agent this prompt:\n\n{printable(live.episode.prompt)}\n"
        f"Give it these tools, in .mcp.json (Claude Code) or .cursor/mcp.json (Cursor):\n\n{configuration}\n\n"
        "When it is done, press Enter or Ctrl-C for the grade.",
        flush=True,
    )
    if sys.stdin.isatty():
        loop = asyncio.get_running_loop()

        def pressed() -> None:
            loop.remove_reader(sys.stdin)
            sys.stdin.readline()
            over.set()

        with suppress(OSError):
            loop.add_reader(sys.stdin, pressed)
