"""What an agent leaves: its changes to the baseline, whatever its own `.git` now says."""

from dataclasses import dataclass, field

from tribranch.repo.tree import Changes
from tribranch.sandbox import transfer
from tribranch.sandbox.base import Sandbox
from tribranch.sandbox.transfer import Listed, Listing, TooLarge
from tribranch.workspace.snapshot import Snapshot

MAX_FILES = 100_000


@dataclass(frozen=True)
class Submission:
    changes: Changes = field(default_factory=dict)
    ignored: tuple[str, ...] = ()
    """New files that the baseline's ignore rules leave out."""
    refused: str | None = None
    """Why it was not captured. It then scores 0."""


def without_ignored(snapshot: Snapshot, changes: Changes) -> Submission:
    """What `capture` would make of these changes."""
    ignored = snapshot.ignored(changes)
    return Submission(
        {path: file for path, file in changes.items() if path not in ignored}, tuple(sorted(ignored))
    )


def capture(sandbox: Sandbox, snapshot: Snapshot, before: Listing) -> Submission:
    """Read the changes out of a sandbox in which nothing runs any more."""
    baseline, max_mb = snapshot.entries, sandbox.layout.limits.max_submission_mb
    try:
        after = transfer.listing(sandbox, snapshot.uncaptured)
        touched = dict(map(Listed.parse, after - before))
        was = dict(map(Listed.parse, before - after))
        ignored = snapshot.ignored(touched)
        wanted = sorted(touched.keys() - ignored)
        # A file of its old size may only have been touched, so it counts once it is seen to differ.
        resized = [touched[path] for path in wanted if was.get(path) != touched[path]]
        _check_size(len(resized), sum(resized), max_mb)
        changes: Changes = dict.fromkeys(sorted((was.keys() - touched.keys()) & baseline.keys()))
        changes |= {
            path: file
            for path, file in transfer.fetch(sandbox, wanted)
            if not file.matches(baseline.get(path))
        }
        sizes = [len(file.data) for file in changes.values() if file]
        _check_size(len(sizes), sum(sizes), max_mb)
    except TooLarge as error:
        return Submission(refused=str(error))
    return Submission(changes, tuple(sorted(path for path in ignored if not _is_bytecode_or_cache(path))))


def _check_size(files: int, size: int, max_mb: int) -> None:
    if files > MAX_FILES:
        raise TooLarge(f"The submission has {files:,} files, over the limit of {MAX_FILES:,}.")
    if size > max_mb << 20:
        raise TooLarge(f"The submission has {size / 2**20:,.1f} MB, over the limit of {max_mb} MB.")


def _is_bytecode_or_cache(path: str) -> bool:
    return "__pycache__/" in path or ".pytest_cache/" in path
