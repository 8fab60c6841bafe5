"""What the page shows, as JSON. Every string in it is made printable here."""

import os
from itertools import chain
from typing import Any

from pydantic_core import to_jsonable_python

from tribranch.base.output import folder_name
from tribranch.base.text import printable, some
from tribranch.errors import UsageError
from tribranch.runs.compare import compare
from tribranch.runs.records import EpisodeResult, Work
from tribranch.runs.stats import Tally
from tribranch.runs.store import Run

_MOST_BYTES = 500_000
_LIMITS = {
    "steps": "its steps",
    "time": "its time",
    "cost": "its budget",
    "context": "its context window",
    "length": "the length of a reply",
    "disk": "its disk space",
    "memory": "its memory",
}


class Runs:
    """Remembers each result by its file's time, so that following a large run costs a `stat` for each episode."""

    def __init__(self, runs: list[Run]) -> None:
        self.runs = runs
        self._seen: dict[str, tuple[int, EpisodeResult]] = {}

    def overview(self) -> dict[str, Any]:
        described, results = zip(*map(self._describe, self.runs), strict=True)
        comparisons = [None, *(compare(results[0], later) for later in results[1:])]
        return dict(safe({"runs": described, "comparisons": comparisons}))

    def _describe(self, run: Run) -> tuple[dict[str, Any], list[EpisodeResult]]:
        manifest = run.manifest
        results = []
        rows = []
        for task in manifest.tasks:
            folder = f"{run.path}/{folder_name(task)}"
            cells = list[float | str]()
            for number in range(1, manifest.group + 1):
                path = f"{folder}/attempt_{number}"
                if result := self._result(run, task, number, f"{path}/result.json"):
                    results.append(result)
                    cells.append("error" if result.reward is None else result.reward)
                else:
                    cells.append("started" if os.path.exists(path) else "pending")
            rows.append([task, cells])
        about = {
            "name": run.path.resolve().name,
            "agent": manifest.agent,
            "summary": Tally(results).summary(manifest).model_copy(update={"by_task": {}}),
        }
        return {**about, "rows": rows}, results

    def _result(self, run: Run, task: str, number: int, path: str) -> EpisodeResult | None:
        try:
            written = os.stat(path).st_mtime_ns
        except OSError:
            return None
        if self._seen.get(path, (0,))[0] != written and (result := run.attempt(task, number).result()):
            left_out = {"verdicts": (), "info": {"weaker": result.info.get("weaker")}}
            self._seen[path] = (written, result.model_copy(update=left_out))
        return self._seen[path][1] if path in self._seen else None

    def episode(self, index: int, task: str, number: int) -> dict[str, Any]:
        """`task` may be as the page got it, with its control characters spelt out."""
        tasks = self.runs[index].manifest.tasks if index < len(self.runs) else {}
        names = {printable(name): name for name in tasks}
        if task not in names:
            raise UsageError("There is no such episode.")
        return episode(self.runs[index], names[task], number)


def episode(run: Run, task: str, number: int) -> dict[str, Any]:
    folder = run.attempt(task, number)
    result = folder.result()
    work = folder.work()
    trajectory = folder.trajectory()
    texts = {}
    for name, file in (("diff", "patch.diff"), ("log", "tests.log")):
        data = (folder.path / file).read_bytes() if (folder.path / file).exists() else b""
        texts[name] = data[:_MOST_BYTES].decode(errors="replace")
        if len(data) > _MOST_BYTES:
            texts[name] += f"\n[cut short: see {file}]"
    steps = trajectory.steps if trajectory else ()
    return dict(
        safe({"result": result, "why": why(result, work, bool(texts["diff"])), "steps": steps, **texts})
    )


def why(result: EpisodeResult | None, work: Work | None, changed: bool) -> list[str]:
    """The reasons for a reward, the weightiest first."""
    if result is None:
        return ["This episode has not been graded yet."]
    if result.error:
        return [f"There is no score, because of a {result.error.boundary} error.", result.error.message]
    if (result.reward or 0) >= 1:
        return [result.verdicts[0].reason if result.verdicts else "The scenario's graders gave full reward."]
    reasons = []
    has_left_out = work and (work.refused or work.omitted)
    if result.trees and not changed and not has_left_out:
        reasons.append("The agent changed no file.")
    reasons += [verdict.reason for verdict in result.verdicts if not verdict.passed]
    if stopped := _what_stopped(result.stop_reason):
        reasons.append(f"{stopped}, and was graded on what it left.")
    discarded = chain.from_iterable(verdict.discarded for verdict in result.verdicts)
    if paths := sorted(set(discarded)):
        reasons.append(f"Its changes to {some(paths)} were discarded, since those paths are protected.")
    if len(result.subscores) > 1 or not reasons:
        reasons += [
            f"{part.name} gave {part.value:g}, at weight {part.weight:g}."
            for part in result.subscores
            if part.value < 1
        ]
    return reasons or [result.content or f"The scenario's own graders gave {result.reward:g}."]


def safe(value: Any) -> Any:
    def walk(item: Any) -> Any:
        if isinstance(item, dict):
            return {printable(key): walk(inner) for key, inner in item.items()}
        if isinstance(item, list):
            return [inner if isinstance(inner, float) else walk(inner) for inner in item]
        return printable(item) if isinstance(item, str) else item

    return walk(to_jsonable_python(value, inf_nan_mode="null"))


def _what_stopped(stop_reason: str | None) -> str | None:
    if stop_reason in _LIMITS:
        return f"The agent had used up {_LIMITS[stop_reason]}"
    if stop_reason == "killed":
        return "The model ended the program that it ran in"
    if stop_reason == "refusal":
        return "The model refused to go on"
    return None
