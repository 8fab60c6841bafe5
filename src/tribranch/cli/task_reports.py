"""How mining, mutation, audits and lists of tasks are shown in a terminal."""

from collections import Counter
from typing import TYPE_CHECKING

from tribranch.authoring import DELETED
from tribranch.base.text import tail
from tribranch.cli.display import problem, say, table

if TYPE_CHECKING:
    from tribranch.authoring.dropped import Drop
    from tribranch.authoring.history import Candidate
    from tribranch.authoring.mine import Miner
    from tribranch.authoring.mutate.mutator import Mutator
    from tribranch.inventory.findings import Audit
    from tribranch.inventory.listing import Entry
    from tribranch.project.task_files import TaskFile

_NEXT = (
    "Their prompts are drafts. See them with `tribranch view --tasks`, and check them with `tribranch audit`."
)
_RESTORE = "To have a deleted task back, give --restore, or delete its line in generated-tasks.txt."


def show_mining(miner: "Miner", candidates: int) -> None:
    if not miner.written:
        examples = {
            drop.reason: (commit, drop.detail) for commit, drop in miner.dropped.items() if drop.detail
        }
        for reason, (commit, detail) in examples.items():
            problem(f"{commit[:10]} {reason}", f"\n{tail(detail, 60)}\n")
    _show_drops(miner)
    left = f" {candidates - miner.tried} were not tried." if miner.tried < candidates else ""
    say(f"\nNew tasks in tasks/: {len(miner.written)}, from {candidates} candidates.{left}")
    if miner.undecided:
        say(f"Commits that a fault left undecided: {len(miner.undecided)}. Run the command again.")
    if miner.dropped:
        say("To see why a commit was dropped: tribranch mine --why COMMIT")
    if miner.written:
        say(_NEXT)
    elif any("do not run" in drop.reason or "no runtime" in drop.reason for drop in miner.dropped.values()):
        advice = "If the tests need dependencies, give --runtime auto. " * (not miner.env.settings.runtime)
        say(advice + "If they run in another way, give --test-command.")


def _show_drops(miner: "Miner") -> None:
    counts = Counter(drop.reason for drop in miner.dropped.values())
    examples = {drop.reason: commit[:10] for commit, drop in miner.dropped.items()}
    rows = ((count, reason, examples[reason]) for reason, count in counts.most_common())
    table(("commits dropped", "because each", "such as"), rows)
    if DELETED in counts:
        say(_RESTORE)
    for commit, error in list(miner.undecided.items())[:5]:
        problem(f"{commit[:10]} is undecided", tail(error, 20))


def show_preview(miner: "Miner", found: "list[tuple[Candidate, TaskFile]]") -> None:
    table(
        ("commit", "date", "size", "subject"), ((c.commit[:10], t.date, t.size, c.subject) for c, t in found)
    )
    say()
    _show_drops(miner)
    say(f"\nCommits that would be tried: {len(found)}. Nothing was run.")


def show_why(drops: "dict[str, Drop]") -> None:
    for commit, drop in drops.items():
        say(f"{commit[:10]} ({drop.subject}) {drop.reason}." + (f"\n{drop.detail}" if drop.detail else ""))


def show_mutation(mutator: "Mutator") -> None:
    table(
        ("mutants dropped", "because each"),
        ((count, reason) for reason, count in mutator.dropped.most_common()),
    )
    old = f" Another {len(mutator.existing)} of this seed were there already." * bool(mutator.existing)
    say(f"\nNew tasks in tasks/: {len(mutator.written)}.{old}")
    if mutator.deleted:
        say(f"Tasks of this seed that you deleted, and that stay away: {mutator.deleted}. {_RESTORE}")
    if mutator.written:
        say(_NEXT)
    elif not (mutator.existing or mutator.deleted or mutator.dropped):
        say("No function was found that the tests run and that a fault could be put into.")


def _about(entry: "Entry") -> str:
    """The prompts of injected bugs all begin alike, so those are told apart by where the bug is."""
    is_injected = entry.kind in ("fault", "faults") and entry.touches
    text = ", ".join(entry.touches) if is_injected else entry.title
    return text if len(text) <= 60 else f"{text[:57]}..."


def show_tasks(entries: "list[Entry]") -> None:
    rows = (
        (e.id, e.kind, e.size, e.date, "draft" if e.draft else "read", e.audit, _about(e)) for e in entries
    )
    table(
        ("task", "kind", "size", "date", "prompt", "audit", "about"),
        (["-" if c is None else c for c in row] for row in rows),
    )
    say(f"\nTasks: {len(entries)}. Drafts: {sum(entry.draft for entry in entries)}.")


def show_audits(audits: "list[Audit]") -> None:
    counts = [Counter(finding.severity for finding in found.findings) for found in audits]
    table(
        ("task", "errors", "warnings", "tests with a twin"),
        ((a.task, n["error"], n["warning"], len(a.twinned)) for a, n in zip(audits, counts, strict=True)),
    )
    for found in audits:
        for finding in found.findings:
            problem(f"{found.task}, {finding.kind} ({finding.severity})", finding.detail)
    say(f"\n{sum(not found.findings for found in audits)} of {len(audits)} tasks are clean.")
