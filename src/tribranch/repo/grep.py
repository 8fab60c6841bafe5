"""Which text files of some commits hold something. `within` are git's pathspecs."""

from collections.abc import Iterable, Sequence

from tribranch.repo.git import git, split
from tribranch.repo.mirror import Mirror


def files_matching(
    mirror: Mirror, commits: Sequence[str], pattern: str, within: Sequence[str] = ()
) -> list[str]:
    """The pattern is an extended regular expression."""
    return _files(mirror, ["-E", f"-e{pattern}"], commits, within)


def files_with_words(
    mirror: Mirror, commits: Sequence[str], words: Iterable[str], within: Sequence[str] = ()
) -> list[str]:
    """Any one of the words will do."""
    return _files(mirror, ["-wF", *(f"-e{word}" for word in words)], commits, within)


def texts_in(
    mirror: Mirror, commit: str, texts: Iterable[str], within: Sequence[str] = (), *, as_words: bool = False
) -> set[str]:
    """Those of these texts that some file holds."""
    patterns = "\n".join(filter(str.isprintable, texts))
    if not patterns:
        return set()
    options = ["-hoIF", "-w"] if as_words else ["-hoIF"]
    found = git(
        mirror.path, "grep", *options, "-f", "-", commit, "--", *within, stdin=patterns.encode(), allow=1
    )
    return set(found.decode(errors="replace").splitlines())


def _files(mirror: Mirror, query: list[str], commits: Sequence[str], within: Sequence[str]) -> list[str]:
    hits = git(mirror.path, "grep", "-Ilz", *query, *commits, "--", *within, allow=1)
    return [hit.partition(":")[2] for hit in split(hits)]
