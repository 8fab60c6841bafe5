"""Which tests run which lines of the workspace. This needs nothing installed, unlike coverage.py."""

import sys
import threading
from typing import Any


class Reach:
    """Each line has a number, whose bit N says that test N ran it. Test 0 is all that lies outside the tests."""

    def __init__(self, own: Any, what: str) -> None:
        self._own = own
        self._noting = _noting_calls if what == "functions" else _noting_lines
        self._by_case = what == "cases"
        self._bit = 1
        self._tests = {"": 0}
        self._tracers: dict[str, Any] = {}
        self._seen: dict[str, set[int]] = {}
        self._lines: dict[str, dict[int, int]] = {}
        self.enter("")

    def enter(self, test: str) -> None:
        """A test or a plugin may have put its own tracer in the place of ours, so it is set anew each time."""
        for path, seen in list(self._seen.items()):
            lines = self._lines.setdefault(path, {})
            while seen:
                line = seen.pop()
                lines[line] = lines.get(line, 0) | self._bit
        name = test if self._by_case else test.partition("[")[0]
        self._bit = 1 << self._tests.setdefault(name, len(self._tests))
        threading.settrace(self._on_call)
        sys.settrace(self._on_call)

    def _on_call(self, frame: Any, event: str, argument: Any) -> Any:
        file = frame.f_code.co_filename
        if file not in self._tracers:
            path = self._own(file)
            self._tracers[file] = self._noting(self._seen.setdefault(path, set())) if path else None
        tracer = self._tracers[file]
        return tracer and tracer(frame, event, argument)

    def fields(self) -> "dict[str, Any]":
        self.enter("")
        sys.settrace(None)
        reach = {}
        for path, lines in self._lines.items():
            reach[path] = {line: f"{tests:x}" for line, tests in lines.items() if line}
        return {"traced": sorted(self._tests, key=self._tests.__getitem__), "reach": reach}


def _noting_lines(seen: "set[int]") -> Any:
    def on_line(frame: Any, event: str, argument: Any) -> Any:
        seen.add(frame.f_lineno)
        return on_line

    return lambda frame, event, argument: on_line


def _noting_calls(seen: "set[int]") -> Any:
    def on_call(frame: Any, event: str, argument: Any) -> None:
        if frame.f_code.co_name != "<module>":
            seen.add(frame.f_code.co_firstlineno)

    return on_call
