"""Mining: trying candidate commits, and writing those with a steady fail-to-pass test as task files."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import anyio

from tribranch.agents.providers import Endpoint
from tribranch.authoring import DELETED, MAX_SIZE
from tribranch.authoring.dropped import Drop, Dropped, Drops
from tribranch.authoring.evidence import Evidence
from tribranch.authoring.history import Candidate, Span, candidates
from tribranch.authoring.older import older_tests
from tribranch.authoring.prompts import drafts, messages
from tribranch.authoring.prompts.brief import Brief
from tribranch.authoring.screening import TrackRecord, baseline_in_order, screen, what_failed
from tribranch.authoring.triage import Triage
from tribranch.base.concurrency import Crew, each
from tribranch.base.output import write
from tribranch.base.text import printable
from tribranch.errors import TaskError, TribranchError, decides_nothing
from tribranch.inference.trying import NoRuntime
from tribranch.project.environment import Environment
from tribranch.project.task_files import TaskFile
from tribranch.task.report import Report
from tribranch.task.runtime import DEFAULT
from tribranch.verify.calibration import Calibration, run_golden
from tribranch.verify.twins.search import twins_of
from tribranch.verify.verifier import Verifier

_HEADER = "# A draft, mined from history. Read the prompt, mend it if need be, then delete `draft`.\n"
_MOST_FAULTS = 5
"""After so many faults of the machine in a row, the other commits are left for the next time."""


@contextmanager
def _broken_tasks_as_drops() -> Iterator[None]:
    try:
        yield
    except NoRuntime as error:
        raise Dropped("has tests that run on no runtime that was tried", str(error)) from None
    except TaskError as error:
        if decides_nothing(error):
            raise
        raise Dropped("cannot be set up", str(error)) from None


@dataclass
class Miner:
    env: Environment
    repo: str | None
    """None for the project's own."""
    test_command: str | None = None
    timeout: float | None = None
    limit: int | None = None
    endpoint: Endpoint | None = None
    max_size: int | None = MAX_SIZE
    restore: bool = False
    """Whether to write tasks again that were deleted."""
    written: list[Path] = field(default_factory=list)
    dropped: dict[str, Drop] = field(default_factory=dict)
    """By commit."""
    undecided: dict[str, str] = field(default_factory=dict)
    """The commits that met an outage, a kill or a full disk, each with its error. Nothing is stored of them."""
    tried: int = 0

    def __post_init__(self) -> None:
        self._workspaces = self.env.workspaces.of(self.repo)
        self._folder = self.env.settings.root / "tasks"
        self._triage = Triage(self._workspaces, self._folder, self.max_size, self.restore)
        self._faults_in_a_row = 0
        self._record = TrackRecord()
        self._crew = Crew()

    def choose(self, span: Span | None = None) -> list[Candidate]:
        """Nothing is run."""
        self._workspaces.mirror.refresh()
        found, others = candidates(self._workspaces.mirror, span or Span())
        others |= {one: DELETED for one in found if self._triage.was_deleted(one.commit)}
        others |= {one: "is a task already" for one in found if self._triage.is_task(one.commit)}
        self.dropped |= {one.commit: Drop(subject=one.subject, reason=why) for one, why in others.items()}
        return [one for one in found if one not in others]

    def preview(self, chosen: list[Candidate]) -> list[tuple[Candidate, TaskFile]]:
        """The candidates that would be run, each with its facts."""
        found = []
        for candidate in chosen:
            try:
                with _broken_tasks_as_drops():
                    found.append((candidate, self._triage.admit(candidate.commit)))
                    self._triage.claim(candidate.commit)
            except Dropped as why:
                self._drop(candidate, why)
            except TaskError as error:
                self._leave(candidate, error)
            if len(found) == self.limit:
                break
        return found

    def why(self, refs: list[str]) -> dict[str, Drop]:
        """What became of these commits when they were last looked at, or else what would."""
        earlier, found = Drops.of(self.env.settings.root).commits, {}
        untried = self.choose(Span(commits=refs))
        for commit, drop in self.dropped.items():
            is_known = self._triage.is_task(commit) or self._triage.was_deleted(commit)
            found[commit] = drop if is_known else earlier.get(commit, drop)
        for one in untried:
            found[one.commit] = earlier.get(
                one.commit, Drop(subject=one.subject, reason="has not been tried")
            )
        return found

    async def run(
        self,
        chosen: list[Candidate],
        max_parallel: int | None,
        advance: Callable[[str], None],
        seconds: float | None = None,
    ) -> None:
        """Each task is written as soon as it is verified. No more are verified than the limit has room for."""
        room = anyio.Semaphore(self.limit or len(chosen) or 1)

        async def one(candidate: Candidate) -> None:
            try:
                task, screening, verifier = await self._crew.run(self._screen, candidate)
                await room.acquire()
                try:
                    outcome = await self._finish(candidate, task, screening, verifier)
                except Exception:
                    room.release()
                    raise
            except Dropped as why:
                outcome = self._drop(candidate, why)
            except (TribranchError, OSError) as error:
                if not decides_nothing(error):
                    raise
                outcome = self._leave(candidate, error)
            if candidate.commit not in self.undecided:
                self._faults_in_a_row = 0
            self.tried += 1
            advance(f"{candidate.commit[:10]}: {outcome}")
            if len(self.written) == self.limit or self._faults_in_a_row >= _MOST_FAULTS:
                budget.cancel()

        try:
            with self._crew, anyio.move_on_after(seconds) as budget:
                await self._crew.run(self._triage.record_existing)
                await each(chosen, one, self.env.sandboxes.at_once(max_parallel))
        finally:
            Drops.add(self.env.settings.root, self.dropped)

    def _drop(self, candidate: Candidate, why: Dropped) -> str:
        detail = printable(self.env.settings.redact(why.detail))
        self.dropped[candidate.commit] = Drop(subject=candidate.subject, reason=why.reason, detail=detail)
        return why.reason

    def _leave(self, candidate: Candidate, error: Exception) -> str:
        """A commit whose own files are out of reach says nothing of the next one."""
        self.undecided[candidate.commit] = printable(self.env.settings.redact(str(error)))
        self._faults_in_a_row += not isinstance(error, TaskError)
        return "is undecided"

    @_broken_tasks_as_drops()
    def _screen(self, candidate: Candidate) -> tuple[TaskFile, Calibration, Verifier]:
        given = {"test_command": self.test_command, "timeout": self.timeout}
        task = self._triage.admit(candidate.commit).model_copy(update=given)
        verifier = self._verifier(task)
        screening = screen(verifier)
        name = verifier.workspaces.runtime.name
        return task.model_copy(update={"runtime": None if name == DEFAULT else name}), screening, verifier

    async def _finish(
        self, candidate: Candidate, task: TaskFile, screening: Calibration, own: Verifier
    ) -> str:
        task, brief, twins = await self._crew.run(self._verify, task, screening, own)
        self._triage.claim(candidate.commit)
        subject = messages.of_commit(self._workspaces.mirror, candidate.commit).partition("\n")[0]
        words = re.findall(r"[a-z0-9]+", subject.lower())
        path = self._folder / f"{'-'.join([*words[:6], candidate.commit[:8]])[-80:]}.toml"
        if path.exists():
            raise Dropped("is a task already")
        try:
            prompt = await drafts.polished(self.endpoint, brief, task.prompt, self.env.settings.redact)
            task = drafts.with_prompt(task, prompt)
        finally:  # Ctrl-C during the model's turn loses only its polish.
            write(path, task.toml(_HEADER).encode(), durable=False)
            self.written.append(path)
            self._triage.record(path.stem, candidate.commit)
        aside = f", {len(task.ignore_tests)} set aside as failing or unsteady" if task.ignore_tests else ""
        return f"wrote {path.name} ({len(task.fail_to_pass or ())} fail-to-pass, {twins} with a twin{aside})"

    @_broken_tasks_as_drops()
    def _verify(self, task: TaskFile, screening: Calibration, own: Verifier) -> tuple[TaskFile, Brief, int]:
        self._triage.check_new(task.commit or "")
        verifier, whole = self._with_older_tests(task, screening, own)
        self._record.note(whole)
        baseline = baseline_in_order(verifier, whole, screening.mended)
        aside = self._record.set_aside(verifier, whole, screening.golden)
        if not (mended := sorted((whole.passed - baseline.passed) & {*screening.mended})):
            raise Dropped("has tests that fail before the fix only when they run alone")
        if not (steady := [test for test in mended if test not in aside.tests]):
            raise Dropped("has only flaky fail-to-pass tests")
        lists = {
            "fail_to_pass": tuple(steady),
            "ignore_tests": aside.names,
        }
        task = task.model_copy(
            update=verifier.suite.model_dump(include={"test_files", "test_command"}) | lists
        )

        verifier = Verifier(
            verifier.workspaces, verifier.trees, verifier.suite.model_copy(update=lists), self._crew.stop
        )
        expected = Calibration(verifier, whole, baseline).expectation()
        twins = twins_of(verifier, expected).families
        brief = Brief(Evidence(verifier, expected))
        task = drafts.with_prompt(task, brief.of_commit(task.commit or ""))
        kind = "feature" if brief.is_feature else "fix"
        return (
            task.model_copy(update={"kind": kind}),
            brief,
            sum(own.runner.family(test) in twins for test in steady),
        )

    def _with_older_tests(
        self, task: TaskFile, screening: Calibration, own: Verifier
    ) -> tuple[Verifier, Report]:
        """A whole run of golden. Other test files join it, unless they break it or change what was found."""
        wider = self._verifier(
            task.model_copy(update={"test_files": (*own.suite.test_files, *older_tests(own))})
        )
        for verifier in (wider, own) if wider.suite.command != own.suite.command else (own,):
            whole = run_golden(verifier)
            if not whole.broken and {*screening.mended} & whole.passed:
                return verifier, whole
        raise Dropped("has tests that pass only when they run alone", what_failed(whole))

    def _verifier(self, task: TaskFile) -> Verifier:
        stop = self._crew.stop
        found = task.source(self._folder / "candidate.toml").resolve(self._workspaces, stop)
        return Verifier(self._workspaces.of(found.repo, found.runtime), found.trees, found.suites[0], stop)
