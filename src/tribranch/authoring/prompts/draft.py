"""How to write the prompt of each kind of task."""

from collections.abc import Callable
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


@dataclass(frozen=True)
class Draft:
    """Such a task is strengthened first, and a model may polish its prompt."""

    brief: Brief
    write: Callable[[Brief], str]
    probing: Probing

    @classmethod
    def of(cls, evidence: Evidence, file: TaskFile) -> "Draft":
        """For a commit, a span or an injected fault. Choosing the examples runs tests."""
        mirror = evidence.mirror
        trees = evidence.trial.trees
        commit = mirror.original(trees.golden)
        if file.commit and file.baseline:
            changes = spans.changes(evidence, mirror.original(trees.baseline), commit)
            brief = Brief(evidence, showing(evidence, [families for _, families in changes]))
            return cls(brief, partial(Brief.of_span, changes=changes), "parts")
        if file.commit:
            return cls(Brief(evidence, showing(evidence)), partial(Brief.of_commit, commit=commit), "edges")
        brief = Brief(evidence, showing(evidence, from_afar=file.kind in BUG_KINDS))
        # The code round a bug says what is right, so its edges need no showing.
        return cls(brief, partial(Brief.of_injected, kind=file.kind), "parts")
