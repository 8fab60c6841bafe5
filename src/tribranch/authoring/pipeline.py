"""The one loop that makes tasks: screen a candidate, wait for room, complete it, strengthen it and write it.

Under a limit, the tasks are those of the first candidates that make one, whatever the timing. A candidate is completed
only once it is sure to be among those. So its task is written at once, and an interruption loses none.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import Generic, Literal

import anyio

from tribranch.authoring.dropped import EXISTS, Dropped, Drops, broken_tasks_as_drops
from tribranch.authoring.job import Candidate, Job
from tribranch.authoring.ledger import MadeBefore
from tribranch.authoring.prompts import drafts
from tribranch.authoring.prompts.brief import Brief
from tribranch.authoring.prompts.draft import probing_for
from tribranch.authoring.sources import AnyCandidate, CandidateSource, NewTask, Screened
from tribranch.authoring.strengthening.strengthen import Strengthened, strengthened
from tribranch.base.concurrency import each
from tribranch.base.output import write
from tribranch.errors import TaskError, TribranchError, decides_nothing
from tribranch.project.task_files import TaskFile, guarded_roots

_MOST_FAULTS = 5
"""After so many faults of the machine in a row, the other candidates are left for the next time."""


@dataclass(frozen=True)
class Decision:
    """What became of one candidate."""

    candidate: Candidate
    result: Literal["written", "made before", "dropped", "undecided", "screened"]
    text: str


class Room:
    """The places that a limit has for tasks. They go to candidates by position, and never by speed."""

    def __init__(self, limit: int | None) -> None:
        self._limit = limit
        self._filled = 0
        self._at_work: set[int] = set()
        self._changed = anyio.Event()

    @property
    def is_full(self) -> bool:
        return self._filled == self._limit

    def enter(self, position: int) -> None:
        """Candidates enter in order."""
        self._at_work.add(position)

    async def wait_for_place(self, position: int) -> None:
        """Until there is a place for this candidate even if all those before it make tasks."""
        while self._limit is not None and self._filled + self._ahead_of(position) >= self._limit:
            await self._changed.wait()

    def leave(self, position: int, *, fills_place: bool) -> None:
        self._at_work.remove(position)
        if fills_place:
            self._filled += 1
        self._changed.set()
        self._changed = anyio.Event()

    def _ahead_of(self, position: int) -> int:
        return len([other for other in self._at_work if other < position])


async def make_tasks(
    job: Job,
    source: CandidateSource[AnyCandidate, Screened],
    at_once: int = 1,
    *,
    seconds: float | None = None,
    advance: Callable[[Decision], object] = lambda progress: None,
) -> None:
    """Go on until the candidates, the limit or the seconds run out. What came of it is in `job.tally`."""
    try:
        with job.crew, anyio.move_on_after(seconds) as scope:
            await _Pipeline(job, source, advance, scope).run(at_once)
    finally:
        if source.stores_drops:
            Drops.add(job.env.settings.root, job.tally.dropped)


class _Pipeline(Generic[AnyCandidate, Screened]):
    def __init__(
        self,
        job: Job,
        source: CandidateSource[AnyCandidate, Screened],
        advance: Callable[[Decision], object],
        scope: anyio.CancelScope,
    ) -> None:
        self._job = job
        self._source = source
        self._advance = advance
        self._scope = scope
        self._room = Room(job.limit)
        self._positions = count()
        self._faults_in_a_row = 0

    async def run(self, at_once: int) -> None:
        rounds = self._source.rounds()
        while not self._scope.cancel_called:
            candidates = await self._job.crew.run(next, rounds, None)
            if candidates is None:
                return
            await each(candidates, self._take, at_once)

    async def _take(self, candidate: AnyCandidate) -> None:
        if self._scope.cancel_called:
            return
        position = next(self._positions)
        self._room.enter(position)
        progress = await self._decide(candidate, position)
        is_task = position in self._job.tally.new or progress.result == "made before"
        self._room.leave(position, fills_place=is_task)
        self._job.tally.tried += 1
        self._advance(progress)
        if progress.result != "undecided":
            self._faults_in_a_row = 0
        if self._room.is_full or self._faults_in_a_row >= _MOST_FAULTS:
            self._scope.cancel()

    async def _decide(self, candidate: AnyCandidate, position: int) -> Decision:
        try:
            with broken_tasks_as_drops():
                return await self._make(candidate, position)
        except Dropped as why:
            self._job.drop(candidate, why)
            return Decision(candidate, "dropped", why.reason)
        except (TribranchError, OSError) as error:
            if not (decides_nothing(error) and self._source.skips_undecided):
                raise
            self._job.leave_undecided(candidate, error)
            # A candidate whose own files are out of reach says nothing of the next one.
            if not isinstance(error, TaskError):
                self._faults_in_a_row += 1
            return Decision(candidate, "undecided", "is undecided")

    async def _make(self, candidate: AnyCandidate, position: int) -> Decision:
        screened = await self._job.crew.run(self._source.screen, candidate)
        if screened is None:
            return Decision(candidate, "screened", "was screened")
        await self._room.wait_for_place(position)
        if isinstance(screened, MadeBefore):
            self._count(screened)
            return Decision(candidate, "made before", "was made before")
        task = await self._job.crew.run(self._source.complete, screened)
        task = await self._job.crew.run(_drafted, task)
        path = self._write(task, position)
        await self._polish(task, path)
        return Decision(
            candidate, "written", f"wrote {path.name}" + (f" ({task.summary})" if task.summary else "")
        )

    def _count(self, task: MadeBefore) -> None:
        if task.path:
            self._job.tally.existing.append(task.path)
        else:
            self._job.tally.deleted += 1

    def _write(self, task: NewTask, position: int) -> Path:
        """Nothing here awaits, so neither a cancellation nor another task of the same change comes between."""
        path = self._job.folder / f"{task.id}.toml"
        if task.marks:
            self._job.known.check_new(task.marks)
        if path.exists():
            raise Dropped(EXISTS)
        for name, patch in task.patches.items():
            write(path.parent / name, patch, durable=False)
        file = drafts.with_prompt(task.file, task.file.prompt) if task.draft else task.file
        _write_task_file(path, file, task.header)
        self._job.tally.new[position] = path
        if task.marks:
            self._job.known.record(path, file, task.marks)
        return path

    async def _polish(self, task: NewTask, path: Path) -> None:
        """The task is written already, so Ctrl-C during the model's turn loses only its polish."""
        if not task.draft or task.draft.others:  # The model's text is checked against one suite's examples.
            return
        job = self._job
        prompt = await drafts.polished(
            job.endpoint, task.draft.brief, task.file.prompt, job.env.settings.redact
        )
        if prompt != task.file.prompt:
            _write_task_file(path, drafts.with_prompt(task.file, prompt), task.header)


