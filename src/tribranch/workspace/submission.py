"""What an agent leaves: its changes to the baseline, whatever its own `.git` now says."""

import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from tribranch.languages import toolchains
from tribranch.repo.ignoring import is_ignore_file
from tribranch.repo.tree import Changes
from tribranch.sandbox import transfer
from tribranch.sandbox.base import Sandbox
from tribranch.sandbox.transfer import Listed, Listing, TooLarge
from tribranch.workspace.snapshot import Snapshot

LEAST_BYTES = 1 << 10
"""What the smallest file counts for. So the limit on size also bounds the number of files."""
_MAX_RULES_BYTES = 1 << 20
_MAX_NAMED = 1000


@dataclass(frozen=True)
class Submission:
    changes: Changes = field(default_factory=dict)
    ignored: tuple[str, ...] = ()
    """New files that both the baseline's ignore rules and the submission's own leave out."""
    refused: str | None = None
    """Why it could not be taken. It then scores 0."""
    omitted: Mapping[str, int] = field(default_factory=dict)
    """The size of each file that was past the limit, and so is not among the changes."""

    def excess(self, max_mb: int, is_discarded: Callable[[str], bool]) -> str | None:
        """Why it is too large. What the grader discards does not count."""
        sizes = {**{path: len(file.data) for path, file in self.changes.items() if file}, **self.omitted}
        counted = {path: max(size, LEAST_BYTES) for path, size in sizes.items() if not is_discarded(path)}
        if (size := sum(counted.values())) <= max_mb << 20:
            return None
        return (
            f"The submission has {size / 2**20:,.1f} MB, over the limit of {max_mb} MB. "
            f"Its largest part is {max(counted, key=counted.__getitem__)}."
        )


def without_ignored(snapshot: Snapshot, changes: Changes) -> Submission:
    """What `capture` would make of these changes."""
    ignored = snapshot.ignored(changes, changes)
    return Submission(
        {path: file for path, file in changes.items() if path not in ignored}, tuple(sorted(ignored))
    )


def capture(sandbox: Sandbox, snapshot: Snapshot, before: Listing) -> Submission:
    """Read the changes out of a sandbox in which nothing runs any more."""
    baseline = snapshot.entries
    try:
        after = transfer.listing(sandbox, snapshot.uncaptured)
    except TooLarge as error:
        return Submission(refused=str(error))
    touched = dict(map(Listed.parse, after - before))
    was = dict(map(Listed.parse, before - after))
    if sandbox.written:
        # A file's ctime also moves when another snapshot links it. If the overlay has no copy of it, that is why.
        for line in _but_for_ctime(after - before) & _but_for_ctime(before - after):
            if not os.path.lexists(f"{sandbox.written}/{(name := Listed.parse(line).path)}"):
                del touched[name], was[name]
    changes: Changes = dict.fromkeys(sorted((was.keys() - touched.keys()) & baseline.keys()))

    rules = _fitting({path: size for path, size in touched.items() if is_ignore_file(path)}, _MAX_RULES_BYTES)
    ignored = snapshot.ignored(touched, changes | dict(transfer.fetch(sandbox, rules)))
    sizes = {path: size for path, size in touched.items() if path not in ignored}

    # A file of its old size may only have been touched, so it is read whatever the limit.
    resized = {path: size for path, size in sizes.items() if was.get(path) != size}
    fitting = _fitting(resized, sandbox.layout.limits.max_submission_mb << 20, first=baseline)
    files = transfer.fetch(sandbox, sorted({*fitting, *sizes.keys() - resized.keys()}))
    changes |= {path: file for path, file in files if not file.matches(baseline.get(path))}
    omitted = {path: resized[path] for path in resized.keys() - set(fitting)}
    shown = tuple(sorted(path for path in ignored if not toolchains.is_in_cache(path)))
    return Submission(changes, shown, omitted=_summed_up(omitted))


def _but_for_ctime(lines: Listing) -> set[bytes]:
    return {re.sub(rb"/[\d.]+ ", b" ", line, count=1) for line in lines}


def _fitting(sizes: dict[str, int], room: int, first: Mapping[str, object] | None = None) -> list[str]:
    """As many files as there is room for: edits before new files, and small before large."""
    taken = []
    for path in sorted(
        sizes, key=lambda path: (path not in (first or ()), sizes[path], path.count("/"), path)
    ):
        if (size := max(sizes[path], LEAST_BYTES)) <= room:
            taken.append(path)
            room -= size
    return taken


def _summed_up(omitted: dict[str, int]) -> dict[str, int]:
    """Many files are recorded by their top folder, as `build/...`."""
    if len(omitted) <= _MAX_NAMED:
        return omitted
    sums: dict[str, int] = {}
    for path, size in omitted.items():
        top = path.partition("/")[0] + "/..." if "/" in path else "..."
        top = top if top in sums or len(sums) < _MAX_NAMED else "..."
        sums[top] = sums.get(top, 0) + max(size, LEAST_BYTES)
    return sums
