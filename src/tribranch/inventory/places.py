"""Where in which history each task lies. A split is made from this."""

from collections import defaultdict
from dataclasses import dataclass

from tribranch.base.concurrency import each, in_thread
from tribranch.inventory.listing import ListedTask, locate
from tribranch.project.environment import Environment
from tribranch.project.task_files import FileSource
from tribranch.repo import ancestry
from tribranch.repo.mirror import Mirror


@dataclass(frozen=True)
class Place:
    task: str
    mirror: Mirror
    baseline: str | None
    """The commit of the repository that its baseline was made from. None for the one before `golden`."""
    golden: str
    is_broken_on_purpose: bool
    """Then its answer is code of unknown age, which any commit may hold."""
    touches: tuple[str, ...]


@dataclass(frozen=True)
class Times:
    """Each is a commit's number, counted from 1, in an order that has every commit after its parents."""

    task: str
    answer: float
    """The first at which any of its answer may be in the repository."""
    newest: int
    """That of the newest of its trees."""
    shared: tuple[tuple[str, str], ...] = ()
    """Its baseline with each function that it changes. Two tasks that share one may have one answer."""


async def places_of(env: Environment, entries: list[ListedTask]) -> list[Place]:
    """A broken task has none."""
    return list(filter(None, await each(entries, lambda entry: _place(env, entry), 4)))


async def _place(env: Environment, entry: ListedTask) -> Place | None:
    """A task that pins its commits says all, so git is not asked."""
    source = env.find(entry.id).source
    if isinstance(source, FileSource) and source.is_pinned:
        file = source.file
        golden = file.commit or file.golden or file.baseline or ""
        mirror = env.repositories.mirror(file.repo)
        return Place(entry.id, mirror, file.baseline, golden, bool(file.baseline_patch), entry.touches)
    if not (found := await locate(env, entry.id)):
        return None
    mirror, trees = found
    baseline = mirror.original(trees.baseline)
    is_broken = trees.baseline != await in_thread(mirror.whole, baseline)
    return Place(entry.id, mirror, baseline, mirror.original(trees.golden), is_broken, entry.touches)


def by_repository(places: list[Place]) -> list[list[Place]]:
    """Two clones or forks of one repository are one, since they begin with the same commit."""
    by_mirror = defaultdict(list)
    for place in places:
        by_mirror[place.mirror].append(place)
    by_origin: defaultdict[str, list[Place]] = defaultdict(list)
    for mirror, own in by_mirror.items():
        mirror.refresh()
        by_origin[ancestry.first_commit(mirror, mirror.resolve(own[0].golden))] += own
    return list(by_origin.values())


def times_of(places: list[Place]) -> dict[str, Times]:
    """For the tasks of one repository."""
    tips = defaultdict(set)
    for place in places:
        tips[place.mirror].add(place.golden)
    order = {commit: number for number, commit in enumerate(ancestry.in_order(tips), 1)}
    return {place.task: _times(place, order) for place in places}


def _times(place: Place, order: dict[str, int]) -> Times:
    newest = order[place.golden]
    if place.is_broken_on_purpose:
        return Times(place.task, 0, newest)
    if place.baseline is None:
        return Times(place.task, newest, newest)
    commits = (
        [] if place.baseline == place.golden else ancestry.between(place.mirror, place.baseline, place.golden)
    )
    answer = min(map(order.__getitem__, commits), default=newest + 0.5)
    return Times(place.task, answer, newest, tuple((place.baseline, one) for one in place.touches))
