"""How audits and lists of tasks are shown in a terminal."""

from typing import TYPE_CHECKING

from tribranch.cli.display import problem, say, table
from tribranch.task.kinds import BUG_KINDS

if TYPE_CHECKING:
    from tribranch.authoring.strengthening.existing import Gain
    from tribranch.inventory.findings import Audit, Strength
    from tribranch.inventory.listing import ListedTask


def show_tasks(entries: "list[ListedTask]") -> None:
    headings = ["task", "kind", "size", "date", "prompt", "audit", "wrong fixes", "about"]
    rows = list(map(_row, entries))
    for heading, cells in (
        ("solved", [_formatted(entry.solve_rate, ".0%") for entry in entries]),
        ("a grade, s", [_formatted(entry.grade_seconds, "g") for entry in entries]),
    ):
        if set(cells) - {"-"}:
            headings.insert(-1, heading)
            rows = [[*row[:-1], cell, row[-1]] for row, cell in zip(rows, cells, strict=True)]
    table(headings, rows)
    drafts = [entry for entry in entries if entry.draft]
    say(f"\nTasks: {len(entries)}. Drafts: {len(drafts)}.")


def _row(entry: "ListedTask") -> list[object]:
    prompt = "draft" if entry.draft else "read"
    cells = (
        entry.id,
        entry.kind,
        entry.size,
        entry.date,
        prompt,
        entry.audit,
        _rejected(entry.strength),
        _about(entry),
    )
    return ["-" if cell is None else cell for cell in cells]


def _formatted(number: float | None, form: str) -> str:
    return "-" if number is None else format(number, form)


def _rejected(strength: "Strength | None") -> str:
    if not strength or not strength.tried:
        return "-"
    return f"{strength.rejected} of {strength.tried} fail"


def _about(entry: "ListedTask") -> str:
    """The prompts of injected bugs all begin alike, so those are told apart by where the bug is."""
    is_injected = entry.kind in BUG_KINDS and entry.touches
    text = ", ".join(entry.touches) if is_injected else entry.title
    return text if len(text) <= 60 else f"{text[:57]}..."


def show_gains(gains: "list[Gain]") -> None:
    done = [gain for gain in gains if not gain.has_failed]
    rows = [(gain.task, gain.older_tests, gain.lookalikes, gain.probes, gain.remark) for gain in done]
    table(("task", "older tests", "look-alikes", "probes", ""), rows)
    for gain in gains:
        if gain.has_failed:
            problem(f"{gain.task} was not strengthened", gain.remark)
    changed = [gain for gain in done if gain.older_tests or gain.lookalikes]
    advice = " Their generated tests are in tasks/patches/. Audit them again with: tribranch audit --stale"
    say(f"\nTasks that gained tests: {len(changed)} of {len(gains)}.{advice if changed else ''}")


def show_audits(audits: "list[Audit]") -> None:
    rows = []
    for audit in audits:
        warnings = len(audit.findings) - audit.errors
        rows.append((audit.task, audit.errors, warnings, len(audit.twinned), _rejected(audit.strength)))
    table(("task", "errors", "warnings", "tests with a twin", "wrong fixes"), rows)
    for audit in audits:
        for finding in audit.findings:
            problem(f"{audit.task}, {finding.kind} ({finding.severity})", finding.detail)
        for diff in audit.strength.survivors if audit.strength else ():
            say(
                f"\n{audit.task}: golden still earns 1 with this change, so no test checks it.\n{diff.rstrip()}"
            )
    clean = [audit for audit in audits if not audit.findings]
    say(f"\n{len(clean)} of {len(audits)} tasks are clean.")
