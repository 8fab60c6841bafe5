"""A choice among a project's tasks. `inventory.selection` applies it."""

import datetime
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Selection:
    kind: list[str] | None = None
    """Only tasks of these kinds: fix, feature, fault, faults or function."""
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
    """One side of a split that keeps related tasks together."""
    test_share: float = 0.2
    """The test side's share of the tasks."""
