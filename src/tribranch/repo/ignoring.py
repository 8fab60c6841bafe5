"""Asking git what a set of ignore files leaves out."""

import errno
from pathlib import Path

from tribranch.repo.git import git, join, split
from tribranch.repo.tree import LINK, Changes


def is_ignore_file(path: str) -> bool:
    return path.rpartition("/")[2] == ".gitignore"


def write_rules(folder: Path, rules: Changes) -> None:
    for path, file in rules.items():
        # No link is made here, so none is followed. Where a folder is in the way, git finds no rules either.
        try:
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_bytes(file.data if file and file.mode != LINK else b"")
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise


def ignored_by(rules: Path, paths: list[str]) -> set[str]:
    """`rules` is a repository into which they were written."""
    request = join([f"./{path}" for path in paths])
    found = git(rules, "check-ignore", "--no-index", "-z", "--stdin", stdin=request, allow=1)
    return {path.removeprefix("./") for path in split(found)}
