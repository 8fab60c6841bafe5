"""Commands that find tasks, and find fault with them."""

from collections import Counter
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter, validators

from tribranch.cli.app import Choice, Dataset, Ids, Positive, Sandbox, run_async
from tribranch.task.kinds import INJECTED_KINDS, InjectedKind

if TYPE_CHECKING:
    from collections.abc import Callable

    from tribranch.authoring.job import Job
    from tribranch.authoring.pipeline import Decision
    from tribranch.authoring.sources import CandidateSource

Limit = Annotated[int | None, Parameter(validator=validators.Number(gte=1))]
Amount = Annotated[float | None, Parameter(validator=validators.Number(gt=0))]
Several = Annotated[list[str] | None, Parameter(consume_multiple=True)]
Repository = Annotated[str | None, Parameter(help="A URL or a path. By default, the project's repository.")]
Polisher = Annotated[str | None, Parameter(help="A model to polish the prompts. By default none is used.")]
AtOnce = Annotated[Limit, Parameter(help="How many to work on at once. By default, one for each processor.")]


@dataclass(frozen=True)
class JobFlags:
    """The flags of every command that makes tasks from a repository."""

    restore: bool = False
    """Also write the tasks that you have deleted."""
    max_minutes: Amount = None
    """Stop after this many minutes, and keep the tasks made so far."""
    test_command: str | None = None
    """The command that runs the tests, such as 'pytest {test_files}'. By default, the usual one for their language."""
    runtime: str | None = None
    """The name of a file in runtimes/, or auto, in place of the `runtime` setting."""
    timeout: Amount = None
    """Seconds for one test run. By default, the `test_timeout` setting."""
    model: Polisher = None
    max_parallel: AtOnce = None
    sandbox: Sandbox = None

    def job(self, repo: str | None, limit: int | None) -> "Job":
        from tribranch.agents.providers import Endpoint
        from tribranch.authoring.job import Job
        from tribranch.project.loader import load

        env = load(Path(), sandbox=self.sandbox, runtime=self.runtime)
        endpoint = Endpoint.of(self.model, env.settings) if self.model else None
        own = env.repositories.unless_own(repo)
        return Job(env, own, limit, self.test_command, self.timeout, endpoint, self.restore)

    def run(
        self, job: "Job", source: "CandidateSource[Any, Any]", advance: "Callable[[Decision], None]"
    ) -> None:
        from tribranch.authoring.pipeline import make_tasks

        at_once = job.env.sandboxes.at_once(self.max_parallel)
        seconds = 60 * self.max_minutes if self.max_minutes else None
        run_async(make_tasks(job, source, at_once, seconds=seconds, advance=advance))

    def generate(self, job: "Job", source: "CandidateSource[Any, Any]", title: str, candidates: str) -> None:
        """For a source that a seed decides, and that goes on until the limit is reached."""
        from tribranch.cli.display import Meter
        from tribranch.cli.job_reports import show_generated
        from tribranch.errors import SandboxError

        def advance(progress: "Decision") -> None:
            if progress.result == "written":
                meter.advance(progress.text)
            elif progress.result == "made before":
                meter.advance(f"{progress.candidate.id} {progress.text}")

        try:
            with Meter(title, job.limit or 0) as meter:
                self.run(job, source, advance)
        except (KeyboardInterrupt, SandboxError):
            if job.tally.new or job.tally.dropped:
                show_generated(job.tally, candidates)
            raise
        show_generated(job.tally, candidates)


Flags = Annotated[JobFlags | None, Parameter(name="*")]


