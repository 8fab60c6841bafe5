"""Exporting tasks and runs. Each export says what it could not carry."""

import json
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from tribranch.base import cache
from tribranch.base.concurrency import in_thread
from tribranch.base.output import replacing
from tribranch.errors import TribranchError, UsageError
from tribranch.formats import from_run, harbor, swebench_export
from tribranch.project.environment import Environment
from tribranch.project.learning import task_of
from tribranch.project.taskset import ScenarioCall, select, taskset_rows
from tribranch.runs.store import Run
from tribranch.task.task import Task

T = TypeVar("T")


class Export(NamedTuple):
    written: int
    losses: list[str]


def export_run(
    format: str,
    run: Run,
    output: Path,
    ids: list[str] | None = None,
    attempt: int = 1,
    *,
    only_mixed: bool = True,
) -> Export:
    """`format` is rollouts, tokens, taskset, or swe-bench for predictions. `only_mixed` is for a taskset."""
    tasks = select(run.manifest.tasks, ids, lambda task: task)
    if attempt > run.manifest.group:
        raise UsageError(f"--attempt is at most {run.manifest.group} for this run.")
    if format == "taskset":
        rows, losses = from_run.rated_tasks(run, tasks, only_mixed=only_mixed)
    elif format in ("rollouts", "tokens"):
        rows, losses = (from_run.rollouts if format == "rollouts" else from_run.tokens)(run, tasks)
    else:
        rows, losses = from_run.predictions(run, tasks, attempt)
    return Export(_write_rows(output, rows, lines=format in ("rollouts", "tokens")), losses)


def export_taskset(
    env: Environment, tasks: dict[str, ScenarioCall], rates: dict[str, float], output: Path
) -> Export:
    return Export(_write_rows(output, taskset_rows(env.name, tasks, rates)), [])


async def export_tasks(
    format: str,
    env: Environment,
    calls: list[ScenarioCall],
    output: Path,
    image: str | None = None,
    finished: Callable[[str], object] = str,
) -> Export:
    """`format` is harbor or swe-bench. A task that is invalid, or cannot be carried, is left out and named."""
    if format == "harbor":
        with cache.scratch() as scratch:
            exporter = harbor.Exporter(env, output, image, scratch)
            written, losses = await _convert(env, calls, lambda task: (task, exporter.write(task)), finished)
            return Export(len(written), [*exporter.finish(), *losses])
    to_row = partial(swebench_export.to_row, env.workspaces, image=image)
    rows, losses = await _convert(env, calls, to_row, finished)
    return Export(_write_rows(output, rows), [*swebench_export.LOSSES, *losses])


async def _convert(
    env: Environment,
    calls: list[ScenarioCall],
    convert: Callable[[Task], tuple[T, list[str]]],
    finished: Callable[[str], object],
) -> tuple[list[T], list[str]]:
    """What `convert` makes of each task, and what was lost on the way."""
    losses: list[str] = []

    async def one(env: Environment, call: ScenarioCall) -> T | None:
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

    return [row for row in await env.each(one, calls) if row is not None], losses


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
