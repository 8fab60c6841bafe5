"""The engine's private copy of a repository. Every trusted file is read from here, by hash."""

import functools
import io
import os
import re
import time
from collections.abc import Iterable, Mapping
from pathlib import Path

from tribranch.base import cache
from tribranch.base.logs import log
from tribranch.base.text import some
from tribranch.errors import TaskError, suggest
from tribranch.repo.git import GitError, git, init, split, without_credentials
from tribranch.repo.tree import SUBMODULE, Changes, Entry, File, Tree

TOKEN = "CODING_GITHUB_TOKEN"
STAMP = "source-refs"
"""The file of a mirror that lists its source's refs, as they were when it was last fetched."""
_FRESH_FOR = 5.0
"""Seconds for which the refs of a server are taken on trust. Those of a folder never are."""
_REFSPECS = ("+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*", "+refs/remotes/*:refs/remotes/*")
_HELPER = f'credential.helper=!f() {{ echo username=x-access-token; echo "password=${TOKEN}"; }}; f'


def is_url(source: str) -> bool:
    return bool(re.match(r"[\w+.-]+://|[\w.-]+@[\w.-]+:", source))


def absolute(source: str, folder: Path) -> str:
    """A URL as it is, and a path as seen from `folder`."""
    return source if is_url(source) else str((folder / Path(source).expanduser()).resolve())


def ask_source(
    folder: Path, command: Iterable[str], source: str, rest: Iterable[str], token: str | None
) -> bytes:
    """Run git on a user's repository. The token goes by variable, so it is in no argument and no configuration."""
    helper = ("-c", "credential.helper=", "-c", _HELPER) if token else ()
    return git(
        folder,
        *helper,
        *command,
        "--",
        source,
        *rest,
        variables={TOKEN: token} if token else {},
        as_user=True,
    )


