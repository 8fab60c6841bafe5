"""How audits and lists of tasks are shown in a terminal."""

from typing import TYPE_CHECKING

from tribranch.cli.display import problem, say, table
from tribranch.task.kinds import BUG_KINDS

if TYPE_CHECKING:
    from tribranch.inventory.findings import Audit
    from tribranch.inventory.listing import ListedTask


def show_tasks(entries: "list[ListedTask]") -> None:
    table(("task", "kind", "size", "date", "prompt", "audit", "about"), map(_row, entries))
    drafts = [entry for entry in entries if entry.draft]
    say(f"\nTasks: {len(entries)}. Drafts: {len(drafts)}.")


def _row(entry: "ListedTask") -> list[object]:
    prompt = "draft" if entry.draft else "read"
    cells = (entry.id, entry.kind, entry.size, entry.date, prompt, entry.audit, _about(entry))
    return ["-" if cell is None else cell for cell in cells]


def _about(entry: "ListedTask") -> str:
    """The prompts of injected bugs all begin alike, so those are told apart by where the bug is."""
    is_injected = entry.kind in BUG_KINDS and entry.touches
    text = ", ".join(entry.touches) if is_injected else entry.title
    return text if len(text) <= 60 else f"{text[:57]}..."


def show_audits(audits: "list[Audit]") -> None:
    rows = []
    for audit in audits:
        warnings = len(audit.findings) - audit.errors
        rows.append((audit.task, audit.errors, warnings, len(audit.twinned)))
    table(("task", "errors", "warnings", "tests with a twin"), rows)
    for audit in audits:
        for finding in audit.findings:
            problem(f"{audit.task}, {finding.kind} ({finding.severity})", finding.detail)
    clean = [audit for audit in audits if not audit.findings]
    say(f"\n{len(clean)} of {len(audits)} tasks are clean.")
