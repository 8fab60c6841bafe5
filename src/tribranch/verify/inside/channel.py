"""The sending end of the event stream that `runners.events` reads."""

from __future__ import annotations

from json import dumps
from os import O_WRONLY, close, urandom, write
from os import open as open_descriptor
from os.path import dirname
from typing import Any

PIPE = dirname(__file__) + "/report"


class Channel:
    """Its functions are bound before any test can mock them."""

    def __init__(self) -> None:
        self.key = urandom(16).hex()
        self.send("start")

    def send(self, kind: str, test: str = "", detail: str = "", **fields: Any) -> None:
        event = {
            "key": self.key,
            "kind": kind,
            "test": _text(test),
            "detail": _text(detail[-4000:]),
            **fields,
        }
        line = dumps(event).encode() + b"\n"
        # Opened for each line, so that no test and no forked child finds a descriptor to close or hold.
        pipe = open_descriptor(PIPE, O_WRONLY)
        while line:
            line = line[write(pipe, line) :]
        close(pipe)


def _text(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()
