"""The stream that our own reporters send: a JSON object a line, in sessions.

A reporter opens its session with a random key before any submitted code has run, and signs each
line with it. So to add a line, code has to reach into the reporter.
"""

from typing import Literal

from pydantic import ValidationError

from tribranch.base.record import Record
from tribranch.verify.report import Report, Results, Status


class Event(Record):
    key: str
    kind: Literal["start", "test", "canary", "end"]
    test: str = ""
    status: Literal["passed", "skipped", "failed"] = "failed"
    detail: str = ""
    alias: str = ""
    skipped_subtests: int = 0
    imports: tuple[str, ...] = ()
    plugins: tuple[str, ...] = ()


def read_events(data: bytes, exit_status: int) -> Report:
    results, key, sessions = Results(), None, 0
    canaries: dict[str, Status] = {}
    aliases: dict[str, str] = {}
    imports: set[str] = set()
    plugins: set[str] = set()
    for line in data.split(b"\n")[:-1]:
        try:
            event = Event.model_validate_json(line)
        except ValidationError:
            raise ValueError("a line is not the reporter's") from None
        if key != (None if event.kind == "start" else event.key):
            raise ValueError("a line is not the reporter's")
        if event.kind == "start":
            key, sessions = event.key, sessions + 1
        elif event.kind == "test":
            results.add(event.test, event.status, event.detail, event.skipped_subtests)
            if event.alias:
                aliases[event.test] = event.alias
        elif event.kind == "canary":
            canaries[event.test] = "passed" if canaries.get(event.test) == "passed" else event.status
        else:
            key = None
            imports.update(event.imports)
            plugins.update(event.plugins)
    return Report(
        results=results,
        broken=None if key is None else f"stopped before its end, with exit code {exit_status}",
        canaries=canaries,
        sessions=sessions,
        aliases=aliases,
        imports=tuple(sorted(imports)),
        plugins=tuple(sorted(plugins)),
    )
