"""The stream that our own reporters send: a JSON object a line, in sessions.

A reporter opens its session with a random key before any submitted code has run, and signs each
line with it. So to add a line, code has to reach into the reporter.
"""

from collections.abc import Iterable
from itertools import chain
from typing import Literal, TypeVar

from pydantic import Field, ValidationError

from tribranch.base.record import Record
from tribranch.languages.runner import Runner
from tribranch.task.report import Report, Results

_SLOW_SECONDS = 2
_FOREIGN_LINE = "a line is not the reporter's"
Item = TypeVar("Item", str, tuple[str, str])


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
    caught: dict[int, tuple[str, str]] = Field(default_factory=dict)
    unfit: tuple[str, ...] = ()


class EventRunner(Runner):
    """A runner that is read through a reporter of ours."""

    def read(self, data: bytes, status: int, log: str) -> Report:
        return _read_events(data, status)


def _read_events(data: bytes, exit_status: int) -> Report:
    tally = _Tally()
    for line in data.split(b"\n")[:-1]:
        try:
            tally.add(Event.model_validate_json(line))
        except ValidationError:
            raise ValueError(_FOREIGN_LINE) from None
    return tally.report(exit_status)


class _Tally:
    """What the events so far add up to."""

    def __init__(self) -> None:
        self._key: str | None = None
        """That of the session which is open."""
        self._sessions = 0
        self._clocks: list[float] = []
        self._ends: list[Event] = []
        self._results = Results()
        self._began: dict[str, float] = {}
        self._slow: dict[str, float] = {}
        self._places: dict[str, str] = {}
        self._aliases: dict[str, str] = {}
        self._doctests: dict[str, str] = {}
        self._may_fail: set[str] = set()

    def add(self, event: Event) -> None:
        wanted_key = None if event.kind == "start" else event.key
        if self._key != wanted_key:
            raise ValueError(_FOREIGN_LINE)
        self._clocks.append(event.clock)
        if event.kind == "start":
            self._key = event.key
            self._sessions += 1
        elif event.kind == "enter":
            self._began[event.test] = event.clock
        elif event.kind == "test":
            self._add_result(event)
        else:
            self._key = None
            self._ends.append(event)

    def _add_result(self, event: Event) -> None:
        test = event.test
        self._results.add(test, event.status, event.detail, event.skipped_subtests)
        seconds = event.clock - self._began.pop(test, event.clock)
        if seconds >= _SLOW_SECONDS:
            self._slow[test] = seconds
        if event.alias:
            self._aliases[test] = event.alias
        if event.place:
            self._places[test] = event.place
        if event.is_doctest:
            self._doctests[test] = event.place.rpartition(":")[0]
        if event.may_fail:
            self._may_fail.add(test)

    def report(self, exit_status: int) -> Report:
        last = self._ends[-1] if self._ends else Event(key="", kind="end")
        return Report(
            results=self._results,
            broken=None if self._key is None else f"stopped before its end, with exit code {exit_status}",
            slow=self._slow,
            unfinished=tuple(self._began),
            silent_after=max(self._clocks, default=0) - min(self._clocks, default=0),
            places=self._places,
            drew_lots=last.drew_lots,
            traced=last.traced,
            reach=last.reach,
            caught=last.caught,
            unfit=last.unfit,
            reads=_merged(end.reads for end in self._ends),
            sessions=self._sessions,
            aliases=self._aliases,
            doctests=self._doctests,
            may_fail=tuple(sorted(self._may_fail)),
            imports=_merged(end.imports for end in self._ends),
            plugins=_merged(end.plugins for end in self._ends),
        )


def _merged(lists: Iterable[tuple[Item, ...]]) -> tuple[Item, ...]:
    return tuple(sorted(set(chain.from_iterable(lists))))
