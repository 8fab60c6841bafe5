"""Finding the commits of a history that change both source and tests, in one pass of `git log`."""

import re
from collections import ChainMap
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from itertools import pairwise, product
from math import ceil
from posixpath import normpath

from tribranch.authoring.dropped import REPEATED
from tribranch.authoring.job import Candidate
from tribranch.authoring.prompts.phrases import is_chore
from tribranch.errors import TaskError, UsageError
from tribranch.languages import LANGUAGES, is_code, is_documentation, runnable
from tribranch.repo.grep import files_matching
from tribranch.repo.log import EVERY_REF, LoggedCommit, logged_commits, tags_of
from tribranch.repo.mirror import Mirror
from tribranch.verify.protection.split import Split

NOT_BOTH = "does not change both source and tests"
_AROUND_THE_PRODUCT = re.compile(
    r"(^|/)(\.|(docs?|examples?|bench\w*|changelog[.\w]*|changes|news\w*)/)", re.I
)
_DAY = re.compile(r"\d{4}-(0\d|1[012])-([012]\d|3[01])")
_TIME_AGO = re.compile(r"\d+[ .](second|minute|hour|day|week|month|year)s?([ .]ago)?|yesterday")
_DATE_OR_REF = "takes a date such as 2024-01-31 or '6 months ago', or a ref"


@dataclass(frozen=True)
class CommitFilter:
    """Which commits to look at."""

    since: str | None = None
    until: str | None = None
    """Each is a date or a ref."""
    paths: Sequence[str] = ()
    commits: Sequence[str] = ()
    """Just these. They are taken although they look like chores."""
    has_test_command: bool = False
    """Whether the user says how the tests run, so that their files may be of any kind."""


@dataclass(frozen=True)
class Span(Candidate):
    """A run of commits. Any other candidate here is one commit, which its id names."""

    baseline: str
    last: str


def candidates(mirror: Mirror, wanted: CommitFilter) -> tuple[list[Candidate], dict[Candidate, str]]:
    """Newest first, from every branch and tag, and then the other commits, each with its reason."""
    if not (commits := logged_commits(mirror, _revisions(mirror, wanted, EVERY_REF))):
        return [], {}
    # The newest tree stands for all. A candidate is split by its own tree when it is tried.
    files = _Files(mirror, commits[0].hash)
    reasons = {commit.hash: _objection(commit, files, wanted) for commit in commits}
    if not wanted.commits:
        _drop_merges_of_candidates(commits, reasons)
        _drop_cherry_picks(commits, reasons)
    found = []
    others = {}
    for commit in commits:
        candidate = Candidate(commit.hash, commit.subject)
        if reason := reasons[commit.hash]:
            others[candidate] = reason
        else:
            found.append(candidate)
    return found, others


def spans(mirror: Mirror, wanted: CommitFilter, most: int) -> list[Span]:
    """Runs of up to `most` commits of the main line. Those between two releases come first, and then the newest."""
    line = ["--first-parent", *_revisions(mirror, wanted, [mirror.resolve("HEAD")])]
    if not (commits := [commit for commit in logged_commits(mirror, line) if commit.parents]):
        return []
    files = _Files(mirror, commits[0].hash)
    tags = tags_of(mirror)
    found = []
    for run in _runs(commits, tags, most):
        whole = replace(run[0], subject="", files=dict(ChainMap(*(commit.files for commit in run))))
        if len(run) > 1 and not _objection(whole, files, wanted):
            baseline = run[-1].parents[0]
            subject = " to ".join(tags.get(end, end[:8]) for end in (baseline, whole.hash))
            found.append(Span(f"{whole.hash}~{len(run)}", subject, baseline, whole.hash))
    return sorted(found, key=lambda span: not (span.baseline in tags and span.last in tags))


def _runs(commits: list[LoggedCommit], tags: Container[str], most: int) -> Iterator[list[LoggedCommit]]:
    """Newest first. Whole releases go together as far as they fit. One that is too long is cut into even parts."""
    starts = [number for number, commit in enumerate(commits) if not number or commit.hash in tags]
    run: list[LoggedCommit] = []
    for start, end in pairwise([*starts, len(commits)]):
        release = commits[start:end]
        if run and (len(run) + len(release) > most or run[0].hash not in tags):
            yield run
            run = []
        if len(release) <= most:
            run += release
        else:
            length = ceil(len(release) / ceil(len(release) / most))
            yield from (release[at : at + length] for at in range(0, len(release), length))
    if run:
        yield run


def under(path: str, wanted: str) -> bool:
    wanted = normpath(wanted)
    return wanted == "." or f"{path}/".startswith(f"{wanted}/") or fnmatchcase(path, wanted)


