"""Mining: a commit, or a span of them, makes a task if one of its tests fails before it, and steadily passes after."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from platform import python_version

from tribranch.authoring.confirming import Confirmed, TrackRecord
from tribranch.authoring.dropped import NOTHING_TO_HIDE, UNSHOWABLE, Dropped
from tribranch.authoring.evidence import Evidence
from tribranch.authoring.job import Candidate, Job
from tribranch.authoring.prompts import messages
from tribranch.authoring.prompts.draft import Draft
from tribranch.authoring.screening import NOTHING_FAILS, screen
from tribranch.authoring.sources import NewTask
from tribranch.authoring.sources.history import Span
from tribranch.authoring.sources.triage import Triage
from tribranch.base.text import some
from tribranch.project.task_files import TaskFile
from tribranch.task.kinds import MinedKind
from tribranch.task.runtime import DEFAULT
from tribranch.verify.calibration import Calibration
from tribranch.verify.expectation import Expectation
from tribranch.verify.trial import Trial

_HEADER = "# A draft, mined from history. Read the prompt, mend it if need be, then delete `draft`.\n"


@dataclass(frozen=True)
class _ScreenedCommit:
    candidate: Candidate
    marks: set[str]
    task: TaskFile
    screenings: list[Calibration]
    """Of each suite that tells the fix, on the commit's own test files alone."""
    has_several_suites: bool


class Commits:
    skips_undecided = True
    stores_drops = True

    def __init__(
        self,
        job: Job,
        candidates: Sequence[Candidate],
        min_size: int | None = None,
        max_size: int | None = None,
    ) -> None:
        """`Triage` gives the candidates: commits, or spans of them."""
        self._job = job
        self._candidates = candidates
        self._triage = Triage(job, min_size, max_size)
        self._record = TrackRecord()

    def rounds(self) -> Iterator[Sequence[Candidate]]:
        self._job.known.adopt(self._triage.marks_of)
        yield self._candidates

    def hear(self, candidate: str, reason: str | None) -> None:
        pass

    def screen(self, candidate: Candidate) -> _ScreenedCommit:
        task, marks = self._triage.admit(candidate)
        task = task.model_copy(update={"test_command": self._job.test_command, "timeout": self._job.timeout})
        trials = self._trials(task)
        runtime = trials[0].workspaces.runtime.name
        task = task.model_copy(update={"runtime": None if runtime == DEFAULT else runtime})
        screenings = _telling(trials)
        for screening in screenings:
            _check_can_have_a_prompt(screening)
        return _ScreenedCommit(candidate, marks, task, screenings, len(trials) > 1)

    def complete(self, screened: _ScreenedCommit) -> NewTask:
        # The same change may have become a task while this one waited.
        self._job.known.check_new(screened.marks)
        first, *others = measured = list(map(self._record.confirmed, screened.screenings))
        fields: dict[str, object] = {
            "fail_to_pass": tuple(chain.from_iterable(one.fail_to_pass for one in measured)),
            "ignore_tests": tuple(chain.from_iterable(one.aside.names for one in measured)),
        }
        # A task file has room for one command. Without it, each suite finds its usual one, and its guard.
        if not screened.has_several_suites:
            fields |= first.evidence.trial.suite.model_dump(
                include={"test_files", "test_command", "root", "unprotect"}
            )
        draft = Draft.of(first.evidence, screened.task, [one.evidence for one in others])
        return NewTask(
            self._task_id(screened.candidate),
            screened.task.model_copy(update=fields | {"kind": _kind(screened.candidate, draft)}),
            header=_HEADER,
            draft=draft,
            marks=screened.marks,
            summary=_summary(measured),
        )

    def _trials(self, task: TaskFile) -> list[Trial]:
        job = self._job
        found = task.source(job.folder / "candidate.toml").resolve(job.workspaces, job.crew.stop)
        workspaces = job.workspaces.of(found.repo, found.runtime)
        return [Trial(workspaces, found.trees, suite, job.crew.stop) for suite in found.suites]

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


def _telling(trials: list[Trial]) -> list[Calibration]:
    """A suite in which nothing fails before the fix only guards."""
    found = []
    for trial in trials:
        try:
            found.append(screen(trial))
        except Dropped as why:
            if why.reason != NOTHING_FAILS or why.detail:
                raise
    if not found:
        raise Dropped(NOTHING_FAILS)
    return found


def _check_can_have_a_prompt(screening: Calibration) -> None:
    """Where that is plain already, it spares the run of the whole suite."""
    trial = screening.trial
    if trial.runner.runs_any_language:
        return
    evidence = Evidence(trial, Expectation(screening.golden, screening.baseline, screening.mended, [], []))
    if trial.runner.traces:
        _check_can_show_something(evidence)
    else:
        _check_can_hide_something(evidence)


def _check_can_show_something(evidence: Evidence) -> None:
    if any(one.written for one in evidence.failing):
        return
    file_of = evidence.expected.golden.file_of
    files = {file_of(one.family) for one in evidence.failing} & evidence.written.paths.keys()
    if unparsed := sorted(path for path in files if not evidence.written.source(path).is_parsed):
        advice = f"Run Tribranch on a Python that is newer than {python_version()} to read {some(unparsed)}."
        raise Dropped("has tests whose syntax is too new for the Python that runs Tribranch", advice)
    raise Dropped(UNSHOWABLE, some([one.family for one in evidence.failing]))


def _check_can_hide_something(evidence: Evidence) -> None:
    """Where nothing is traced, every test is shown and only look-alikes are hidden. Those need an input to change."""
    if unwritten := [one.family for one in evidence.failing if not one.written]:
        raise Dropped(UNSHOWABLE, some(unwritten))
    cases = (one.written.cases(evidence.failure(one)) for one in evidence.failing if one.written)
    if not any(case.inputs for case in chain.from_iterable(cases)):
        raise Dropped(NOTHING_TO_HIDE)


def _summary(measured: Sequence[Confirmed]) -> str:
    aside = sum(len(one.aside.tests) for one in measured)
    unsteady = f", {aside} set aside as failing or unsteady" if aside else ""
    return f"{sum(len(one.fail_to_pass) for one in measured)} fail-to-pass{unsteady}"
