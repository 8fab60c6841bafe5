"""Commands that find tasks, and find fault with them."""

from collections import Counter
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter, validators

from tribranch.authoring import MAX_SIZE
from tribranch.cli.app import Choice, Dataset, Ids, Positive, Sandbox, run_async

Limit = Annotated[int | None, Parameter(validator=validators.Number(gte=1))]
Amount = Annotated[float | None, Parameter(validator=validators.Number(gt=0))]
Several = Annotated[list[str] | None, Parameter(consume_multiple=True)]
Repository = Annotated[str | None, Parameter(help="A URL or a path. By default, the project's repository.")]
Minutes = Annotated[Amount, Parameter(help="Stop after this many minutes, and keep the tasks made so far.")]
RuntimeName = Annotated[
    str | None, Parameter(help="The name of a file in runtimes/, or auto, in place of the `runtime` setting.")
]
Timeout = Annotated[
    Amount, Parameter(help="Seconds for one test run. By default, the `test_timeout` setting.")
]
Polisher = Annotated[str | None, Parameter(help="A model to polish the prompts. By default none is used.")]
Restore = Annotated[bool, Parameter(help="Also write the tasks that you have deleted.")]
AtOnce = Annotated[Limit, Parameter(help="How many to work on at once. By default, one for each processor.")]


def mine(
    repo: Repository = None,
    /,
    *,
    since: str | None = None,
    until: str | None = None,
    commits: Several = None,
    path: list[str] | None = None,
    limit: Limit = None,
    max_minutes: Minutes = None,
    max_size: Positive = MAX_SIZE,
    dry_run: bool = False,
    why: Several = None,
    restore: Restore = False,
    test_command: str | None = None,
    runtime: RuntimeName = None,
    timeout: Timeout = None,
    model: Polisher = None,
    max_parallel: AtOnce = None,
    sandbox: Sandbox = None,
) -> int:
    """Turn a repository's history into task files, in this project's tasks/.

    Parameters
    ----------
    since
        Only commits after a date (2024-01-31, '6 months ago') or a ref.
    until
        Only commits up to a date or a ref.
    commits
        Only these commits, even if they are chores or large.
    path
        Only commits that change source under this path.
    limit
        Stop after this many new tasks.
    max_size
        Drop a commit that changes more lines of source than this.
    dry_run
        List the commits that would be tried. Nothing is run or written.
    why
        Say why these commits made no task.
    test_command
        The command that runs the tests, such as 'pytest {test_files}'. By default, the usual one for their language.
    """
    from tribranch.agents.providers import Endpoint
    from tribranch.authoring.history import Span
    from tribranch.authoring.mine import Miner
    from tribranch.cli.display import Meter
    from tribranch.cli.task_reports import show_mining, show_preview, show_why
    from tribranch.project.loader import load

    env = load(Path(), sandbox=sandbox, runtime=runtime)
    endpoint = Endpoint.of(model, env.settings) if model else None
    own = env.repositories.unless_own(repo)
    miner = Miner(env, own, test_command, timeout, limit, endpoint, None if commits else max_size, restore)
    if why:
        show_why(miner.why(why))
        return 0
    chosen = miner.choose(Span(since, until, path or (), commits or ()))
    if dry_run:
        show_preview(miner, miner.preview(chosen))
        return int(bool(miner.undecided))

    def advance(status: str) -> None:
        meter.advance(status, done=len(miner.written) / limit if limit else 0)

    try:
        with Meter("Mining", len(chosen)) as meter:
            run_async(miner.run(chosen, max_parallel, advance, max_minutes and 60 * max_minutes))
    except KeyboardInterrupt:
        show_mining(miner, len(chosen))
        raise
    show_mining(miner, len(chosen))
    return int(bool(miner.undecided))


