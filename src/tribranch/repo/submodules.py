"""Where a submodule's files are to be found. `.gitmodules` is a stranger's text, and is read as such."""

import posixpath
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from tribranch.base import cache
from tribranch.repo import local, partial
from tribranch.repo.git import LONG, GitError, Unreachable, git, init, read_config, without_credentials
from tribranch.repo.objects import also_reading, lines
from tribranch.repo.source import Token, absolute, ask_source, check_answers, is_remote, is_url

_ORDINARY = re.compile(
    r"((https?|ssh|git)://([^/@\s-][^/@\s]*@)?[\w\[][^/@\s]*/|\w[\w.-]*@\w[\w.-]*:(?!:))[^\0-\x1f]*"
)
_RESTRICTED = {
    "GIT_ALLOW_PROTOCOL": "http:https:ssh:git",
    "GIT_HTTP_LOW_SPEED_LIMIT": "1",
    "GIT_HTTP_LOW_SPEED_TIME": "60",
}
_FETCH = (
    "--git-dir=.",
    "fetch",
    "-q",
    "--prune",
    "--update-shallow",
    "--no-auto-gc",
    "--no-write-fetch-head",
)


@dataclass(frozen=True)
class Place:
    """Where one repository is."""

    url: str | None
    """A URL or a path, from which relative URLs start. None if it is one that we will not use."""
    folders: tuple[Path, ...] = ()
    """Checkouts and git folders on this machine that may hold it."""

    @classmethod
    def of(cls, source: str) -> "Place":
        """As in git, a clone's relative URLs start from its remote."""
        folder = local.folder_of(source)
        if not (folder and (found := local.git_folders(folder))):
            return cls(source)
        urls = {k: v for k, v in local.config(found[-1]).items() if re.fullmatch(r"remote\..+\.url", k)}
        origin = absolute(urls.get("remote.origin.url") or next(iter(urls.values()), source), folder)
        return cls(origin, tuple(filter(None, (folder, local.folder_of(origin)))))

    @property
    def git_folders(self) -> list[Path]:
        found = chain.from_iterable(map(local.git_folders, self.folders))
        return list(dict.fromkeys(found))

    def of_submodule(self, path: str, name: str, written: str) -> "Place":
        folders = [folder / "modules" / name for folder in self.git_folders if _stays_inside(name)]
        folders += [folder / path for folder in self.folders if _stays_inside(path)]
        url = self._resolve(written)
        if url and (source := local.folder_of(url)):
            folders.append(source)
        return Place(url, tuple(folders))

    def _resolve(self, written: str) -> str | None:
        """Only a repository that is itself from this machine may name a path on it."""
        folder = local.folder_of(self.url) if self.url else None
        if written.startswith(("./", "../")):
            if folder:
                return posixpath.normpath(folder / written)
            # Only the path is joined, so no number of `..` reaches another host.
            if not (parts := re.fullmatch(r"([\w+.-]+://[^/]*/|[^:]*:/?)(.*)", self.url or "")):
                return None
            written = parts[1] + posixpath.normpath(f"/{parts[2]}/{written}").lstrip("/")
        if folder and written.startswith(("/", "file://")):
            return written
        return written if _ORDINARY.fullmatch(written) and is_url(written) else None


def _stays_inside(path: str) -> bool:
    return not {"", ".."} & set(path.split("/"))


def declared(repository: Path, blob: str) -> dict[str, tuple[str, str]]:
    """The name and the URL that a .gitmodules gives to each path."""
    config = read_config(repository, "--blob", blob)
    return {
        posixpath.normpath(path): (found[1], config.get(f"submodule.{found[1]}.url", ""))
        for key, path in config.items()
        if (found := re.fullmatch(r"submodule\.(.+)\.path", key))
    }


class Fetcher:
    """Copies submodules' trees into a mirror, without their history."""

    def __init__(self, into: Path, token: Token) -> None:
        self._into = into
        self._token = token
        self._asked: dict[str, GitError | None] = {}
        """Each URL that was tried, with the error if it failed. It is then not tried again."""
        self._copied: list[str] = []

    def tree(self, pin: str, places: list[Place]) -> str:
        """The tree of the commit `pin`, from this machine if it is there. Raises with the reason if it is nowhere."""
        for folder in chain.from_iterable(place.git_folders for place in places):
            with suppress(GitError):
                return self._copy(pin, folder)
        reasons = []
        kind = GitError
        for url in dict.fromkeys(place.url for place in places):
            try:
                if url and is_remote(url):
                    return self._download(pin, url)
                if url and partial.git_folder(url):
                    return self.tree(pin, [Place(remote) for remote in partial.remotes(url)])
                reasons.append(
                    f"{url} lacks the commit." if url else "Its URL is of a kind that is not allowed."
                )
            except GitError as error:
                reasons.append(f"{without_credentials(url or '')}: {error}".splitlines()[0])
                kind = Unreachable if error.may_pass else kind
        raise kind(reasons[0] if reasons else "It has no URL.")

    def _copy(self, pin: str, folder: Path) -> str:
        seeing = also_reading(folder)
        tree = git(self._into, "rev-parse", "--verify", f"{pin}^{{tree}}", variables=seeing).decode().strip()
        if tree not in self._copied:
            # Neighbouring pins share most of their files.
            wanted = lines([tree, *(f"^{earlier}" for earlier in self._copied[-8:])])
            command = ["pack-objects", "-q", "--revs", "objects/pack/pack"]
            git(self._into, *command, stdin=wanted, variables=seeing)
            self._copied.append(tree)
        return tree

    def _download(self, pin: str, url: str) -> str:
        clone = cache.folder("submodules") / cache.key(without_credentials(url), len(pin))
        with cache.locked(clone):
            if not (clone / "info/attributes").exists():
                cache.remove(clone)
                clone.mkdir()
                init(clone, "--bare", like=pin)
            for _ in self._fetches(clone, url, pin):
                with suppress(GitError):
                    return self._copy(pin, clone)
        raise GitError("It lacks the commit.")

    def _fetches(self, clone: Path, url: str, pin: str) -> Iterator[None]:
        """Fetch in steps: nothing, all branches and tags, then the commit. The caller stops once it has the commit."""

        def fetch(*refspecs: str) -> None:
            ask_source(clone, _FETCH, url, refspecs, self._token, variables=_RESTRICTED, timeout=LONG)

        yield
        if url not in self._asked:
            try:
                check_answers(clone, url, self._token, _RESTRICTED)
                fetch("+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*")
                self._asked[url] = None
            except GitError as error:
                self._asked[url] = error
            yield
        if failure := self._asked[url]:
            raise failure
        fetch(f"{pin}:refs/pins/{pin}")
        yield
