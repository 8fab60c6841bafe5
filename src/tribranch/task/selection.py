"""A choice among a project's tasks. `inventory.selection` applies it."""

import datetime
from dataclasses import dataclass
from pathlib import Path
from typing import Literal


@dataclass(frozen=True)
class Selection:
    kind: list[str] | None = None
    """Only tasks of these kinds: fix, feature, span, carved, fault, faults or function."""
    min_size: int | None = None
    """Only tasks whose golden fix changes at least this many lines of source."""
    max_size: int | None = None
    """Only tasks whose golden fix changes at most this many."""
    since: datetime.date | None = None
    """Only tasks from this day on, such as 2024-01-31."""
    until: datetime.date | None = None
    """Only tasks up to this day."""
    clean: bool = False
    """Only tasks whose audit is current, and found no error."""
    split: Literal["train", "test"] | None = None
    """One side of the split in split.json, which is made when it is first asked for."""
    test_share: float | None = None
    """The test side's share of the tasks, for a new split. By default, 0.2."""
    taskset: Path | None = None
    """Only the tasks that this file lists."""
    run: Path | None = None
    """The run from which solve rates are taken. By default, they are those that the taskset keeps."""
    min_rate: float | None = None
    """Only tasks that at least this share of attempts solved, such as 0.1."""
    max_rate: float | None = None
    """Only tasks that at most this share solved."""

    @property
    def has_band(self) -> bool:
        return self.min_rate is not None or self.max_rate is not None
