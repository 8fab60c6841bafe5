"""The work of `tribranch export`."""

import json
from pathlib import Path
from typing import Any

from tribranch.base.concurrency import each, in_thread
from tribranch.base.output import write
from tribranch.cli.app import run_async
from tribranch.cli.display import Meter, say
from tribranch.errors import TribranchError, UsageError
from tribranch.formats import from_run, harbor, swebench_export
from tribranch.formats.portable import portable
from tribranch.project.environment import Environment
from tribranch.project.taskset import Task, select
from tribranch.runs.store import Run


def export_run(format: str, folder: Path, output: Path, ids: list[str] | None, attempt: int) -> int:
    run = Run.open(folder)
    tasks = select(run.manifest.tasks, ids, lambda task: task)
    if attempt > run.manifest.group:
        raise UsageError(f"--attempt is at most {run.manifest.group} for this run.")
    makers = {"rollouts": from_run.rollouts, "taskset": from_run.mixed_tasks}
    rows, losses = (
        makers[format](run, tasks) if format in makers else from_run.predictions(run, tasks, attempt)
    )
    _write_rows(output, rows, lines=format == "rollouts")
    _report(len(rows), output, losses)
    return 0


def export_tasks(format: str, env: Environment, tasks: list[Task], output: Path, image: str | None) -> int:
    """A task that cannot be exported is named, and makes the exit status 1."""
    losses = list(harbor.LOSSES if format == "harbor" else swebench_export.LOSSES)

    async def one(task: Task) -> dict[str, Any] | None:
        try:
            found = await portable(env, task)
            row: dict[str, Any] = {}
            lacks: list[str] = []
            if format == "harbor":
                await in_thread(harbor.write_task, found, env.settings, output, image)
            else:
                row, lacks = await in_thread(swebench_export.to_row, found, image)
        except UsageError:
            raise
        except TribranchError as error:
            losses.append(f"{task.scenario} is left out: {error}")
            return None
        finally:
            meter.advance(task.scenario)
        losses.extend(f"{task.scenario}: {loss}" for loss in (*found.losses, *lacks))
        return row

    async def everything() -> list[dict[str, Any] | None]:
        async with env.running():
            return await each(tasks, one, env.workspaces.at_once())

    with Meter("Exporting", len(tasks)) as meter:
        rows = [row for row in run_async(everything()) if row is not None]
    if format != "harbor":
        _write_rows(output, rows)
    _report(len(rows), output, losses)
    return int(len(rows) < len(tasks))


def _write_rows(output: Path, rows: list[dict[str, Any]], *, lines: bool = False) -> None:
    """SWE-bench goes by the file's ending, and its reader of JSON Lines needs plain ASCII."""
    as_array = output.suffix.lower() == ".json" and not lines
    write(
        output,
        (
            json.dumps(rows, indent=2) + "\n" if as_array else "".join(json.dumps(row) + "\n" for row in rows)
        ).encode(),
    )


def _report(count: int, output: Path, losses: list[str]) -> None:
    say(f"Entries written to {output}: {count}.")
    if losses:
        say("Not carried:" + "".join(f"\n- {loss}" for loss in losses))
