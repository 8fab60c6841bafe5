"""What the commits before one tell of it."""

from datetime import UTC, datetime

from tribranch.repo.git import git
from tribranch.repo.mirror import Mirror


def real_date(mirror: Mirror, commit: str) -> datetime:
    """When it was committed, or now if that is earlier. One of our own making takes its ancestor's date."""
    now = datetime.now(UTC)
    for line in git(mirror.path, "log", "-5", "--format=%ct %ce", commit).splitlines():
        seconds, _, committer = line.partition(b" ")
        if committer != b"tribranch@localhost":
            return min(datetime.fromtimestamp(int(seconds), UTC), now)
    return now


def last_version_tag(mirror: Mirror, commit: str) -> str:
    """The nearest tag with a dotted number in it, or ""."""
    options = ("--tags", "--abbrev=0", "--match=*[0-9].[0-9]*")
    return git(mirror.path, "describe", *options, commit, allow=128).decode(errors="replace").strip()