def _drafted(task: NewTask) -> NewTask:
    """The task with its generated tests, and with a prompt that shows what they ask for."""
    if not (draft := task.draft):
        return task
    told = draft.write(draft.brief)
    briefs = []
    stronger = Strengthened()
    for first in (draft.brief, *draft.others):
        own = strengthened(first, told, probing_for(task.file))
        briefs.append(Brief(own.evidence, first.showing) if own.evidence else first)
        stronger += own
    brief, *others = briefs
    prompt = "\n".join([draft.write(brief), *(other.further_examples for other in others)])
    if unfairness := next(filter(None, (one.unfairness(prompt) for one in briefs)), None):
        raise Dropped(*unfairness)
    fields: dict[str, object] = {"prompt": prompt, "hints": brief.hints}
    if not task.file.has_guard:
        trial = brief.evidence.trial
        fields["guards"] = guarded_roots(brief.evidence.mirror, trial.trees, [trial.suite]) or None
    file, patches = stronger.added_to(task.file.model_copy(update=fields), task.id)
    return replace(
        task,
        file=file,
        patches={**task.patches, **patches},
        draft=replace(draft, brief=brief, others=others),
        summary=task.summary
        and f"{task.summary}, {stronger.lookalikes} look-alikes, {stronger.probes} probes",
    )


def _write_task_file(path: Path, file: TaskFile, header: str) -> None:
    write(path, file.toml(header).encode(errors="replace"), durable=False)
