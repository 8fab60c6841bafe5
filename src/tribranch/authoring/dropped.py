"""Why commits made no task. It is kept in runs/dropped.json, for `tribranch mine --why`."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from tribranch.base import cache
from tribranch.base.record import Record
from tribranch.runs.store import read_record, write_record


class Dropped(Exception):
    """A candidate makes no task."""

    def __init__(self, reason: str, detail: str = "") -> None:
        self.reason, self.detail = reason, detail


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
