"""Exporting tasks and runs. Each export says what it could not carry."""

import json
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

from tribranch.base.concurrency import in_thread
from tribranch.base.output import replacing
from tribranch.errors import TribranchError, UsageError
from tribranch.formats import from_run, harbor, swebench_export
from tribranch.project.environment import Environment
from tribranch.project.learning import task_of
from tribranch.project.taskset import ScenarioCall, select
from tribranch.runs.store import Run
from tribranch.task.task import Task
from tribranch.verify.verifier import Verifier


class Export(NamedTuple):
    written: int
    losses: list[str]


def export_run(format: str, run: Run, output: Path, ids: list[str] | None = None, attempt: int = 1) -> Export:
    """`format` is rollouts, tokens, taskset, or swe-bench for predictions."""
    tasks = select(run.manifest.tasks, ids, lambda task: task)
    if attempt > run.manifest.group:
        raise UsageError(f"--attempt is at most {run.manifest.group} for this run.")
    makers = {"rollouts": from_run.rollouts, "tokens": from_run.tokens, "taskset": from_run.mixed_tasks}
    rows, losses = (
        makers[format](run, tasks) if format in makers else from_run.predictions(run, tasks, attempt)
    )
    return Export(_write_rows(output, rows, lines=format in ("rollouts", "tokens")), losses)


async def export_tasks(
    format: str,
    env: Environment,
    calls: list[ScenarioCall],
    output: Path,
    image: str | None = None,
    finished: Callable[[str], object] = str,
) -> Export:
    """`format` is harbor or swe-bench. A task that is invalid, or cannot be carried, is left out and named."""
    losses = list(harbor.LOSSES if format == "harbor" else swebench_export.LOSSES)

    def convert(task: Task) -> tuple[dict[str, Any], list[str]]:
        if format != "harbor":
            return swebench_export.to_row(env.workspaces, task, image)
        if all(verifier.expectation for verifier in Verifier.all_of(env.workspaces, task)):
            harbor.write_task(env, task, output, image)
        return {}, []

    async def one(env: Environment, call: ScenarioCall) -> dict[str, Any] | None:
        try:
            task, left = await task_of(env, call)
            row, lacks = await in_thread(convert, task)
        except UsageError:
            raise
        except TribranchError as error:
            losses.append(f"{call.scenario} is left out: {error}")
            return None
        finally:
            finished(call.scenario)
        losses.extend(f"{call.scenario}: {loss}" for loss in (*left, *lacks))
        return row

    rows = [row for row in await env.each(one, calls) if row is not None]
    if format != "harbor":
        _write_rows(output, rows)
    return Export(len(rows), losses)


def _write_rows(output: Path, rows: Iterable[dict[str, Any]], *, lines: bool = False) -> int:
    """Returns how many. SWE-bench tells JSON from JSON Lines by the file's suffix, and needs plain ASCII."""
    with replacing(output) as file:
        if output.suffix.lower() == ".json" and not lines:
            rows = list(rows)
            file.write(json.dumps(rows, indent=2).encode() + b"\n")
            return len(rows)
        count = 0
        for row in rows:
            file.write(json.dumps(row).encode() + b"\n")
            count += 1
        return count
