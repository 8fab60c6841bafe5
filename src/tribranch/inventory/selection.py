"""Choosing tasks by their facts and their audits, and splitting them for training."""

from collections.abc import Iterable

from tribranch.base import cache
from tribranch.base.logs import log
from tribranch.errors import UsageError, suggest
from tribranch.inventory.listing import ListedTask, inventory
from tribranch.project.environment import Environment
from tribranch.task.kinds import KINDS
from tribranch.task.selection import Selection


async def entries(env: Environment, choice: Selection | None = None) -> list[ListedTask]:
    """The split is made of all the project's tasks, so no other choice moves a task across it."""
    choice = choice or Selection()
    if not 0 < choice.test_share < 1:
        raise UsageError("--test-share must lie between 0 and 1.")
    found = await inventory(env)
    kinds = {entry.kind for entry in found if entry.kind}.union(KINDS)
    if unknown := sorted(_folded(choice.kind or ()) - _folded(kinds)):
        raise UsageError(f"No task is of the kind {unknown[0]!r}.{suggest(unknown[0], kinds)}")
    if choice.split:
        test = held_out(found, choice.test_share)
        found = [entry for entry in found if (entry.id in test) == (choice.split == "test")]
    unaudited = [entry for entry in found if entry.audit in ("none", "stale")]
    if choice.clean and unaudited:
        log.warning(
            f"Tasks with no current audit are left out: {len(unaudited)}. Run: tribranch audit --stale"
        )
    return [entry for entry in found if _admits(choice, entry)]


async def among(env: Environment, choice: Selection | None, names: list[str]) -> set[str]:
    """Those of these tasks that it admits. It warns of drafts among them."""
    chosen = set(names)
    if choice and choice != Selection():
        chosen &= {entry.id for entry in await entries(env, choice)}
        if not chosen:
            raise UsageError("No task fits that choice. To see them all, run: tribranch tasks")
    sources = filter(None, (env.find(name).source for name in chosen))
    if drafts := len([source for source in sources if source.draft]):
        log.warning(f"Prompts that are still drafts, which no person has read: {drafts} of {len(chosen)}.")
    return chosen


def _folded(kinds: Iterable[str]) -> set[str]:
    return {kind.strip().casefold() for kind in kinds}


def _admits(choice: Selection, entry: ListedTask) -> bool:
    size = entry.size
    date = entry.date
    return (
        (not choice.kind or _folded([entry.kind or ""]) <= _folded(choice.kind))
        and (not choice.clean or entry.audit in ("clean", "warnings"))
        and (choice.min_size is None or (size is not None and size >= choice.min_size))
        and (choice.max_size is None or (size is not None and size <= choice.max_size))
        and (choice.since is None or (date is not None and date >= choice.since))
        and (choice.until is None or (date is not None and date <= choice.until))
    )


def held_out(entries: list[ListedTask], share: float) -> set[str]:
    """Whole groups, in an order that depends only on their ids, each taken if it brings the share nearer."""
    wanted = max(1, round(share * len(entries)))
    taken: set[str] = set()
    for group in sorted(_related(entries), key=lambda group: cache.key(min(group))):
        if len(taken) + len(group) / 2 < wanted and len(taken) + len(group) < len(entries):
            taken |= group
    return taken


def _related(entries: list[ListedTask]) -> list[set[str]]:
    """Tasks that change one function are related, and so are the relatives of relatives."""
    groups: dict[str, set[str]] = {}
    first: dict[str, str] = {}
    for entry in entries:
        groups[entry.id] = {entry.id}
        for place in entry.touches:
            relative = first.setdefault(place, entry.id)
            small, large = sorted((groups[entry.id], groups[relative]), key=len)
            if small is not large:
                large |= small
                groups |= dict.fromkeys(small, large)
    return list({id(group): group for group in groups.values()}.values())
