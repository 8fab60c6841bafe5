"""SWE-smith's rows, whose `patch` makes the bug. The commit that it applies to is therefore golden."""

import re
from typing import Any

from tribranch.errors import TaskError, UsageError
from tribranch.repo import patches
from tribranch.repo.mirror import Mirror
from tribranch.repo.tree import Changes

_INSTANCE_ID = re.compile(r".+__.+\.([0-9a-f]{8})\.\w.*")
"""`owner__repo.commit.kind_of_bug`."""


def is_row(row: dict[str, Any]) -> bool:
    """A row that has a patch of tests has been turned into SWE-bench's shape already."""
    is_named = any("swesmith" in str(row.get(key)) for key in ("repo", "image_name"))
    has_its_id = bool(_INSTANCE_ID.fullmatch(str(row.get("instance_id"))))
    return (is_named or has_its_id) and not row.get("test_patch")


def sound_commit(mirror: Mirror, row: dict[str, Any]) -> str | None:
    """The first commit that the row points to, and to which its bug can be added."""
    for ref in _candidates(row):
        try:
            commit = mirror.resolve(ref)
        except TaskError:
            continue
        try:
            _bug(mirror, commit, row)
        except UsageError:
            continue
        return commit
    return None


def _candidates(row: dict[str, Any]) -> list[str]:
    """Newer rows have no base commit. Their names hold the upstream one, which SWE-smith's copy lacks.

    That copy is one commit, with a branch for each row: the bug, and then perhaps the removal of its tests.
    """
    name = row["instance_id"].strip()
    given = str(row.get("base_commit") or "").strip()
    upstream = re.findall(r"\.([0-9a-f]{8})\b", f"{name} {row.get('repo')}")
    refs = [given, f"{given}~1"] if given else []
    return [*refs, *upstream[:1], f"{name}~1", f"{name}~2", "HEAD"]


def _bug(mirror: Mirror, commit: str, row: dict[str, Any]) -> Changes:
    return patches.parse(mirror, commit, patches.as_written(row["patch"].encode(errors="replace")))


def diffs(mirror: Mirror, commit: str, row: dict[str, Any], hidden: list[str]) -> dict[str, bytes]:
    """The baseline has the bug and, as in SWE-smith, lacks the files of the tests that tell it."""
    tree = mirror.tree(commit)
    tests: Changes = {**mirror.read({path: tree[path] for path in hidden if path in tree})}
    changes = _bug(mirror, commit, row) | dict.fromkeys(tests)
    baseline = patches.keep(mirror, commit, changes)
    return {"baseline": patches.diff(mirror, commit, changes), "test": patches.diff(mirror, baseline, tests)}