def mutate(
    repo: Repository = None,
    /,
    *,
    limit: Positive = 100,
    seed: int = 0,
    ref: str = "HEAD",
    kind: list[Literal["fault", "faults", "function"]] | None = None,
    path: list[str] | None = None,
    restore: Restore = False,
    max_minutes: Minutes = None,
    test_command: str | None = None,
    runtime: RuntimeName = None,
    timeout: Timeout = None,
    model: Polisher = None,
    max_parallel: AtOnce = None,
    sandbox: Sandbox = None,
) -> None:
    """Make task files by injecting bugs into a Python repository that has tests.

    Parameters
    ----------
    limit
        How many tasks to make.
    seed
        The same seed gives the same tasks.
    ref
        The branch, tag or commit to start from.
    kind
        One fault, several faults together, or a function to write. By default, all three.
    path
        Only source under this path.
    test_command
        The command that runs the tests, such as 'pytest {test_files}'. It must use pytest or unittest.
    """
    from tribranch.agents.providers import Endpoint
    from tribranch.authoring.mutate.mutator import Mutator
    from tribranch.cli.display import Meter
    from tribranch.cli.task_reports import show_mutation
    from tribranch.errors import SandboxError
    from tribranch.project.loader import load

    env = load(Path(), sandbox=sandbox, runtime=runtime)
    endpoint = Endpoint.of(model, env.settings) if model else None
    own, kinds = env.repositories.unless_own(repo), kind or Mutator.kinds
    mutator = Mutator(env, own, ref, seed, limit, kinds, path or (), test_command, timeout, endpoint, restore)
    try:
        with Meter("Mutating", limit) as meter:
            run_async(mutator.run(max_parallel, meter.advance, max_minutes and 60 * max_minutes))
    except (KeyboardInterrupt, SandboxError):
        if mutator.written or mutator.dropped:
            show_mutation(mutator)
        raise
    show_mutation(mutator)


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
    with Meter("Drafting", len(calls := env.tasks(ids))) as meter:
        done = run_async(env.each(work, calls, max_parallel, lambda pair: meter.advance(" ".join(pair))))
    counts = Counter(outcome.partition(":")[0] for _, outcome in done)
    table(("tasks", "of which each"), ((count, outcome) for outcome, count in counts.most_common()))
    return int("failed" in counts)


def tasks(
    folder: Path | None = None, /, *, choice: Choice = None, json: bool = False, dataset: Dataset = None
) -> None:
    """List the tasks, with their kind, size, date and audit.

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
    max_parallel: AtOnce = None,
    dataset: Dataset = None,
    sandbox: Sandbox = None,
) -> int:
    """Find flaky tests, cheats that work, leaks, and what a prompt leaves unsaid. The findings are kept in audits/.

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

    from tribranch.authoring.audit import Audit, audit
    from tribranch.cli.display import Meter
    from tribranch.cli.task_reports import show_audits
    from tribranch.errors import UsageError
    from tribranch.inventory.listing import inventory
    from tribranch.loading import load
    from tribranch.project.taskset import NO_TASKS

    env = load(folder or dataset or ".", sandbox=sandbox)
    if not (tasks := env.tasks(ids)):
        raise UsageError(NO_TASKS)
    if stale:
        due = set()
        for entry in run_async(inventory(env)):
            has_stopped = any(finding.kind == "invalid" for finding in entry.findings)
            if has_stopped or entry.audit in ("none", "stale"):
                due.add(entry.id)
        tasks = [task for task in tasks if task.scenario in due]

    def finished(found: Audit) -> None:
        meter.advance(f"{found.task}: {', '.join(dict.fromkeys(f.kind for f in found.findings)) or 'clean'}")

    with Meter("Auditing", len(tasks)) as meter:
        audits = run_async(env.each(partial(audit, repeat=repeat), tasks, max_parallel, finished))
    if json:
        print(dumps([found.model_dump(mode="json") for found in audits], indent=2))
    else:
        show_audits(audits)
    return int(any(found.errors for found in audits))
