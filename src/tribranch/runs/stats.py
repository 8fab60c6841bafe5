"""Statistics, and the summary of a run. The unit is the task, since attempts at one task are not independent."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from statistics import fmean, stdev

from tribranch.agents.trajectory import ModelUsage
from tribranch.runs.records import EpisodeFailure, Interval, Manifest, ShortResult, Summary, TaskSummary

_Z = 1.959964


def pass_at_k(attempts: int, passes: int, k: int) -> float | None:
    """The chance that k of these attempts, drawn without replacement, hold a pass. None if there are not k."""
    if attempts < k:
        return None
    return 1 - math.comb(attempts - passes, k) / math.comb(attempts, k)


def interval(values: Sequence[float], low: float = 0, high: float = 1) -> Interval:
    """A 95% interval for the mean of bounded values.

    Two made-up values at each bound keep it honest for a few tasks that all agree, where the plain
    interval has no width. For passes and failures this is the interval of Agresti and Coull,
    with Student's quantile.
    """
    low = min(low, *values)
    high = max(high, *values)
    mean = fmean(values)
    padded = [*values, low, low, high, high]
    student = _Z + (_Z**3 + _Z) / (4 * (len(padded) - 1))  # the first terms of the t quantile's series
    centre = fmean(padded)
    margin = student * stdev(padded) / math.sqrt(len(padded))
    return max(low, min(mean, centre - margin)), min(high, max(mean, centre + margin))


def rewards_by_task(results: Iterable[ShortResult]) -> dict[str, list[float]]:
    """Errored episodes have no reward, and take no part."""
    rewards: dict[str, list[float]] = {}
    for result in results:
        if result.reward is not None:
            rewards.setdefault(result.task, []).append(result.reward)
    return rewards


def passes(rewards: Iterable[float]) -> int:
    return sum(reward >= 1 for reward in rewards)


class Tally:
    """Takes results one at a time, and keeps only their rewards. So memory stays flat however large the run."""

    def __init__(self, results: Iterable[ShortResult] = ()) -> None:
        self._rewards: defaultdict[str, list[float]] = defaultdict(list)
        self._errored = Counter[str]()
        self._weaker = Counter[str]()
        self._errors = Counter[str]()
        self._failures: dict[EpisodeFailure, str] = {}
        self._usage = ModelUsage()
        self._toolless = 0
        for result in results:
            self.add(result)

    def add(self, result: ShortResult) -> None:
        if result.reward is not None:
            self._rewards[result.task].append(result.reward)
            self._toolless += result.tool_calls == 0 and result.usage.completion_tokens > 0
        if result.error:
            self._errored[result.task] += 1
            self._errors[result.error.boundary] += 1
            if len(self._failures) < 10:
                self._failures.setdefault(result.error, result.task)
        self._weaker[result.task] += bool(result.info.get("weaker"))
        self._usage += result.usage

    def summary(self, manifest: Manifest) -> Summary:
        tasks = {task: self._of(task) for task in manifest.tasks}
        means = [task.mean_reward for task in tasks.values() if task.mean_reward is not None]
        chances: dict[int, list[float]] = {}
        for k in range(1, manifest.group + 1):
            each = [pass_at_k(task.graded, task.passed, k) for task in tasks.values()]
            known = [chance for chance in each if chance is not None]
            chances[k] = known if len(known) == len(tasks) else []
        graded = sum(task.graded for task in tasks.values())
        errored = self._errors.total()
        return Summary(
            tasks=len(tasks),
            graded=graded,
            errored=errored,
            pending=len(tasks) * manifest.group - graded - errored,
            mean_reward=fmean(means) if means else None,
            mean_reward_interval=interval(means) if means else None,
            pass_at_k={k: fmean(each) if each else None for k, each in chances.items()},
            pass_at_k_interval={k: interval(each) if each else None for k, each in chances.items()},
            errors=dict(self._errors),
            weaker=self._weaker.total(),
            usage=self._usage,
            toolless=self._toolless,
            by_task=tasks,
            failures={task: failure for failure, task in self._failures.items()},
        )

    def _of(self, task: str) -> TaskSummary:
        earned = self._rewards[task]
        return TaskSummary(
            mean_reward=fmean(earned) if earned else None,
            passed=passes(earned),
            graded=len(earned),
            errored=self._errored[task],
            weaker=bool(self._weaker[task]),
        )
