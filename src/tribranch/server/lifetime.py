"""What every server does beside answering: it hears signals, and may watch the project's files."""

import asyncio
import signal
from collections.abc import Callable

from watchfiles import awatch

from tribranch.base.logs import log
from tribranch.errors import TribranchError
from tribranch.project.environment import Environment


def on_signal() -> asyncio.Event:
    """An event that SIGTERM, SIGINT and SIGHUP set."""
    over = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, over.set)
    return over


async def watch_tasks(env: Environment, reloaded: Callable[[], None], over: asyncio.Event) -> None:
    """Episodes that are already running keep the code that they started with."""
    folders = [folder for name in ("tasks", "grading") if (folder := env.settings.root / name).is_dir()]
    async for _ in awatch(*folders, stop_event=over):
        try:
            env.reload_tasks()
        except TribranchError as error:
            log.error(f"Not reloaded: {error}")
        else:
            reloaded()
            log.info("Reloaded.", scenarios=len(env.scenarios))