def is_source(path: str) -> bool:
    """Of a file that is no test: whether it is code, or may be what the code uses, such as a template or a query."""
    return is_code(path) or (
        "/" in path and not is_documentation(path) and not _AROUND_THE_PRODUCT.search(path)
    )


class _Files:
    """What the paths of a tree are."""

    def __init__(self, mirror: Mirror, commit: str) -> None:
        self.is_test = Split(mirror, commit).is_test
        self.with_inline_tests: set[str] = set()
        for language in LANGUAGES:
            if language.inline_test_sign:
                globs = [f"*{suffix}" for suffix in language.suffixes]
                self.with_inline_tests.update(
                    files_matching(mirror, [commit], language.inline_test_sign, globs)
                )


def _objection(commit: LoggedCommit, files: _Files, wanted: CommitFilter) -> str | None:
    tests = []
    source = []
    for path, change in commit.files.items():
        if files.is_test(path):
            if not change.endswith("D"):
                tests.append(path)
        elif is_source(path):
            source.append(path)
    may_change_inline_tests = not files.with_inline_tests.isdisjoint(source)
    if not commit.parents or not source or not (tests or may_change_inline_tests):
        return NOT_BOTH
    if not (runnable(tests) or may_change_inline_tests or wanted.has_test_command):
        return "changes no test file that can be run"
    if wanted.paths and not any(under(path, top) for path, top in product(source, wanted.paths)):
        return "changes no source under --path"
    if is_chore(commit.subject) and not wanted.commits:
        return "is a chore, by its subject"
    return None


def _drop_merges_of_candidates(commits: list[LoggedCommit], reasons: dict[str, str | None]) -> None:
    """A merge stays only if it brings in commits, and none of them makes a task alone."""
    for merge, merged in _merges(commits):
        is_repeat = not merged or any(reasons[part] in (None, REPEATED) for part in merged)
        if is_repeat and not reasons[merge]:
            reasons[merge] = REPEATED


def _drop_cherry_picks(commits: list[LoggedCommit], reasons: dict[str, str | None]) -> None:
    """The oldest stays."""
    seen: set[object] = set()
    for commit in reversed(commits):
        if reasons[commit.hash]:
            continue
        changes = frozenset(commit.files.items())
        origin = (commit.written, commit.subject, frozenset(commit.files))
        if changes in seen or origin in seen:
            reasons[commit.hash] = REPEATED
        seen |= {changes, origin}


def _merges(commits: list[LoggedCommit]) -> Iterator[tuple[str, list[str]]]:
    """Each merge, with the commits that it is the first to bring in. Inner merges come before those that hold them.

    The walk goes down first parents first, so what it finishes between a merge's first parent and the merge is that.
    """
    parents = {commit.hash: commit.parents for commit in commits}
    finished: list[str] = []
    began: dict[str, int] = {}
    seen: set[str] = set()
    pending = [(commit.hash, 0) for commit in reversed(commits)]
    while pending:
        name, parents_done = pending.pop()
        if parents_done == 0 and (name in seen or name not in parents):
            continue
        seen.add(name)
        if parents_done == 1:
            began[name] = len(finished)
        if parents_done < len(parents[name]):
            pending.append((name, parents_done + 1))
            pending.append((parents[name][parents_done], 0))
            continue
        if parents_done > 1:
            yield name, finished[began[name] :]
        finished.append(name)


def _revisions(mirror: Mirror, wanted: CommitFilter, tips: Sequence[str]) -> list[str]:
    if wanted.commits:
        return ["--no-walk", *(_resolved(mirror, ref, "--commits takes refs") for ref in wanted.commits)]
    limits = []
    if date := _as_date(wanted.since, "00:00"):
        limits.append(f"--since={date}")
    elif wanted.since:
        limits.append("^" + _resolved(mirror, wanted.since, f"--since {_DATE_OR_REF}"))
    if date := _as_date(wanted.until, "23:59:59"):
        limits.append(f"--until={date}")
    elif wanted.until:
        tips = [_resolved(mirror, wanted.until, f"--until {_DATE_OR_REF}")]
    return [*tips, *limits]


def _as_date(word: str | None, hour: str) -> str | None:
    """git reads any word as some date, and a bare day as the present hour of that day, so neither is left to git."""
    if not word:
        return None
    if _DAY.fullmatch(word):
        return f"{word} {hour}"
    return word if _DAY.match(word) or _TIME_AGO.fullmatch(word) else None


def _resolved(mirror: Mirror, ref: str, usage: str) -> str:
    try:
        return mirror.resolve(ref)
    except TaskError as error:
        raise UsageError(f"{usage}. {error}") from None
