"""Finding the commits of a history that change both source and tests, in one pass of `git log`."""

import re
from collections import Counter
from dataclasses import dataclass
from fnmatch import fnmatchcase
from posixpath import normpath

from tribranch.errors import TaskError, UsageError
from tribranch.repo.git import git, split
from tribranch.repo.mirror import Mirror
from tribranch.verify.conventions import is_code, runnable
from tribranch.verify.split import Split

_DATE = re.compile(
    r"\d{4}-(0\d|1[012])-([012]\d|3[01]).*|\d+[ .](second|minute|hour|day|week|month|year)s?([ .]ago)?|yesterday"
)


@dataclass(frozen=True)
class Candidate:
    commit: str
    message: str
    is_merge: bool


@dataclass
class _Commit:
    hash: str
    parents: list[str]
    message: str
    files: dict[str, str]
    """For each path, its modes, blobs and status, as `git log --raw` gives them."""


def candidates(mirror: Mirror, since: str | None, paths: list[str], dropped: Counter[str]) -> list[Candidate]:
    """Newest first, from every branch and tag. A merge counts as its difference from its first parent."""
    found: dict[frozenset[tuple[str, str]], Candidate] = {}
    if not (commits := _walk(mirror, since)):
        return []
    # The newest tree stands for all. A candidate is split by its own tree when it is tried.
    is_test = Split(mirror, commits[0].hash).is_test
    for commit in commits:
        tests = [path for path, change in commit.files.items() if is_test(path) and not change.endswith("D")]
        source = [path for path in commit.files if not is_test(path) and is_code(path)]
        change = frozenset(commit.files.items())
        if not commit.parents or not source or not tests:
            dropped["does not change both source and tests"] += 1
        elif not runnable(tests)[1]:
            dropped["changes no test file that can be run"] += 1
        elif paths and not any(_under(path, wanted) for path in source for wanted in paths):
            dropped["changes no source under --path"] += 1
        else:
            if found.pop(change, None):
                # The older one is the commit itself, and the newer its merge or its cherry-pick.
                dropped["is the same change as another commit"] += 1
            found[change] = Candidate(commit.hash, commit.message, len(commit.parents) > 1)
    return list(found.values())


def _under(path: str, wanted: str) -> bool:
    wanted = normpath(wanted)
    return wanted == "." or f"{path}/".startswith(f"{wanted}/") or fnmatchcase(path, wanted)


def _walk(mirror: Mirror, since: str | None) -> list[_Commit]:
    options = ("--raw", "-z", "--no-renames", "--no-abbrev", "--diff-merges=first-parent", "--date-order")
    refs = ("--branches", "--tags", "--remotes", "--glob=refs/source")
    fields = iter(
        split(git(mirror.path, "log", *options, "--format=%H %P%n%B", *refs, *_limit(mirror, since), "--"))
    )
    commits: list[_Commit] = []
    for field in fields:
        if field.lstrip("\n").startswith(":"):
            commits[-1].files[next(fields)] = field.lstrip("\n")
        elif field.strip():
            hashes, _, message = field.lstrip("\n").partition("\n")
            first, *parents = hashes.split()
            commits.append(_Commit(first, parents, message, {}))
    return commits


def _limit(mirror: Mirror, since: str | None) -> list[str]:
    """git reads any word as some date, so a word that is no date must be a ref."""
    if since is None:
        return []
    if _DATE.fullmatch(since):
        return [f"--since={since} 00:00" if re.fullmatch(r"\d{4}-\d\d-\d\d", since) else f"--since={since}"]
    try:
        return [f"^{mirror.resolve(since)}"]
    except TaskError as error:
        raise UsageError(
            f"--since takes a date such as 2024-01-31 or '6 months ago', or a ref. {error}"
        ) from None
