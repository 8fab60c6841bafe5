"""Finding the commits of a history that change both source and tests, in one pass of `git log`."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from posixpath import normpath

from tribranch.authoring.prompts.phrases import is_chore
from tribranch.base.text import printable
from tribranch.errors import TaskError, UsageError
from tribranch.languages import is_code, runnable
from tribranch.repo.git import git, split
from tribranch.repo.mirror import Mirror
from tribranch.verify.protection.split import Split

REPEATED = "is the same change as another commit"
_DATE = re.compile(
    r"\d{4}-(0\d|1[012])-([012]\d|3[01]).*|\d+[ .](second|minute|hour|day|week|month|year)s?([ .]ago)?|yesterday"
)


@dataclass(frozen=True)
class Candidate:
    commit: str
    subject: str


@dataclass(frozen=True)
class Span:
    """Which commits to look at."""

    since: str | None = None
    until: str | None = None
    """Each is a date or a ref."""
    paths: Sequence[str] = ()
    commits: Sequence[str] = ()
    """Just these. They are taken although they look like chores, or are large."""


@dataclass
class _Commit:
    hash: str
    parents: list[str]
    written: str
    """When and by whom, which a cherry-pick keeps."""
    subject: str
    files: dict[str, str]
    """For each path, its modes, blobs and status, as `git log --raw` gives them."""


def candidates(mirror: Mirror, span: Span) -> tuple[list[Candidate], dict[Candidate, str]]:
    """Newest first, from every branch and tag, and then the other commits, each with its reason.

    A merge counts as its difference from its first parent.
    """
    if not (commits := _walk(mirror, span)):
        return [], {}
    # The newest tree stands for all. A candidate is split by its own tree when it is tried.
    is_test = Split(mirror, commits[0].hash).is_test
    reasons = {commit.hash: _objection(commit, is_test, span) for commit in commits}
    if not span.commits:
        for merge, merged in _merged_by(commits).items():
            if not reasons[merge] and (
                not merged or any(reasons[part] in (None, REPEATED) for part in merged)
            ):
                reasons[merge] = REPEATED
        seen: set[object] = set()
        for commit in (commit for commit in reversed(commits) if not reasons[commit.hash]):
            marks = {
                frozenset(commit.files.items()),
                (commit.written, commit.subject, frozenset(commit.files)),
            }
            reasons[commit.hash] = None if seen.isdisjoint(marks) else REPEATED
            seen |= marks
    found = {Candidate(commit.hash, commit.subject): reasons[commit.hash] for commit in commits}
    return [one for one, reason in found.items() if not reason], {
        one: why for one, why in found.items() if why
    }


def _objection(commit: _Commit, is_test: Callable[[str], bool], span: Span) -> str | None:
    tests = [path for path, change in commit.files.items() if is_test(path) and not change.endswith("D")]
    source = [path for path in commit.files if not is_test(path) and is_code(path)]
    if not commit.parents or not source or not tests:
        return "does not change both source and tests"
    if not runnable(tests):
        return "changes no test file that can be run"
    if span.paths and not any(under(path, wanted) for path in source for wanted in span.paths):
        return "changes no source under --path"
    return "is a chore, by its subject" if is_chore(commit.subject) and not span.commits else None


def _merged_by(commits: list[_Commit]) -> dict[str, list[str]]:
    """The commits that each merge is the first to bring in. Inner merges come before those that hold them.

    The walk goes down first parents first, so what it finishes between a merge's first parent and the merge is that.
    """
    parents = {commit.hash: commit.parents for commit in commits}
    finished: list[str] = []
    merged, began, seen = {}, {}, set()
    pending = [(commit.hash, 0) for commit in reversed(commits)]
    while pending:
        name, step = pending.pop()
        if step == 0 and (name in seen or name not in parents):
            continue
        seen.add(name)
        if step == 1:
            began[name] = len(finished)
        if step < len(parents[name]):
            pending += [(name, step + 1), (parents[name][step], 0)]
            continue
        if step > 1:
            merged[name] = finished[began[name] :]
        finished.append(name)
    return merged


def under(path: str, wanted: str) -> bool:
    wanted = normpath(wanted)
    return wanted == "." or f"{path}/".startswith(f"{wanted}/") or fnmatchcase(path, wanted)


def _walk(mirror: Mirror, span: Span) -> list[_Commit]:
    options = ("--raw", "-z", "--no-renames", "--no-abbrev", "--diff-merges=first-parent", "--date-order")
    log = git(mirror.path, "log", *options, "--format=%H %P%n%at %ae%n%s", *_revisions(mirror, span), "--")
    fields, commits = iter(split(log)), list[_Commit]()
    for field in fields:
        if field.lstrip("\n").startswith(":"):
            commits[-1].files[next(fields)] = field.lstrip("\n")
        elif field.strip():
            hashes, written, subject = field.lstrip("\n").split("\n", 2)
            first, *parents = hashes.split()
            commits.append(_Commit(first, parents, written, printable(subject.strip()[:200]), {}))
    return commits


def _revisions(mirror: Mirror, span: Span) -> list[str]:
    if span.commits:
        return ["--no-walk", *(_resolved(mirror, ref, "--commits takes refs") for ref in span.commits)]
    tips, limits = ["--branches", "--tags", "--remotes", "--glob=refs/source"], []
    for flag, word, hour in (("--since", span.since, "00:00"), ("--until", span.until, "23:59:59")):
        # git reads any word as some date, so a word that is no date must be a ref.
        if word and _DATE.fullmatch(word):
            limits.append(f"{flag}={word}" + (f" {hour}" if re.fullmatch(r"\d{4}-\d\d-\d\d", word) else ""))
        elif word:
            commit = _resolved(
                mirror, word, f"{flag} takes a date such as 2024-01-31 or '6 months ago', or a ref"
            )
            tips, limits = ([commit], limits) if flag == "--until" else (tips, [f"^{commit}"])
    return [*tips, *limits]


def _resolved(mirror: Mirror, ref: str, usage: str) -> str:
    try:
        return mirror.resolve(ref)
    except TaskError as error:
        raise UsageError(f"{usage}. {error}") from None
