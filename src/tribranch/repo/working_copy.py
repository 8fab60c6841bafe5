"""A dataset's own checkout, where an author writes a fix. Only `reset` ever changes it."""

import os
import shutil
from pathlib import Path

from tribranch.base import cache
from tribranch.errors import TaskError, UsageError
from tribranch.repo import local, partial
from tribranch.repo.git import git, join, split, without_credentials
from tribranch.repo.source import Token, ask_source


def clone(source: str, destination: Path, token: str | None) -> None:
    options = ["clone", "-q", "--no-hardlinks"]
    if promised := partial.remotes(source):
        # By its path a partial clone is copied, and not asked to download. The copy needs the same remote.
        source = str(local.folder_of(source))
        options += [f"--config=remote.upstream.url={promised[0]}", "--config=remote.upstream.promisor=true"]
    try:
        ask_source(Path(), options, source, [str(destination)], Token(token, source))
    except TaskError as error:
        raise UsageError(f"Cannot clone {without_credentials(source)}: {error}") from None
    git(destination, "remote", "set-url", "origin", "--", without_credentials(source))


def has_commits(repository: Path) -> bool:
    return bool(git(repository, "rev-parse", "-q", "--verify", "HEAD", allow=1, as_user=True))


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
