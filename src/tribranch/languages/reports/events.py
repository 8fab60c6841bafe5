"""The stream that our own reporters send: a JSON object a line, in sessions.

A reporter opens its session with a random key before any submitted code has run, and signs each
line with it. So to add a line, code has to reach into the reporter.
"""

from typing import Literal

from pydantic import Field, ValidationError

from tribranch.base.record import Record
from tribranch.languages.runner import Runner
from tribranch.task.report import Report, Results

_SLOW_SECONDS = 2


class Event(Record):
    key: str
    kind: Literal["start", "enter", "test", "end"]
    clock: float = 0
    test: str = ""
    status: Literal["passed", "skipped", "failed"] = "failed"
    detail: str = ""
    alias: str = ""
    place: str = ""
    may_fail: bool = False
    is_doctest: bool = False
    skipped_subtests: int = 0
    imports: tuple[str, ...] = ()
    plugins: tuple[str, ...] = ()
    reads: tuple[tuple[str, str], ...] = ()
    drew_lots: bool = False
    traced: tuple[str, ...] = ()
    reach: dict[str, dict[int, str]] = Field(default_factory=dict)


class EventRunner(Runner):
    """A runner that is read through a reporter of ours."""

    def read(self, data: bytes, status: int, log: str) -> Report:
        return _read_events(data, status)


def _read_events(data: bytes, exit_status: int) -> Report:
    results, key, sessions, last = Results(), None, 0, Event(key="", kind="end")
    places: dict[str, str] = {}
    reads: set[tuple[str, str]] = set()
    aliases: dict[str, str] = {}
    doctests: dict[str, str] = {}
    may_fail: set[str] = set()
    imports: set[str] = set()
    plugins: set[str] = set()
    began: dict[str, float] = {}
    slow: dict[str, float] = {}
    for line in data.split(b"\n")[:-1]:
        try:
            event = Event.model_validate_json(line)
        except ValidationError:
            raise ValueError("a line is not the reporter's") from None
        if key != (None if event.kind == "start" else event.key):
            raise ValueError("a line is not the reporter's")
        if event.kind == "start":
            key, sessions = event.key, sessions + 1
        elif event.kind == "enter":
            began[event.test] = event.clock
        elif event.kind == "test":
            if (seconds := event.clock - began.pop(event.test, event.clock)) >= _SLOW_SECONDS:
                slow[event.test] = seconds
            results.add(event.test, event.status, event.detail, event.skipped_subtests)
            if event.alias:
                aliases[event.test] = event.alias
            if event.place:
                places[event.test] = event.place
            if event.is_doctest:
                doctests[event.test] = event.place.rpartition(":")[0]
            if event.may_fail:
                may_fail.add(event.test)
        else:
            key, last = None, event
            imports.update(event.imports)
            plugins.update(event.plugins)
            reads.update(event.reads)
    return Report(
        results=results,
        broken=None if key is None else f"stopped before its end, with exit code {exit_status}",
        slow=slow,
        unfinished=tuple(began),
        places=places,
        drew_lots=last.drew_lots,
        traced=last.traced,
        reach=last.reach,
        reads=tuple(sorted(reads)),
        sessions=sessions,
        aliases=aliases,
        doctests=doctests,
        may_fail=tuple(sorted(may_fail)),
        imports=tuple(sorted(imports)),
        plugins=tuple(sorted(plugins)),
    )
