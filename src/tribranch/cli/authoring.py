"""Commands that make tasks from one repository."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter, validators

from tribranch.cli.app import Amount, AtOnce, Limit, OnCluster, Polisher, Positive, Sandbox, run_async
from tribranch.errors import UsageError
from tribranch.task.kinds import INJECTED_KINDS, InjectedKind
from tribranch.task.sizes import SMALLEST_FEATURE

if TYPE_CHECKING:
    from collections.abc import Callable

    from tribranch.authoring.job import Job
    from tribranch.authoring.pipeline import Decision
    from tribranch.authoring.sources import Order

Several = Annotated[list[str] | None, Parameter(consume_multiple=True)]
Repository = Annotated[str | None, Parameter(help="A URL or a path. By default, the project's repository.")]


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
    remote: OnCluster = False
    max_parallel: AtOnce = None
    sandbox: Sandbox = None

    def job(self, repo: str | None, limit: int | None) -> "Job":
        from tribranch.agents.providers import Endpoint
        from tribranch.authoring.job import Job
        from tribranch.project.loader import load

        if self.model and self.remote:
            raise UsageError(
                "--model cannot go with --remote. Polish the prompts afterwards, with: tribranch redraft"
            )
        env = load(Path(), sandbox=self.sandbox, runtime=self.runtime)
        endpoint = Endpoint.of(self.model, env.settings) if self.model else None
        own = env.repositories.unless_own(repo)
        return Job(env, own, limit, self.test_command, self.timeout, endpoint, self.restore)

    def run(self, job: "Job", order: "Order", advance: "Callable[[Decision], None]") -> None:
        from tribranch.authoring.pipeline import make_tasks
        from tribranch.authoring.workshops import workshop
        from tribranch.project.loader import load

        seconds = 60 * self.max_minutes if self.max_minutes else None
        with (
            workshop(job.env, {job.repo}, self.max_parallel, load if self.remote else None) as where,
            where.source(job, order) as source,
        ):
            run_async(make_tasks(job, source, where.at_once, seconds=seconds, advance=advance))

    def generate(self, job: "Job", order: "Order", title: str, candidates: str) -> None:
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
                self.run(job, order, advance)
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
    from tribranch.authoring.sources import Order
    from tribranch.authoring.sources.commits import Commits
    from tribranch.authoring.sources.history import CommitFilter
    from tribranch.authoring.sources.triage import Triage
    from tribranch.cli.display import Meter
    from tribranch.cli.job_reports import show_mining, show_preview, show_why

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
            flags.run(
                job,
                Order(Commits, {"candidates": chosen, "min_size": min_size, "max_size": max_size}),
                advance,
            )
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
    from tribranch.authoring.sources import Order
    from tribranch.authoring.sources.injected import InjectedFaults

    flags = flags or JobFlags()
    job = flags.job(repo, limit)
    order = Order(
        InjectedFaults, {"ref": ref, "seed": seed, "kinds": kind or INJECTED_KINDS, "paths": path or ()}
    )
    flags.generate(job, order, "Mutating", "mutants")


def carve(
    repo: Repository = None,
    /,
    *,
    limit: Positive = 20,
    seed: int = 0,
    min_size: Positive = SMALLEST_FEATURE,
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
    from tribranch.authoring.sources import Order
    from tribranch.authoring.sources.carving.source import CarvedFeatures

    flags = flags or JobFlags()
    if flags.model:
        raise UsageError(
            "`carve` takes no --model: its tests say what is wanted, so there is no prompt to polish."
        )
    job = flags.job(repo, limit)
    order = Order(CarvedFeatures, {"min_size": min_size, "ref": ref, "seed": seed, "paths": path or ()})
    flags.generate(job, order, "Carving", "features")
