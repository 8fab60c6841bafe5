"""Statistics, as pure functions. The unit is the task, since attempts at one task are not independent."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from statistics import fmean, stdev

from tribranch.agents.trajectory import Usage
from tribranch.runs.records import EpisodeResult, Interval, Manifest, Summary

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
    low, high, mean = min(low, *values), max(high, *values), fmean(values)
    padded = [*values, low, low, high, high]
    student = _Z + (_Z**3 + _Z) / (4 * (len(padded) - 1))  # the first terms of the t quantile's series
    centre, margin = fmean(padded), student * stdev(padded) / math.sqrt(len(padded))
    return max(low, min(mean, centre - margin)), min(high, max(mean, centre + margin))


def rewards_by_task(results: Iterable[EpisodeResult]) -> dict[str, list[float]]:
    """Errored episodes have no reward, and take no part."""
    rewards: dict[str, list[float]] = {}
    for result in results:
        if result.reward is not None:
            rewards.setdefault(result.task, []).append(result.reward)
    return rewards


def passes(rewards: Iterable[float]) -> int:
    return sum(reward >= 1 for reward in rewards)


def summarise(manifest: Manifest, results: Sequence[EpisodeResult]) -> Summary:
    rewards = rewards_by_task(results)
    means = [fmean(earned) for earned in rewards.values()]
    counts = [(len(rewards.get(task, ())), passes(rewards.get(task, ()))) for task in manifest.tasks]
    chances: dict[int, list[float]] = {}
    for k in range(1, manifest.group + 1):
        each = [
            chance for attempts, passed in counts if (chance := pass_at_k(attempts, passed, k)) is not None
        ]
        chances[k] = each if len(each) == len(counts) else []
    errors = Counter(result.error.boundary for result in results if result.error)
    return Summary(
        tasks=len(manifest.tasks),
        graded=len(results) - errors.total(),
        errored=errors.total(),
        pending=len(manifest.tasks) * manifest.group - len(results),
        mean_reward=fmean(means) if means else None,
        mean_reward_interval=interval(means) if means else None,
        pass_at_k={k: fmean(each) if each else None for k, each in chances.items()},
        pass_at_k_interval={k: interval(each) if each else None for k, each in chances.items()},
        errors=dict(errors),
        weaker=sum(bool(result.info.get("weaker")) for result in results),
        usage=sum((result.usage for result in results), Usage()),
    )
