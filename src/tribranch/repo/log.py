"""What `git log` says of commits."""

import datetime
from dataclasses import dataclass, field

from tribranch.base.text import printable
from tribranch.repo.git import git, split
from tribranch.repo.mirror import Mirror

EVERY_REF = ("--branches", "--tags", "--remotes", "--glob=refs/source")


@dataclass(frozen=True)
class LoggedCommit:
    hash: str
    parents: list[str]
    written: str
    """When and by whom, which a cherry-pick keeps."""
    subject: str
    files: dict[str, str] = field(default_factory=dict)
    """For each path that it changes, the modes, blobs and status, as `git log --raw` gives them."""


def logged_commits(mirror: Mirror, revisions: list[str]) -> list[LoggedCommit]:
    """Newest first, in one call of git. A merge's files are its difference from its first parent."""
    options = ("--raw", "-z", "--no-renames", "--no-abbrev", "--diff-merges=first-parent", "--date-order")
    output = git(mirror.path, "log", *options, "--format=%H %P%n%at %ae%n%s", *revisions, "--")
    commits: list[LoggedCommit] = []
    records = iter(split(output))
    for record in records:
        text = record.lstrip("\n")
        if text.startswith(":"):
            commits[-1].files[next(records)] = text
        elif text.strip():
            hashes, written, subject = text.split("\n", 2)
            first, *parents = hashes.split()
            commits.append(LoggedCommit(first, parents, written, printable(subject.strip()[:200])))
    return commits


def day_of(mirror: Mirror, commit: str) -> datetime.date:
    """When it was committed, in the committer's time zone."""
    return datetime.date.fromisoformat(git(mirror.path, "log", "-1", "--format=%cs", commit).decode().strip())


def tags_of(mirror: Mirror) -> dict[str, str]:
    """The name of a tag for each commit that has one."""
    format = "--format=%(if)%(*objectname)%(then)%(*objectname)%(else)%(objectname)%(end) %(refname:short)"
    lines = git(mirror.path, "for-each-ref", format, "refs/tags").decode(errors="replace").splitlines()
    return {commit: printable(name) for commit, _, name in (line.partition(" ") for line in lines)}
