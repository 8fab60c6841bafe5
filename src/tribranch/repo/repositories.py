"""The repositories of one project, each with its mirror."""

import threading
from collections.abc import Iterable
from pathlib import Path

from tribranch.base import cache
from tribranch.repo import sample
from tribranch.repo.git import without_credentials
from tribranch.repo.mirror import Mirror
from tribranch.repo.pack import pack
from tribranch.repo.source import TOKEN, absolute
from tribranch.settings import Settings


class Repositories:
    """A repository is named as a task names it: by a URL, by a path, or by None for the project's own."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._lock = threading.Lock()
        self._mirrors: dict[str | None, Mirror] = {}
        self._period: object | None = None

    def mirror(self, repo: str | None = None) -> Mirror:
        with self._lock:
            if repo not in self._mirrors:
                found = Mirror(self._source(repo), self._settings.secret(TOKEN), self._settings.repo or "")
                found.period = self._period
                self._mirrors[repo] = next((m for m in self._mirrors.values() if m.path == found.path), found)
            return self._mirrors[repo]

    def pin(self, period: object | None) -> None:
        """Set `Clone.period` on every mirror, present and future."""
        with self._lock:
            self._period = period
            for mirror in self._mirrors.values():
                mirror.period = period

    def _source(self, repo: str | None) -> str:
        settings = self._settings
        if settings.mirrors and (shipped := Path(settings.mirrors, cache.key(repo))).exists():
            return str(shipped)
        named = repo or settings.repo
        return absolute(named, settings.root) if named else str(sample.repository(settings.root))

    def ship(self, repos: Iterable[str | None], folder: Path) -> None:
        """Pack these repositories. Wherever the `mirrors` setting names `folder`, they are read from there."""
        for repo in set(repos):
            pack(self.mirror(repo), folder / cache.key(repo))

    def unless_own(self, repo: str | None) -> str | None:
        """How a task file should name a repository from the command line. None if it is the project's own."""
        own = self._settings.repo and absolute(self._settings.repo, self._settings.root)
        given = repo and absolute(repo, Path())
        return without_credentials(given) if given and given != own else None
