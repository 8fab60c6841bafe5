"""A test that needs the internet would try again and again. Here the long pause after each failed lookup is left out.

So it comes to the end that it would have come to, and at once.
"""

import sys
import time
from typing import Any

_SHORTEST_SKIPPED = 1
_sleep = time.sleep
_watched: "list[Any]" = []


def enter() -> None:
    """Before each test. `socket` is not imported here, since a project may have a module of that name."""
    _stop_skipping()
    socket: Any = sys.modules.get("socket")
    if not _watched and hasattr(socket, "getaddrinfo"):
        _watched.append(socket.getaddrinfo)
        socket.getaddrinfo = _look_up


def _look_up(*arguments: Any, **keywords: Any) -> Any:
    try:
        return _watched[0](*arguments, **keywords)
    except OSError as error:
        if error.errno == sys.modules["socket"].EAI_AGAIN and time.sleep is _sleep:
            time.sleep = _pause
        raise


def _pause(seconds: Any) -> None:
    _stop_skipping()
    if seconds < _SHORTEST_SKIPPED:
        _sleep(seconds)


def _stop_skipping() -> None:
    if time.sleep is _pause:
        time.sleep = _sleep
