"""Copying from a partial clone, such as one made with `--filter=blob:none`.

Fetching from one fails, or makes it download into itself. So its objects are read where they lie,
and those that it lacks go from its remote straight into our copy.
"""

import shutil
from collections.abc import Iterable
from pathlib import Path

from tribranch.base.logs import log
from tribranch.repo import local
from tribranch.repo.git import GitError, Unreachable, git, without_credentials
from tribranch.repo.objects import also_reading, lines, sizes
from tribranch.repo.source import Token, absolute, ask_source, check_answers

GAPS = "lacks-objects"
"""The file that marks a copy which its source's remote has not yet made complete."""
_AT_ONCE = 20_000
_FETCH = ("-c", "fetch.negotiationAlgorithm=noop", "--git-dir=.", "fetch", "-q", "--stdin", "--no-tags")


def git_folder(source: str) -> Path | None:
    """The git folder of a source that is a partial clone."""
    found = local.git_folders(local.folder_of(source))
    return found[-1] if found and any(found[-1].glob("objects/pack/*.promisor")) else None


def remotes(source: str) -> list[str]:
    """The repositories that have promised a partial clone its missing objects."""
    if not (folder := git_folder(source)):
        return []
    config = local.config(folder)
    keys = [key.removesuffix("promisor") + "url" for key in config if key.endswith(".promisor")]
    keys = list(dict.fromkeys([*keys, f"remote.{config.get('extensions.partialclone')}.url"]))
    return [absolute(config[key], local.folder_of(source) or folder) for key in keys if key in config]


def copy(source: str, into: Path, tips: Iterable[str], token: Token) -> None:
    """Bring in all that these commits reach, or as much of it as can be had."""
    folder = git_folder(source)
    assert folder
    (into / "shallow").unlink(missing_ok=True)
    if (folder / "shallow").exists():
        shutil.copyfile(folder / "shallow", into / "shallow")
    known = () if (into / GAPS).exists() else ("--not", "--all")
    at_hand, missing = walk(into, tips, *known, also=folder)
    if new := sorted(set(at_hand) - sizes(into, at_hand).keys()):
        git(into, "pack-objects", "-q", "objects/pack/pack", stdin=lines(new), variables=also_reading(folder))
    if reason := missing and _download(source, into, missing, token):
        (into / GAPS).touch()
        log.warning(
            "The remote of this partial clone cannot be read, so only commits that it holds in full can be used.",
            repo=source,
            reason=reason,
        )
    else:
        (into / GAPS).unlink(missing_ok=True)


def _download(source: str, into: Path, missing: list[str], token: Token) -> str | None:
    """Why these objects could not be had, or None."""
    reason = "It has no remote."
    for url in remotes(source):
        try:
            check_answers(into, url, token)
            for start in range(0, len(missing), _AT_ONCE):
                wanted = lines(missing[start : start + _AT_ONCE])
                ask_source(
                    into, [*_FETCH, "--no-auto-gc", "--no-write-fetch-head"], url, [], token, stdin=wanted
                )
            return None
        except GitError as error:
            reason = f"{without_credentials(url)}: {error}".splitlines()[0]
    return reason


def walk(
    repository: Path, tips: Iterable[str], *options: str, also: Path | None = None
) -> tuple[list[str], ...]:
    """The objects that these tips reach: those that are there, and those that are not."""
    command = ("rev-list", "--objects", "--no-object-names", "--missing=print", "--stdin", *options)
    variables = also_reading(also) if also else None
    names = git(repository, *command, stdin=lines(tips), variables=variables).decode().split()
    return [name for name in names if name[0] != "?"], [name[1:] for name in names if name[0] == "?"]


def check_complete(repository: Path, commit: str, name: str) -> None:
    if (repository / GAPS).exists() and walk(repository, [commit], "--no-walk")[1]:
        raise Unreachable(
            f"{name} is a partial clone that lacks files of {commit[:12]}, and its remote could not be read. "
            "Try again when it can be, or use a full clone."
        )
