"""What tasks are made from: `commits`, `carved` features, `injected` faults and `imported` rows.

The other modules serve those. A new source is one module with a `CandidateSource`.
The limit, the writing and all else are the pipeline's.
"""

from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar

from tribranch.authoring.job import Candidate, Job
from tribranch.authoring.ledger import MadeBefore
from tribranch.authoring.prompts.draft import Draft
from tribranch.project.task_files import TaskFile

AnyCandidate = TypeVar("AnyCandidate", bound=Candidate)
Screened = TypeVar("Screened")


@dataclass(frozen=True)
class NewTask:
    """A task that is ready to be written."""

    id: str
    file: TaskFile
    patches: Mapping[str, bytes] = field(default_factory=dict)
    """By their paths from the task file's folder."""
    header: str = ""
    """The comment that opens the task file."""
    draft: Draft | None = None
    """Unless its prompt came with it."""
    marks: Set[str] = frozenset()
    """By which the ledger knows the task. One with no marks is not listed there."""
    summary: str = ""
    """A few words for the line of progress."""


class CandidateSource(Protocol[AnyCandidate, Screened]):
    """Its methods block, and run on several threads at once. `screen` and `complete` may raise `Dropped`.

    Those two may be asked of a copy on another machine, which has seen no round.
    """

    skips_undecided: bool
    """Whether to go on after an outage, a kill or a full disk. It may not if that would change the other tasks."""
    stores_drops: bool
    """Whether to keep the reasons for dropping, so that a person can ask for them later."""

    def rounds(self) -> Iterator[Sequence[AnyCandidate]]:
        """The candidates, best first. A round is asked for once the last is over, so it may build on that."""

    def hear(self, candidate: str, reason: str | None) -> None:
        """Why the candidate with this id was dropped in screening, or None if it was not. Later rounds may use that."""

    def screen(self, candidate: AnyCandidate) -> Screened | MadeBefore | None:
        """Drop what can be dropped cheaply. More candidates may be screened than the limit has room for.

        A task that was made before counts towards the limit. None is for a mere step towards later candidates.
        """

    def complete(self, screened: Screened) -> NewTask:
        """Do the rest of the work. It is asked only for a candidate that the limit has room for."""


@dataclass(frozen=True)
class Order:
    """How to make a source for a job, here or on another machine."""

    kind: Any
    """Its class, which takes the job and then the options."""
    options: Mapping[str, Any] = field(default_factory=dict)

    def source(self, job: Job) -> CandidateSource[Any, Any]:
        source: CandidateSource[Any, Any] = self.kind(job, **self.options)
        return source
