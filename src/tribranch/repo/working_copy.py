"""The dataset's own checkout, where an author writes a fix. Only `reset` ever changes it."""

import os
import shutil
from pathlib import Path

from tribranch.base import cache
from tribranch.repo.git import git, join, split


def head(repository: Path) -> str:
    return git(repository, "rev-parse", "HEAD", as_user=True).decode().strip()


class Capture:
    """All that differs from HEAD: staged or not, new or binary. The files in `leave` are left out."""

    def __init__(self, repository: Path, leave: list[Path]) -> None:
        self._repository = repository
        inside = [
            path.resolve().relative_to(repository)
            for path in leave
            if path.resolve().is_relative_to(repository)
        ]
        places = git(repository, "rev-parse", "--git-path", "index", "--git-path", "objects", as_user=True)
        index, objects = (repository / place for place in os.fsdecode(places).splitlines())
        with cache.scratch() as scratch:
            # A copy of the index and a store of its own keep the repository as it is.
            (scratch / "objects/info").mkdir(parents=True)
            (scratch / "objects/info/alternates").write_bytes(os.fsencode(objects))
            shutil.copy2(index, scratch / "index")
            apart = {
                "GIT_INDEX_FILE": str(scratch / "index"),
                "GIT_OBJECT_DIRECTORY": str(scratch / "objects"),
            }
            paths = ("--", ".", *(f":(exclude,literal){path}" for path in inside))
            compare = ("diff-index", "--cached", "--no-renames", "HEAD")
            git(repository, "add", "-A", variables=apart, as_user=True)
            self.patch = git(repository, *compare, "-p", "--binary", "--full-index", *paths, variables=apart)
            self._paths = split(git(repository, *compare, "--name-only", "-z", *paths, variables=apart))

    def reset(self) -> None:
        """Undo what was captured, and nothing else."""
        named = ("--pathspec-from-file=-", "--pathspec-file-nul")
        literally = {"GIT_LITERAL_PATHSPECS": "1"}
        # Once in the index, a new file is one that `restore` removes.
        present = join([path for path in self._paths if os.path.lexists(self._repository / path)])
        if present:
            git(self._repository, "add", "-f", *named, stdin=present, variables=literally, as_user=True)
        restore = ("restore", "--source=HEAD", "--staged", "--worktree", *named)
        git(self._repository, *restore, stdin=join(self._paths), variables=literally, as_user=True)
