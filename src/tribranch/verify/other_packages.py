"""Guarding the other packages of a monorepo. Each has a suite of its own, which only has to go on passing."""

import threading
from collections.abc import Collection, Iterator
from functools import partial

from tribranch.base import cache
from tribranch.base.logs import log
from tribranch.base.record import Record
from tribranch.languages.runner import RunOptions
from tribranch.repo.tree import within
from tribranch.task.suite import Guard, Suite
from tribranch.task.task import Task
from tribranch.verify.calibration import Calibration, adopt, run_baseline, run_golden
from tribranch.verify.memory import remembered
from tribranch.verify.steadiness import set_aside
from tribranch.verify.trial import Trial
from tribranch.workspace.workspaces import Workspaces


class _Measured(Record):
    suite: Suite | None
    """None if golden cannot run it."""


def guarding(
    workspaces: Workspaces,
    task: Task,
    changed: Collection[str] | None = None,
    stop: threading.Event | None = None,
) -> Iterator[Suite]:
    """The suites that a submission which changes these files has to pass too. Each is measured when first needed.

    `workspaces` are the task's own.
    """
    for guard in task.guards:
        if changed is None or _is_at_risk(guard, changed):
            trial = Trial(workspaces, task.trees, guard.suite, stop)
            name = f"package-{cache.key(guard.suite.model_dump_json())}"
            if suite := remembered(trial, name, _Measured, partial(_measured, trial)).suite:
                yield suite


def _is_at_risk(guard: Guard, changed: Collection[str]) -> bool:
    watched = set(guard.watched)
    return any("" in watched or within(path, watched) for path in changed)


def _measured(trial: Trial) -> _Measured:
    """A test counts if golden passes it steadily, and the baseline passes it too."""
    golden = run_golden(trial)
    if not golden.broken and golden.passed:
        again = run_golden(trial, RunOptions())
        baseline = run_baseline(trial, golden)
        if not (again.broken or baseline.broken):
            aside = set_aside(trial, [golden, again])
            mended = sorted(golden.passed - baseline.passed - aside.tests)
            ignored = (*trial.suite.ignore_tests, *aside.names, *mended)
            trial = trial.with_suite(trial.suite.model_copy(update={"ignore_tests": ignored}))
            adopt(Calibration(trial, golden, baseline))
            return _Measured(suite=trial.suite)
    log.warning(f"The tests of {trial.suite.root or 'the top'} guard nothing, since they do not run here.")
    return _Measured(suite=None)
