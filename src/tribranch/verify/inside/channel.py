"""The sending end of the event stream that `runners.events` reads."""

from json import dumps
from os import O_WRONLY, close, urandom, write
from os import open as open_descriptor
from os.path import dirname
from sys import modules
from types import ModuleType
from typing import Any

PIPE = dirname(__file__) + "/report"


class Channel:
    """Its functions are bound before any test can mock them."""

    def __init__(self) -> None:
        self.key = urandom(16).hex()
        self.send("start")

    def send(self, kind: str, test: str = "", detail: str = "", alias: str = "", **fields: Any) -> None:
        event = {
            "key": self.key,
            "kind": kind,
            "test": _text(test),
            "detail": _text(detail[-4000:]),
            "alias": _text(alias),
            **fields,
        }
        line = dumps(event).encode() + b"\n"
        # Opened for each line, so that no test and no forked child finds a descriptor to close or hold.
        pipe = open_descriptor(PIPE, O_WRONLY)
        while line:
            line = line[write(pipe, line) :]
        close(pipe)

    def end(self, workspace: str = "", plugins: Any = ()) -> None:
        """Close the session, naming the installed modules that it used and the workspace's plugins."""
        installed = [
            name
            for name, module in list(modules.items())
            if "." not in name and "-packages/" in _file(module)
        ]
        files = [file for file in map(_file, plugins) if "-packages/" not in file]
        own = [file[len(workspace) + 1 :] for file in files if file.startswith(workspace + "/")]
        self.send("end", imports=installed, plugins=own)


def _file(module: Any) -> str:
    """Read without `getattr` or `isinstance`, which would wake a lazy module."""
    if not issubclass(type(module), ModuleType):
        return ""
    return str(object.__getattribute__(module, "__dict__").get("__file__"))


def _text(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()
