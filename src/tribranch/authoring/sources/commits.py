"""Mining: a commit, or a span of them, makes a task if one of its tests fails before it, and steadily passes after."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from tribranch.authoring.dropped import Dropped
from tribranch.authoring.evidence import Evidence
from tribranch.authoring.job import Candidate, Job
from tribranch.authoring.prompts import messages
from tribranch.authoring.prompts.draft import Draft
from tribranch.authoring.screening import TrackRecord, baseline_in_order, screen, what_failed
from tribranch.authoring.sources import NewTask
from tribranch.authoring.sources.history import Span
from tribranch.authoring.sources.triage import Triage
from tribranch.project.task_files import TaskFile
from tribranch.task.kinds import MinedKind
from tribranch.task.report import Report
from tribranch.task.runtime import DEFAULT
from tribranch.verify.calibration import Calibration, run_golden
from tribranch.verify.guard import widened
from tribranch.verify.steadiness import SetAside
from tribranch.verify.trial import Trial

_HEADER = "# A draft, mined from history. Read the prompt, mend it if need be, then delete `draft`.\n"


@dataclass(frozen=True)
class _ScreenedCommit:
    candidate: Candidate
    marks: set[str]
    task: TaskFile
    screening: Calibration
    trial: Trial
    """For the commit's own test files alone."""


class Commits:
    skips_undecided = True
    stores_drops = True

    def __init__(self, job: Job, candidates: Sequence[Candidate], triage: Triage | None = None) -> None:
        """The triage gives the candidates: commits, or spans of them."""
        self._job = job
        self._candidates = candidates
        self._triage = triage or Triage(job)
        self._record = TrackRecord()

    def rounds(self) -> Iterator[Sequence[Candidate]]:
        self._job.known.adopt(self._triage.marks_of)
        yield self._candidates

    def screen(self, candidate: Candidate) -> _ScreenedCommit:
        task, marks = self._triage.admit(candidate)
        task = task.model_copy(update={"test_command": self._job.test_command, "timeout": self._job.timeout})
        trial = self._trial(task)
        screening = screen(trial)
        runtime = trial.workspaces.runtime.name
        task = task.model_copy(update={"runtime": None if runtime == DEFAULT else runtime})
        return _ScreenedCommit(candidate, marks, task, screening, trial)

    def complete(self, screened: _ScreenedCommit) -> NewTask:
        # The same change may have become a task while this one waited.
        self._job.known.check_new(screened.marks)
        screening = screened.screening
        trial, whole = _with_guard(screened)
        self._record.note(whole)
        baseline = baseline_in_order(trial, whole, screening.mended)
        aside = self._record.set_aside(trial, whole, screening.golden)
        fail_to_pass = _steadily_mended(screening.mended, whole, baseline, aside)

        lists = {"fail_to_pass": fail_to_pass, "ignore_tests": aside.names}
        suite = trial.suite.model_copy(update=lists)
        trial = trial.with_suite(suite)
        draft = Draft.of(Evidence(trial, Calibration(trial, whole, baseline).expectation()), screened.task)
        fields = suite.model_dump(include={"test_files", "test_command", "unprotect", *lists})
        return NewTask(
            self._task_id(screened.candidate),
            screened.task.model_copy(update=fields | {"kind": _kind(screened.candidate, draft)}),
            header=_HEADER,
            draft=draft,
            marks=screened.marks,
            summary=_summary(fail_to_pass, aside),
        )

    def _trial(self, task: TaskFile) -> Trial:
        job = self._job
        found = task.source(job.folder / "candidate.toml").resolve(job.workspaces, job.crew.stop)
        (suite,) = found.suites
        return Trial(job.workspaces.of(found.repo, found.runtime), found.trees, suite, job.crew.stop)

    def _task_id(self, candidate: Candidate) -> str:
        if isinstance(candidate, Span):
            return f"span-{candidate.baseline[:8]}-{candidate.last[:8]}"
        subject = messages.of_commit(self._job.workspaces.mirror, candidate.id).partition("\n")[0]
        words = re.findall(r"[a-z0-9]+", subject.lower())
        return "-".join([*words[:6], candidate.id[:8]])[-80:]


def _kind(candidate: Candidate, draft: Draft) -> MinedKind:
    if isinstance(candidate, Span):
        return "span"
    return "feature" if draft.brief.is_feature else "fix"


def _with_guard(screened: _ScreenedCommit) -> tuple[Trial, Report]:
    """A whole run of golden. The other tests join it, unless they break it or change what was found."""
    mended = set(screened.screening.mended)
    if found := widened(screened.trial, lambda passed: not passed.isdisjoint(mended)):
        return found.trial, found.golden
    whole = run_golden(screened.trial)
    if whole.broken or whole.passed.isdisjoint(mended):
        raise Dropped("has tests that pass only when they run alone", what_failed(whole))
    return screened.trial, whole


def _steadily_mended(mended: list[str], whole: Report, baseline: Report, aside: SetAside) -> tuple[str, ...]:
    """Of the tests that golden mends when they run alone, those that it always mends among the others."""
    among_others = sorted((whole.passed - baseline.passed).intersection(mended))
    if not among_others:
        raise Dropped("has tests that fail before the fix only when they run alone")
    steady = tuple(test for test in among_others if test not in aside.tests)
    if not steady:
        raise Dropped("has only flaky fail-to-pass tests")
    return steady


def _summary(fail_to_pass: Sequence[str], aside: SetAside) -> str:
    unsteady = f", {len(aside.tests)} set aside as failing or unsteady" if aside.tests else ""
    return f"{len(fail_to_pass)} fail-to-pass{unsteady}"
