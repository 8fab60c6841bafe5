"""Why candidates made no task. For commits it is kept in runs/dropped.json, for `tribranch mine --why`."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from pydantic import Field

from tribranch.base import cache
from tribranch.base.record import Record
from tribranch.errors import TaskError, decides_nothing
from tribranch.inference.trying import NoRuntime
from tribranch.runs.store import read_record, write_record

UNSHOWABLE = "has a test that its prompt would have to show, and cannot"
NOTHING_TO_HIDE = "has no failing check that its prompt can leave unshown"
EXISTS = "is a task already"
DELETED = "was a task, which you deleted"
REPEATED = "is the same change as another commit"


class Dropped(Exception):
    """A candidate makes no task."""

    def __init__(self, reason: str, detail: str = "") -> None:
        self.reason = reason
        self.detail = detail


@contextmanager
def broken_tasks_as_drops() -> Iterator[None]:
    """A fault that decides nothing is no reason to drop a candidate, so it passes through."""
    try:
        yield
    except NoRuntime as error:
        raise Dropped("has tests that run on no runtime that was tried", str(error)) from None
    except TaskError as error:
        if decides_nothing(error):
            raise
        raise Dropped("cannot be set up", str(error)) from None


class Drop(Record):
    subject: str
    reason: str
    detail: str = ""


class Drops(Record):
    format: Literal[1] = 1
    commits: dict[str, Drop] = Field(default_factory=dict)

    @classmethod
    def of(cls, root: Path) -> "Drops":
        return read_record(root / "runs/dropped.json", cls) or cls()

    @classmethod
    def add(cls, root: Path, commits: dict[str, Drop]) -> None:
        with cache.locked(cache.folder("mining") / cache.key(root)):
            write_record(root / "runs/dropped.json", cls(commits=cls.of(root).commits | commits))