class Mirror:
    def __init__(self, source: str, token: str | None = None) -> None:
        self._source, self.token = source, token
        self.name = without_credentials(source)
        # A mirror that was shipped, in an image or to a worker, is used where it lies.
        self._shipped = not is_url(source) and Path(source, STAMP).is_file()
        self.path = Path(source) if self._shipped else cache.folder("mirrors") / cache.key(self.name)
        self.made: dict[str, str] = {}
        """Commits of our own making, by a digest of what they were made from."""
        self.pinned: set[str] = set()
        """Hashes that are known to be here. They name the same commit whatever the refs do."""
        self._listing = b""
        self._refs: dict[str, str] = {}
        self._asked = float("-inf")
        self.tree = functools.lru_cache(32)(self._read_tree)
        self.check_supported = functools.cache(self._check_supported)

    def refresh(self) -> None:
        """Fetch, if the source's refs have moved."""
        remote = is_url(self._source) and not self._source.startswith("file://")
        with cache.locked(self.path):
            if remote and time.monotonic() - self._asked < _FRESH_FOR:
                return
            stamp = self.path / STAMP
            try:
                listing = (
                    stamp.read_bytes()
                    if self._shipped
                    else ask_source(self.path.parent, ["ls-remote"], self._source, [], self.token)
                )
            except GitError as error:
                if not (remote and stamp.exists()):
                    raise TaskError(self._unreadable(error)) from None
                log.warning(
                    "The repository does not answer, so its last known refs are used.", repo=self.name
                )
                listing = stamp.read_bytes()
            if not listing:
                raise TaskError(f"The repository {self.name} has no commits.")
            if stamp.exists() and not (self._refs or self._shipped):
                self._discard_if_damaged()
            if not stamp.exists() or stamp.read_bytes() != listing:
                self._fetch(listing)
                stamp.write_bytes(listing)
            if listing != self._listing:
                lines = (line.split("\t") for line in os.fsdecode(listing).splitlines())
                self._listing, self._refs = (
                    listing,
                    {ref.removesuffix("^{}"): commit for commit, ref in lines},
                )
            self._asked = time.monotonic()

    def _discard_if_damaged(self) -> None:
        try:
            git(self.path, "--git-dir=.", "rev-list", "--quiet", "--objects", "--no-walk", "--all")
        except GitError:
            log.warning("Fetching a damaged mirror again.", repo=self.name)
            cache.remove(self.path)

    def _fetch(self, listing: bytes) -> None:
        if not (self.path / STAMP).exists():
            cache.remove(self.path)
            self.path.mkdir()
            init(self.path, "--bare", like=listing.split()[0].decode())
        head = ["+HEAD:refs/source/HEAD"] if b"\tHEAD\n" in listing else []
        try:
            self._download(*_REFSPECS, *head)
        except GitError as error:
            raise TaskError(self._unreadable(error)) from None
        if head:
            git(self.path, "symbolic-ref", "HEAD", "refs/source/HEAD")

    def _download(self, *refspecs: str) -> None:
        options = ("-q", "--prune", "--update-shallow", "--no-auto-gc", "--no-write-fetch-head")
        ask_source(self.path, ["--git-dir=.", "fetch", *options], self._source, refspecs, self.token)

    def _unreadable(self, error: GitError) -> str:
        advice = (
            f"If it is private, set {TOKEN}."
            if is_url(self._source)
            else "`repo` must name a git repository."
        )
        return f"Cannot read the repository {self.name}. {advice}\n{error}"

    def pin(self, *refs: str) -> list[str]:
        """The commits that these refs name now. Raises for one whose files cannot all be had."""
        if not self.pinned.issuperset(refs):
            self.refresh()
        commits = list(map(self.resolve, refs))
        for commit in commits:
            self.check_supported(commit)
        return commits

    def resolve(self, ref: str) -> str:
        """The commit that a branch, remote branch, tag or hash names, as of the last refresh."""
        if ref not in self.pinned:
            self.pinned.add(commit := self._look_up(ref))
            return commit
        return ref

    def _look_up(self, ref: str) -> str:
        for prefix in ("", "refs/heads/", "refs/tags/", "refs/remotes/", "refs/remotes/origin/"):
            if commit := self._refs.get(prefix + ref):
                return commit if prefix else self._commit(commit, fetch=True) or commit
        if commit := self._refs.get(f"refs/heads/{ref.removeprefix('origin/')}") or self._commit(
            ref, fetch=True
        ):
            return commit
        names = {re.sub(r"refs/(heads|tags|remotes/origin|remotes)/", "", name) for name in self._refs}
        hint = suggest(ref, names) or f" It has {some(sorted(names - {'HEAD'}), 8)}."
        raise TaskError(f"Unknown ref {ref!r} in {self.name}.{hint}")

    def _commit(self, revision: str, *, fetch: bool) -> str | None:
        try:
            return (
                git(self.path, "rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}")
                .decode()
                .strip()
            )
        except (GitError, ValueError):
            if not (fetch and re.fullmatch(r"[0-9a-f]{40}|[0-9a-f]{64}", revision)):
                return None
        try:
            with cache.locked(self.path):
                self._download(f"{revision}:refs/source/{revision}")
        except GitError:
            return None
        return self._commit(revision, fetch=False)

    def _read_tree(self, commit: str) -> Tree:
        tree = {}
        for line in split(git(self.path, "ls-tree", "-rz", commit)):
            about, _, path = line.partition("\t")
            mode, _, blob = about.split()
            tree[path] = Entry(mode, blob)
        return tree

    def _check_supported(self, commit: str) -> None:
        """Refuse a tree whose files are not all in the repository."""
        tree = self.tree(commit)
        if submodules := [path for path, entry in tree.items() if entry.mode == SUBMODULE]:
            raise TaskError(
                f"Git submodules are not supported: {some(submodules)}. Commit their files instead."
            )
        rules = self.read({path: entry for path, entry in tree.items() if path.endswith(".gitattributes")})
        if any(b"filter=lfs" in file.data for file in rules.values()):
            found = git(self.path, "grep", "-lz", "^oid sha256:[0-9a-f]*$", commit, allow=1)
            candidates = [line.partition(":")[2] for line in split(found)]
            files = self.read({path: tree[path] for path in candidates})
            if pointers := [
                path for path, file in files.items() if file.data.startswith(b"version https://")
            ]:
                raise TaskError(f"Git LFS is not supported: {some(pointers)}. Commit these files themselves.")

    def read(self, entries: Mapping[str, Entry]) -> dict[str, File]:
        return _read(self.path, entries)

    def changes(self, old: str, new: str) -> Changes:
        return read_changes(self.path, old, new)

    def content(self, commit: str, path: str) -> bytes:
        """A file's content, or nothing where there is no such file."""
        entry = self.tree(commit).get(path)
        return self.read({path: entry})[path].data if entry else b""


def read_changes(repository: Path, old: str, new: str) -> Changes:
    """What turns one tree into another."""
    fields = split(git(repository, "diff-tree", "-r", "-z", "--no-renames", old, new))
    about = {path: line.split() for line, path in zip(fields[::2], fields[1::2], strict=True)}
    files = _read(
        repository, {path: Entry(words[1], words[3]) for path, words in about.items() if words[4] != "D"}
    )
    return {path: files.get(path) for path in about}


def _read(repository: Path, entries: Mapping[str, Entry]) -> dict[str, File]:
    if not entries:
        return {}
    request = "".join(f"{entry.blob}\n" for entry in entries.values()).encode()
    stream = io.BytesIO(git(repository, "cat-file", "--batch", stdin=request))
    files = {}
    for path, entry in entries.items():
        size = stream.readline().split()[-1]
        if not size.isdigit():
            raise TaskError(
                f"The content of {path} is missing: it is a submodule, or {repository} is damaged."
            )
        files[path] = File(entry.mode, stream.read(int(size)))
        stream.read(1)
    return files
