"""Anvil's two result files, beside a run. An episode that erred is in neither, since it has no verdict."""

import json
from statistics import fmean
from typing import Any

from tribranch.base.output import write
from tribranch.runs.stats import pass_at_k, passes, rewards_by_task
from tribranch.runs.store import Run

FILES = ("eval_results.json", "eval_results_pass_at_k.json")


def eval_id(agent: str, model: str | None) -> str:
    name = f"{agent}_{model.rpartition('/')[2]}" if model else agent
    return name.replace(":", "_").replace("/", "_")


def write_results(run: Run, dataset: str, seconds: float) -> None:
    manifest = run.manifest
    results = run.results()
    rewards = rewards_by_task(results)
    sizes = sorted({1, manifest.group})
    per_instance: dict[str, dict[str, Any]] = {}
    for task in manifest.tasks:
        attempts = len(rewards.get(task, ()))
        successes = passes(rewards.get(task, ()))
        chances = {f"pass_at_{k}": pass_at_k(attempts, successes, k) for k in sizes}
        per_instance[task] = {
            "attempts": attempts,
            "successes": successes,
            **chances,
            "solved": successes > 0,
        }
    aggregate = {}
    for k in sizes:
        values = [row[f"pass_at_{k}"] for row in per_instance.values()]
        aggregate[f"pass_at_{k}"] = None if None in values else fmean(values)
    metadata = {
        "model": manifest.agent.model,
        "dataset": dataset,
        "agent": manifest.agent.name,
        "k": manifest.group,
        "n_tasks": len(manifest.tasks),
        "total_runs": len(results),
        "duration_seconds": round(seconds, 1),
    }
    verdicts = {f"{r.task}:attempt_{r.attempt}": r.reward >= 1 for r in results if r.reward is not None}
    summary = {"metadata": metadata, "aggregate": aggregate, "per_instance": per_instance}
    for name, content in zip(FILES, (verdicts, summary), strict=True):
        write(run.path / name, json.dumps(content, indent=2).encode())
