"""Commands that take tasks and results to other systems, and bring theirs here."""

from pathlib import Path
from typing import Literal

from tribranch.cli.app import Choice, Dataset, Ids, Positive, Sandbox, run_async
from tribranch.cli.flags import NO_HINTS, Hinted


def export(
    format: Literal["harbor", "swe-bench", "rollouts", "tokens", "taskset"],
    source: Path | None = None,
    /,
    *,
    output: Path,
    ids: Ids = None,
    choice: Choice = None,
    hinting: Hinted = NO_HINTS,
    base_image: str | None = None,
    image: str | None = None,
    attempt: Positive = 1,
    dataset: Dataset = None,
    sandbox: Sandbox = None,
) -> int:
    """Write tasks or results in another system's format, and say what could not be carried.

    Parameters
    ----------
    format
        harbor and swe-bench take tasks. From a run, swe-bench gives predictions, rollouts gives
        messages for training, tokens gives token ids with a loss mask, and taskset gives
        the tasks whose rewards were mixed.
    source
        A project, a dataset or a run. By default, this folder.
    output
        Where to write: a file, or for harbor a folder, which loses the tasks of any earlier export.
    base_image
        For harbor: what the tasks' images start from.
    image
        For swe-bench: the image that the rows name.
    attempt
        For predictions: which attempt at each task.
    """
    from tribranch.base.output import check_output
    from tribranch.cli.display import Meter, say
    from tribranch.formats.export import export_run, export_tasks
    from tribranch.inventory.selection import among
    from tribranch.loading import load, source_of
    from tribranch.runs.store import Run
    from tribranch.task.selection import Selection

    check_output(output, folder=format == "harbor")
    folder = source or dataset or Path()
    if format in ("rollouts", "tokens", "taskset") or (
        format == "swe-bench" and (folder / "run.json").exists()
    ):
        run = Run.open(folder)
        if choice and choice != Selection():
            env = load(dataset or source_of(run))
            tasks = run.manifest.tasks
            named_tasks = [name for name in tasks if name in ids] if ids else tasks
            names = {name: env.find(tasks[name].scenario).name for name in named_tasks}
            chosen = run_async(among(env, choice, list(names.values())))
            ids = [name for name in names if names[name] in chosen]
        done = export_run(format, run, output, ids, attempt)
        wanted = done.written
    else:
        env = load(source_of(Run(folder)) if (folder / "run.json").exists() else folder, sandbox=sandbox)
        calls = env.tasks(ids, hints=hinting.wanted)
        named = base_image if format == "harbor" else image
        chosen = run_async(among(env, choice, [call.scenario for call in calls]))
        calls = [call for call in calls if call.scenario in chosen]
        with Meter("Exporting", wanted := len(calls)) as meter:
            done = run_async(export_tasks(format, env, calls, output, named, meter.advance))
    say(f"Entries written to {output}: {done.written}.")
    if done.losses:
        say("Not carried:" + "".join(f"\n- {loss}" for loss in done.losses))
    return int(done.written < wanted)


def import_(
    format: Literal["swe-bench"],
    file: Path,
    /,
    *,
    repo: str | None = None,
    ids: Ids = None,
    test_command: str | None = None,
    no_images: bool = False,
) -> int:
    """Make task files from the rows of SWE-bench, SWE-bench Pro or SWE-smith, in this project's tasks/.

    Parameters
    ----------
    format
        The rows' format.
    file
        JSON, JSON Lines or CSV.
    repo
        The rows' repository, as a path or a URL. By default, the project's.
    test_command
        The command that runs the tests, such as 'pytest {test_files}'. By default, the usual one for their language.
    no_images
        Pass over the images that the rows name, and use the project's runtime.
    """
    from tribranch.authoring.job import Job
    from tribranch.authoring.pipeline import make_tasks
    from tribranch.authoring.sources.imported import TASK_EXISTS, ImportedRows
    from tribranch.cli.job_reports import show_import
    from tribranch.project.loader import load

    env = load(Path())
    job = Job(env, env.repositories.unless_own(repo), test_command=test_command)
    rows = ImportedRows(job, file, ids, images=not no_images)
    run_async(make_tasks(job, rows))
    show_import(job.tally, rows.debris)
    reasons = {drop.reason for drop in job.tally.dropped.values()}
    return int(not job.tally.new and reasons != {TASK_EXISTS})
