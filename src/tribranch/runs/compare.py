"""Two runs side by side. Pairing by task removes the tasks' own difficulty from the difference."""

from collections.abc import Sequence
from statistics import fmean

from tribranch.base.record import Record
from tribranch.runs.records import Interval, ShortResult
from tribranch.runs.stats import interval, passes, rewards_by_task


class Flip(Record):
    task: str
    a: float
    b: float


class Comparison(Record):
    shared: int
    unpaired: int
    """Tasks that only one of the runs graded."""
    changed: tuple[str, ...]
    """Shared tasks that were not the same in both runs."""
    mean_a: float
    mean_b: float
    difference: float
    interval: Interval
    flipped: tuple[Flip, ...]
    """Tasks that one run solved and the other never did."""


def compare(first: Sequence[ShortResult], second: Sequence[ShortResult]) -> Comparison | None:
    """B minus A. None if no task was graded in both."""
    a = rewards_by_task(first)
    b = rewards_by_task(second)
    pairs = [Flip(task=task, a=fmean(a[task]), b=fmean(b[task])) for task in a if task in b]
    if not pairs:
        return None
    versions_a = _versions(first)
    versions_b = _versions(second)
    differences = [pair.b - pair.a for pair in pairs]
    return Comparison(
        shared=len(pairs),
        unpaired=len(a.keys() ^ b.keys()),
        changed=tuple(pair.task for pair in pairs if versions_a[pair.task] != versions_b[pair.task]),
        mean_a=fmean(pair.a for pair in pairs),
        mean_b=fmean(pair.b for pair in pairs),
        difference=fmean(differences),
        interval=interval(differences, -1, 1),
        flipped=tuple(pair for pair in pairs if bool(passes(a[pair.task])) != bool(passes(b[pair.task]))),
    )


def _versions(results: Sequence[ShortResult]) -> dict[str, object]:
    """What each task was graded on."""
    return {result.task: (result.definition, result.trees) for result in results if result.reward is not None}
