"""The few tests that decide whether a commit makes a task, and those of a slow suite that it need not run.

What passed in a slow run is taken to pass on the neighbouring commits too. That only ever proposes a task: its
calibration still runs every test.
"""

import re
from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import NamedTuple

from tribranch import languages
from tribranch.repo import grep
from tribranch.repo.ancestry import real_date
from tribranch.task.report import Report
from tribranch.verify import stages
from tribranch.verify.trial import Trial
from tribranch.verify.varying import varying

_NEAR = timedelta(days=365)


class _SlowRun(NamedTuple):
    date: datetime
    """That of its commit."""
    installed: set[str]
    passed: set[str]
    """The families of which no case failed, and no id varies."""


_slow_runs: dict[object, list[_SlowRun]] = defaultdict(list)
"""Those of this process, by `_place`."""


def note(trial: Trial, golden: Report) -> None:
    if golden.seconds < stages.SLOW_SECONDS or golden.broken or not trial.runner.selects_by_name:
        return
    family = trial.runner.family
    unsteady = (*golden.having("failed"), *varying(trial, golden))
    passed = set(map(family, golden.passed)).difference(map(family, unsteady))
    _slow_runs[_place(trial)].append(_SlowRun(_date(trial), _installed(trial), passed))


def spared(trial: Trial, wanted: Iterable[str] = ()) -> tuple[str, ...]:
    """The families that passed in a neighbour's slow run, but for those of the `wanted` tests."""
    families: set[str] = set()
    for run in _slow_runs[_place(trial)]:
        if abs(run.date - _date(trial)) <= _NEAR and not _misses_a_package(trial, run):
            families |= run.passed
    return tuple(sorted(families.difference(map(trial.runner.family, wanted))))


def changed_tests(trial: Trial) -> tuple[str, ...] | None:
    """The names of the tests that are new or changed. None if any test may tell the fix, as when a helper changes.

    Of a slow suite, the changed ones are enough.
    """
    if not trial.runner.selects_by_name:
        return None
    mirror = trial.workspaces.mirror
    names: set[str] = set()
    has_more = False
    for path, file in mirror.changes(trial.trees.baseline, trial.trees.test).items():
        source = languages.parse(path, file.data if file else b"")
        changed = source.changed_tests(mirror.content(trial.trees.baseline, path))
        names |= changed.names
        has_more |= changed.has_more
    if has_more and not (names and spared(trial)):
        return None
    return tuple(sorted(names))


def _place(trial: Trial) -> object:
    """The versions of dependencies may differ."""
    runtime = trial.workspaces.runtime
    system = runtime.model_dump_json(include={"image", "python", "tools", "packages", "services"})
    return trial.workspaces.mirror.path, system, trial.suite.root, trial.runner.name


def _misses_a_package(trial: Trial, run: _SlowRun) -> bool:
    """One that the run had, and that this commit names. A test may have passed only for that."""
    lost = run.installed - _installed(trial)
    return bool(grep.texts_in(trial.workspaces.mirror, trial.trees.test, lost, as_words=True))


def _installed(trial: Trial) -> set[str]:
    """The first word of each line of the lock."""
    return set(re.findall(r"(?m)^\w[\w.-]*", trial.workspaces.runtime.lock or ""))


def _date(trial: Trial) -> datetime:
    return real_date(trial.workspaces.mirror, trial.trees.golden)
