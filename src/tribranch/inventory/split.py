"""The split into tasks for training and for testing, in which no training task's trees hold a test task's answer.

Several repositories are split by repository, and a lone one by time. It is kept in split.json, and only ever added to.
"""

from collections.abc import Iterable
from contextlib import suppress
from itertools import chain
from typing import Literal

from tribranch.base import cache
from tribranch.base.concurrency import in_thread
from tribranch.base.logs import log
from tribranch.base.record import Record
from tribranch.base.text import some
from tribranch.errors import UsageError
from tribranch.inventory.listing import ListedTask
from tribranch.inventory.places import Place, Times, by_repository, places_of, times_of
from tribranch.project.environment import Environment
from tribranch.runs.store import read_record, write_record

NAME = "split.json"
USUAL_SHARE = 0.2
Side = Literal["train", "test", "neither"]
Sides = dict[str, Side]
_NO_HONEST_SPLIT = (
    "No honest split exists: whichever of these tasks were tested on, a task for training would hold its answer. "
    "That is so of all injected bugs and carved features of one repository. Add tasks of another repository, "
    "or mine commits."
)


class StoredSplit(Record):
    format: Literal[1] = 1
    test_share: float
    sides: Sides
    """Also of the tasks that were deleted, since a model may have been trained on them."""


async def sides_of(env: Environment, entries: list[ListedTask], share: float | None = None) -> Sides:
    """`entries` are all of the project's. Those that are new get their sides now."""
    path = env.settings.root / NAME
    if share is not None and not 0 < share < 1:
        raise UsageError("--test-share must lie between 0 and 1.")
    split = read_record(path, StoredSplit) or StoredSplit(test_share=share or USUAL_SHARE, sides={})
    if share not in (None, split.test_share):
        raise UsageError(
            f"{path} holds a split with a share of {split.test_share:g}, and no task may change sides. "
            "If no model was trained on it, delete it."
        )
    sides = split.sides
    if any(entry.id not in sides for entry in entries):
        places = await places_of(env, entries)
        sides = await in_thread(_extended, split, places)
        with suppress(PermissionError):
            write_record(path, split.model_copy(update={"sides": sides}))
    if left_out := [entry.id for entry in entries if sides.get(entry.id, "neither") == "neither"]:
        log.warning(
            f"Tasks on neither side, since they are broken or would leak: {len(left_out)} ({some(left_out, 3)})."
        )
    return sides


def _extended(split: StoredSplit, places: list[Place]) -> Sides:
    sides = dict(split.sides)
    repositories = by_repository(places)
    new = []
    for own in repositories:
        taken = {sides[place.task] for place in own if place.task in sides}
        if all(place.task in sides for place in own):
            continue
        if len(taken) > 1 or (len(repositories) == 1 and not taken):
            sides |= by_time(times_of(own), sides, split.test_share)
        elif taken:
            sides |= dict.fromkeys(_tasks(own), taken.pop())
        else:
            new.append(_tasks(own))
    sides |= by_group(new, [sides[place.task] for place in places if place.task in sides], split.test_share)
    if not {"train", "test"} <= set(sides.values()):
        raise UsageError(_NO_HONEST_SPLIT)
    return dict(sorted(sides.items()))


def by_group(groups: list[list[str]], earlier: list[Side], share: float) -> Sides:
    """Whole groups, the largest first, are for testing as far as they fit the share. Neither side stays empty."""
    room = share * (len(earlier) + sum(map(len, groups))) - earlier.count("test")
    ordered = sorted(groups, key=lambda group: (-len(group), cache.key(min(group))))
    trained = [] if "train" in earlier else ordered[:1]
    tested: list[list[str]] = []
    for group in ordered[len(trained) :]:
        is_last = group is ordered[-1]
        is_needed = is_last and not (tested or "test" in earlier)
        if is_needed or len(group) <= (2 * room if is_last else room + 0.5):
            tested.append(group)
            room -= len(group)
    sides: Sides = dict.fromkeys(chain.from_iterable(groups), "train")
    sides.update(dict.fromkeys(chain.from_iterable(tested), "test"))
    return sides


def by_time(tasks: dict[str, Times], earlier: Sides, share: float) -> Sides:
    """For the new tasks of one repository. All that training holds comes before the first answer that is tested."""
    known = {task: earlier[task] for task in tasks if task in earlier}
    tested = [tasks[task] for task, side in known.items() if side == "test"] or _newest(tasks, share)
    trained = [tasks[task] for task, side in known.items() if side == "train"]
    first_answer = min((times.answer for times in tested), default=0)
    in_testing = {place for times in tested for place in times.shared}
    in_training = {place for times in trained for place in times.shared}
    chosen = set(tested)
    sides: Sides = {}
    for task, times in sorted(tasks.items(), key=lambda item: (item[1].newest, item[0])):
        if task in known:
            continue
        if times not in chosen and times.newest < first_answer and in_testing.isdisjoint(times.shared):
            sides[task] = "train"
            in_training.update(times.shared)
        elif times.answer >= first_answer and times.answer > 0 and in_training.isdisjoint(times.shared):
            sides[task] = "test"
            in_testing.update(times.shared)
        else:
            sides[task] = "neither"
    return sides


def _newest(tasks: dict[str, Times], share: float) -> list[Times]:
    """Of the tasks whose answers came into being at some time."""
    dated = sorted(
        (times for times in tasks.values() if times.answer > 0),
        key=lambda times: (times.answer, cache.key(times)),
    )
    return dated[-max(1, round(share * len(dated))) :]


def _tasks(places: Iterable[Place]) -> list[str]:
    return [place.task for place in places]
