"""One thread that looks at all sandboxes, but only when a cheap reading of the whole machine has moved."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Generic, TypeVar

from tribranch.errors import SandboxError

T = TypeVar("T")
_TICK = 0.02


class Watcher(Generic[T]):
    def __init__(
        self, reading: Callable[[], int], look: Callable[[list[T]], None], step: int, patience: float
    ) -> None:
        """It looks once the reading has moved by `step`, and after `patience` seconds in any case."""
        self._reading = reading
        self._look = look
        self._step = step
        self._patience = patience
        self._watched: set[T] = set()
        self._starting = threading.Lock()
        self._wanted = threading.Event()

    @contextmanager
    def watching(self, item: T) -> Iterator[T]:
        self._watched.add(item)
        self._wanted.set()
        if self._starting.acquire(blocking=False):
            threading.Thread(target=self._watch, args=(self._reading(),), name="watcher", daemon=True).start()
        try:
            yield item
        finally:
            self._watched.discard(item)

    def _watch(self, last: int) -> None:
        looked = time.monotonic()
        while self._wanted.wait():
            self._wanted.clear()
            while items := list(self._watched):
                began = time.monotonic()
                with suppress(OSError, SandboxError):
                    now = self._reading()
                    if abs(now - last) > self._step or began - looked > self._patience:
                        last = now
                        looked = began
                        self._look(items)
                # However much there is to look at, that takes at most a fifth of the time.
                time.sleep(max(_TICK, 4 * (time.monotonic() - began)))
