"""Which tests run which lines of the workspace. This needs nothing installed, unlike coverage.py."""

import sys
import threading
from typing import Any

_TOOL = 4
"""One of the numbers that `sys.monitoring` keeps for no debugger or profiler."""


class Reach:
    """Each line has a number, whose bit N says that test N ran it. Test 0 is all that lies outside the tests."""

    def __init__(self, own: Any, what: str) -> None:
        self._by_case = what == "cases"
        self._bit = 1
        self._tests = {"": 0}
        self._seen: set[tuple[str, int]] = set()
        self._lines: dict[tuple[str, int], int] = {}
        self._own = own
        watcher = _Monitor if hasattr(sys, "monitoring") else _Tracer
        self._watcher = watcher(own, self._seen.add, what != "functions")
        self.enter("")

    def enter(self, test: str) -> None:
        while self._seen:
            place = self._seen.pop()
            self._lines[place] = self._lines.get(place, 0) | self._bit
        name = test if self._by_case else test.partition("[")[0]
        self._bit = 1 << self._tests.setdefault(name, len(self._tests))
        self._watcher.start()

    def fields(self) -> "dict[str, Any]":
        self.enter("")
        self._watcher.stop()
        reach: dict[str, dict[int, str]] = {}
        for (file, line), tests in self._lines.items():
            if line:
                reach.setdefault(self._own(file), {})[line] = f"{tests:x}"
        return {"traced": sorted(self._tests, key=self._tests.__getitem__), "reach": reach}


class _Monitor:
    """Since Python 3.12. It hears of each line once in a test, so loops run at full speed."""

    def __init__(self, own: Any, note: Any, by_line: bool) -> None:
        self._monitoring = monitoring = vars(sys)["monitoring"]

        def on_line(code: Any, line: int) -> Any:
            note((code.co_filename, line))
            return monitoring.DISABLE

        def on_call(code: Any, offset: int) -> Any:
            is_own = own(code.co_filename)
            if is_own and by_line:
                monitoring.set_local_events(_TOOL, code, monitoring.events.LINE)
            elif is_own and code.co_name != "<module>":
                note((code.co_filename, code.co_firstlineno))
            return monitoring.DISABLE

        monitoring.use_tool_id(_TOOL, "tribranch")
        monitoring.register_callback(_TOOL, monitoring.events.LINE, on_line)
        monitoring.register_callback(_TOOL, monitoring.events.PY_START, on_call)
        monitoring.set_events(_TOOL, monitoring.events.PY_START)

    def start(self) -> None:
        self._monitoring.restart_events()

    def stop(self) -> None:
        self._monitoring.set_events(_TOOL, 0)


class _Tracer:
    def __init__(self, own: Any, note: Any, by_line: bool) -> None:
        is_own: dict[str, bool] = {}

        def on_line(frame: Any, event: str, argument: Any) -> Any:
            note((frame.f_code.co_filename, frame.f_lineno))
            return on_line

        def on_call(frame: Any, event: str, argument: Any) -> Any:
            code = frame.f_code
            if code.co_filename not in is_own:
                is_own[code.co_filename] = bool(own(code.co_filename))
            if is_own[code.co_filename] and not by_line and code.co_name != "<module>":
                note((code.co_filename, code.co_firstlineno))
            return on_line if by_line and is_own[code.co_filename] else None

        self._on_call = on_call

    def start(self) -> None:
        """A test or a plugin may have put its own tracer in the place of ours, so it is set anew each time."""
        threading.settrace(self._on_call)
        sys.settrace(self._on_call)

    def stop(self) -> None:
        sys.settrace(None)
