"""Commands that list the tasks that a project has, find fault with them, and mend them."""

from collections import Counter
from functools import partial
from pathlib import Path

from tribranch.cli.app import AtOnce, Choice, Dataset, Ids, OnCluster, Polisher, Positive, Sandbox, run_async
from tribranch.errors import UsageError


def redraft(
    *, ids: Ids = None, model: Polisher = None, max_parallel: AtOnce = None, sandbox: Sandbox = None
) -> int:
    """Write the prompts of drafts again. A prompt that a person has edited stays as it is."""
    from tribranch.agents.providers import Endpoint
    from tribranch.authoring.prompts import drafts
    from tribranch.cli.display import Meter, table
    from tribranch.project.loader import load

    env = load(Path(), sandbox=sandbox)
    work = partial(drafts.redraft, endpoint=Endpoint.of(model, env.settings) if model else None)
    calls = env.tasks(ids)
    with Meter("Drafting", len(calls)) as meter:
        done = run_async(env.each(work, calls, max_parallel, lambda pair: meter.advance(" ".join(pair))))
    counts = Counter(outcome.partition(":")[0] for _, outcome in done)
    table(("tasks", "of which each"), ((count, outcome) for outcome, count in counts.most_common()))
    return int("failed" in counts)


def strengthen(*, ids: Ids = None, max_parallel: AtOnce = None, sandbox: Sandbox = None) -> int:
    """Give task files what new tasks get: the repository's other tests, look-alikes and probes.

    A prompt that a person wrote or edited stays as it is.
    """
    from tribranch.authoring.strengthening.existing import strengthen
    from tribranch.cli.display import Meter
    from tribranch.cli.task_reports import show_gains
    from tribranch.project.loader import load
    from tribranch.project.taskset import NO_TASKS

    env = load(Path(), sandbox=sandbox)
    if not (calls := env.tasks(ids)):
        raise UsageError(NO_TASKS)
    with Meter("Strengthening", len(calls)) as meter:
        gains = run_async(env.each(strengthen, calls, max_parallel, lambda gain: meter.advance(gain.task)))
    show_gains(gains)
    return int(any(gain.has_failed for gain in gains))


def tasks(
    folder: Path | None = None, /, *, choice: Choice = None, json: bool = False, dataset: Dataset = None
) -> None:
    """List the tasks, with their kind, size, date, audit and strength.

    Parameters
    ----------
    folder
        A project or a dataset. By default, this folder.
    json
        Print the list as JSON, with each task's findings.
    """
    from json import dumps

    from tribranch.cli.task_reports import show_tasks
    from tribranch.inventory.selection import entries
    from tribranch.loading import load

    found = run_async(entries(load(folder or dataset or "."), choice))
    if json:
        print(dumps([entry.model_dump(mode="json") for entry in found], indent=2))
    else:
        show_tasks(found)


def audit(
    folder: Path | None = None,
    /,
    *,
    ids: Ids = None,
    stale: bool = False,
    repeat: Positive = 3,
    json: bool = False,
    remote: OnCluster = False,
    max_parallel: AtOnce = None,
    dataset: Dataset = None,
    sandbox: Sandbox = None,
) -> int:
    """Find flaky tests, cheats and wrong fixes that pass, leaks, and what a prompt leaves unsaid. See audits/.

    Parameters
    ----------
    folder
        A project or a dataset. By default, this folder.
    stale
        Only the tasks that have no audit, have changed since theirs, or could not be graded in it.
    repeat
        How often to run the tests on the baseline and on golden, to find flaky ones.
    json
        Print the findings as JSON.
    """
    from json import dumps

    from tribranch.authoring.audit import Audit
    from tribranch.authoring.workshops import workshop
    from tribranch.cli.display import Meter
    from tribranch.cli.task_reports import show_audits
    from tribranch.inventory.listing import inventory
    from tribranch.loading import load
    from tribranch.project.learning import tasks_of
    from tribranch.project.taskset import NO_TASKS

    env = load(folder or dataset or ".", sandbox=sandbox)
    if not (tasks := env.tasks(ids)):
        raise UsageError(NO_TASKS)
    if stale:
        due = set()
        for entry in run_async(inventory(env)):
            has_stopped = any(finding.kind == "invalid" for finding in entry.findings)
            if has_stopped or entry.audit == "stale" or not entry.strength:
                due.add(entry.id)
        tasks = [task for task in tasks if task.scenario in due]

    def finished(found: Audit) -> None:
        kinds = dict.fromkeys(finding.kind for finding in found.findings)
        meter.advance(f"{found.task}: {', '.join(kinds) or 'clean'}")

    repositories = {task.repo for task in run_async(tasks_of(env, tasks))} if remote else set()
    with (
        workshop(env, repositories, max_parallel, load if remote else None) as where,
        Meter("Auditing", len(tasks)) as meter,
    ):
        audits = run_async(env.each(partial(where.audit, repeat=repeat), tasks, where.at_once, finished))
    if json:
        print(dumps([found.model_dump(mode="json") for found in audits], indent=2))
    else:
        show_audits(audits)
    return int(any(found.errors for found in audits))
