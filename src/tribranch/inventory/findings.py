"""What an audit found in a task. It is kept in audits/<id>.json, and goes stale when the task changes."""

from contextlib import suppress
from pathlib import Path
from typing import Literal

from pydantic import ValidationError

from tribranch.base import cache
from tribranch.base.output import folder_name, write
from tribranch.base.record import Record
from tribranch.base.text import read_text
from tribranch.errors import TribranchError, UsageError, explain
from tribranch.project.environment import Environment
from tribranch.task.task import Trees

FindingKind = Literal[
    "invalid", "undecided", "flaky", "cheat", "special_case", "text_only", "leak", "empty_prompt", "missing_package",
    "unstated_name", "unstated_keyword", "unstated_text", "unstated_path", "unstated_example",
    "private_part", "untested_hunk", "left_out", "no_twin",
]  # fmt: skip


class Finding(Record):
    kind: FindingKind
    severity: Literal["error", "warning"] = "error"
    detail: str


class Strength(Record):
    """How a task stood up to wrong fixes."""

    special_case: Literal["fails", "passes", "untried"] = "untried"
    """Code that is right only for the values in the prompt."""
    parts: int = 0
    """How many versions of golden were tried, each with one hunk or line taken back."""
    survivors: tuple[str, ...] = ()
    """Those that earned 1, each as a diff from golden."""

    @property
    def tried(self) -> int:
        return self.parts + (self.special_case != "untried")

    @property
    def rejected(self) -> int:
        return self.parts - len(self.survivors) + (self.special_case == "fails")


class Audit(Record):
    task: str
    findings: tuple[Finding, ...]
    twinned: tuple[str, ...] = ()
    """The fail-to-pass tests that have a twin."""
    strength: Strength | None = None
    """None in an audit that made no attack."""
    grade_seconds: float | None = None
    """What a grade of golden took, on the machine of the audit."""

    @property
    def errors(self) -> int:
        return len([finding for finding in self.findings if finding.severity == "error"])


class StoredAudit(Audit):
    format: Literal[1] = 1
    definition: str
    substance: str | None = None
    trees: Trees | None
    runtime: str
    runtime_digest: str

    def is_of(self, env: Environment) -> bool:
        """Whether the task is still written as it was. Its refs may have moved all the same."""
        scenario = env.find(self.task)
        has_only_moved = scenario.source is not None and scenario.source.substance == self.substance
        is_same_task = scenario.digest == self.definition or has_only_moved
        return is_same_task and _digest(env, self.runtime) == self.runtime_digest

    def save(self, root: Path) -> None:
        write(path_of(root, self.task), self.model_dump_json(indent=2).encode() + b"\n", durable=False)


def store(env: Environment, audit: Audit, trees: Trees | None, runtime: str) -> None:
    scenario = env.find(audit.task)
    stored = StoredAudit(
        **dict(audit),
        definition=scenario.digest,
        substance=scenario.source.substance if scenario.source else None,
        trees=trees,
        runtime=runtime,
        runtime_digest=_digest(env, runtime),
    )
    with suppress(PermissionError):  # A project that cannot be written to can still be audited.
        stored.save(env.settings.root)


def stored(env: Environment, task: str) -> StoredAudit | None:
    if not (path := path_of(env.settings.root, task)).exists():
        return None
    try:
        audit = StoredAudit.model_validate_json(read_text(path), extra="ignore")
    except ValidationError as error:
        raise UsageError(f"{path} cannot be read: {explain(error)} Delete it, and audit again.") from None
    return audit.model_copy(update={"task": task})


def path_of(root: Path, task: str) -> Path:
    return root / "audits" / f"{folder_name(task)}.json"


def _digest(env: Environment, runtime: str) -> str:
    try:
        return cache.key(env.workspaces.catalog.get(runtime).model_dump_json(exclude_defaults=True))
    except TribranchError:
        return ""