def mine(
    repo: Repository = None,
    /,
    *,
    since: str | None = None,
    until: str | None = None,
    commits: Several = None,
    path: list[str] | None = None,
    limit: Limit = None,
    span: Annotated[int | None, Parameter(validator=validators.Number(gte=2))] = None,
    min_size: Limit = None,
    max_size: Limit = None,
    dry_run: bool = False,
    why: Several = None,
    flags: Flags = None,
) -> int:
    """Turn a repository's history into task files, in this project's tasks/.

    Parameters
    ----------
    since
        Only commits after a date (2024-01-31, '6 months ago') or a ref.
    until
        Only commits up to a date or a ref.
    commits
        Only these commits, even if they are chores.
    path
        Only commits that change source under this path.
    limit
        Stop after this many new tasks.
    span
        Make each task from a run of up to this many commits, at best from one release to another.
    min_size
        Drop what changes fewer lines of code than this.
    max_size
        Drop what changes more lines of code than this.
    dry_run
        List the commits that would be tried. Nothing is run or written.
    why
        Say why these commits made no task.
    """
    from tribranch.authoring.sources.commits import Commits
    from tribranch.authoring.sources.history import CommitFilter
    from tribranch.authoring.sources.triage import Triage
    from tribranch.cli.display import Meter
    from tribranch.cli.job_reports import show_mining, show_preview, show_why
    from tribranch.errors import UsageError

    flags = flags or JobFlags()
    job = flags.job(repo, limit)
    triage = Triage(job, min_size, max_size)
    if why:
        show_why(triage.why(why))
        return 0
    if span and commits:
        raise UsageError(
            "--span cannot go with --commits. To choose a run of commits, give --since and --until."
        )
    wanted = CommitFilter(since, until, path or (), commits or ())
    chosen = triage.choose_spans(wanted, span) if span else triage.choose(wanted)
    if dry_run:
        show_preview(job.tally, triage.preview(chosen))
        return int(bool(job.tally.undecided))

    def advance(progress: "Decision") -> None:
        done = len(job.tally.new) / limit if limit else 0
        meter.advance(f"{progress.candidate.id[:10]}: {progress.text}", done)

    try:
        with Meter("Mining", len(chosen)) as meter:
            flags.run(job, Commits(job, chosen, triage), advance)
    except KeyboardInterrupt:
        show_mining(job, len(chosen))
        raise
    show_mining(job, len(chosen))
    return int(bool(job.tally.undecided))


def mutate(
    repo: Repository = None,
    /,
    *,
    limit: Positive = 100,
    seed: int = 0,
    ref: str = "HEAD",
    kind: list[InjectedKind] | None = None,
    path: list[str] | None = None,
    flags: Flags = None,
) -> None:
    """Make task files by injecting bugs into a repository that has tests.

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
    """
    from tribranch.authoring.sources.injected import InjectedFaults

    flags = flags or JobFlags()
    job = flags.job(repo, limit)
    flags.generate(
        job, InjectedFaults(job, ref, seed, kind or INJECTED_KINDS, path or ()), "Mutating", "mutants"
    )


def carve(
    repo: Repository = None,
    /,
    *,
    limit: Positive = 20,
    seed: int = 0,
    min_size: Positive = 50,
    ref: str = "HEAD",
    path: list[str] | None = None,
    flags: Flags = None,
) -> None:
    """Make long tasks by taking whole features out of a repository that has tests.

    Parameters
    ----------
    limit
        How many tasks to make.
    seed
        The same seed gives the same tasks.
    min_size
        The fewest lines of code that a feature may have.
    ref
        The branch, tag or commit to start from.
    path
        Only source under this path.
    """
    from tribranch.authoring.sources.carving.source import CarvedFeatures
    from tribranch.errors import UsageError

    flags = flags or JobFlags()
    if flags.model:
        raise UsageError(
            "`carve` takes no --model: its tests say what is wanted, so there is no prompt to polish."
        )
    job = flags.job(repo, limit)
    flags.generate(job, CarvedFeatures(job, min_size, ref, seed, path or ()), "Carving", "features")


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
    from tribranch.errors import UsageError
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
            if has_stopped or entry.audit == "stale" or not entry.strength:
                due.add(entry.id)
        tasks = [task for task in tasks if task.scenario in due]

    def finished(found: Audit) -> None:
        kinds = dict.fromkeys(finding.kind for finding in found.findings)
        meter.advance(f"{found.task}: {', '.join(kinds) or 'clean'}")

    with Meter("Auditing", len(tasks)) as meter:
        audits = run_async(env.each(partial(audit, repeat=repeat), tasks, max_parallel, finished))
    if json:
        print(dumps([found.model_dump(mode="json") for found in audits], indent=2))
    else:
        show_audits(audits)
    return int(any(found.errors for found in audits))
