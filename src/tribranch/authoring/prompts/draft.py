"""How to write the prompt of each kind of task."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal

from tribranch.authoring.evidence import Evidence
from tribranch.authoring.prompts import spans
from tribranch.authoring.prompts.brief import Brief
from tribranch.authoring.prompts.showing import showing
from tribranch.project.task_files import TaskFile
from tribranch.task.kinds import BUG_KINDS

Probing = Literal["edges", "parts", "none"]
"""Which probes a task gets: all, only those that tell golden from a part of it, or none."""


def probing_for(file: TaskFile) -> Probing:
    """The code round a bug says what is right, a span's prompt is long enough, and a carved task has no examples."""
    if file.kind == "carved":
        return "none"
    return "edges" if file.commit and not file.baseline else "parts"


@dataclass(frozen=True)
class Draft:
    """Such a task is strengthened first, and a model may polish its prompt."""

    brief: Brief
    write: Callable[[Brief], str]
    others: Sequence[Brief] = ()
    """Those of further suites, as in a second language. Their examples follow the rest."""

    @classmethod
    def of(cls, evidence: Evidence, file: TaskFile, others: Sequence[Evidence] = ()) -> "Draft":
        """For a commit, a span or an injected fault. Choosing the examples runs tests."""
        further = [Brief(other, showing(other)) for other in others]
        mirror = evidence.mirror
        trees = evidence.trial.trees
        commit = mirror.original(trees.golden)
        if file.commit and file.baseline:
            changes = spans.changes(evidence, mirror.original(trees.baseline), commit)
            brief = Brief(evidence, showing(evidence, [families for _, families in changes]))
            return cls(brief, partial(Brief.of_span, changes=changes), further)
        if file.commit:
            return cls(Brief(evidence, showing(evidence)), partial(Brief.of_commit, commit=commit), further)
        brief = Brief(evidence, showing(evidence, from_afar=file.kind in BUG_KINDS))
        return cls(brief, partial(Brief.of_injected, kind=file.kind))
