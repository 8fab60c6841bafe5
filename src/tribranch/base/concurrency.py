"""Doing many things at once, but not all at once."""

import asyncio
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from typing import Any, TypeVar

import anyio
from anyio.abc import TaskGroup

T = TypeVar("T")
R = TypeVar("R")


@asynccontextmanager
async def task_group() -> AsyncIterator[TaskGroup]:
    """A task group whose first exception is raised as itself."""
    try:
        async with anyio.create_task_group() as tasks:
            yield tasks
    except ExceptionGroup as errors:
        raise first_of(errors) from None


def first_of(error: BaseException) -> BaseException:
    return first_of(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


async def each(items: Sequence[T], work: Callable[[T], Awaitable[R]], limit: int) -> list[R]:
    """The results in order. The first exception cancels the rest, and is raised as itself."""
    results: dict[int, R] = {}
    queue = enumerate(items)

    async def worker() -> None:
        for index, item in queue:
            results[index] = await work(item)

    async with task_group() as workers:
        for _ in range(min(limit, len(items))):
            workers.start_soon(worker)
    return [results[index] for index in range(len(items))]


async def in_thread(function: Callable[..., R], *arguments: Any) -> R:
    """Blocking work on a thread of its own, so that no shared pool caps it. A cancelled caller leaves it."""
    limiter = anyio.CapacityLimiter(1)
    return await anyio.to_thread.run_sync(function, *arguments, abandon_on_cancel=True, limiter=limiter)


class Crew:
    """Threads for work that watches `stop`. Leaving the block stops them and waits, so none outlives its command."""

    def __init__(self) -> None:
        self.stop = threading.Event()

    def __enter__(self) -> None:
        self.stop.clear()
        self._threads = ThreadPoolExecutor(1024)

    def __exit__(self, *_: object) -> None:
        self.stop.set()
        self._threads.shutdown(cancel_futures=True)

    async def run(self, function: Callable[..., R], *arguments: Any) -> R:
        return await asyncio.wrap_future(self._threads.submit(function, *arguments))
