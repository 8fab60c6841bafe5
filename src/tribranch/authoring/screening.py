"""Whether one commit makes a task, in as few test runs as will tell.

Only the tests that the commit changes are run, until it is sure to make one. Then golden runs them all, once.
"""

import threading
from collections import Counter

from tribranch import languages
from tribranch.authoring.dropped import Dropped
from tribranch.base import cache
from tribranch.base.logs import log
from tribranch.base.text import some, tail
from tribranch.languages.runner import RunOptions
from tribranch.task.report import Report
from tribranch.task.test_id import TestId
from tribranch.verify.calibration import Calibration, run_baseline, run_golden
from tribranch.verify.lacking import needing_internet
from tribranch.verify.notes import uninstalled_modules
from tribranch.verify.steadiness import SetAside, flaky, set_aside
from tribranch.verify.trial import Trial

NOTHING_FAILS = "has no test that fails before it and passes after"


def screen(trial: Trial) -> Calibration:
    """Run the changed tests once on each tree. A sound commit that makes no task is remembered for the next time."""
    named = _changed_tests(trial)
    memo = cache.folder("barren") / trial.key
    if memo.exists() or named == ():
        raise Dropped(NOTHING_FAILS)
    golden = _golden_on(trial, named)
    if golden.broken or not golden.having("passed"):
        raise Dropped("has tests that do not run, even with the fix", what_failed(golden))
    # A baseline that hangs would cost every failed attempt its whole time limit. It gets little time here.
    baseline = run_baseline(trial, golden, RunOptions(named=named, seconds=20 + 10 * golden.seconds))
    if baseline.cut_short and "timed out" in (baseline.broken or ""):
        raise Dropped("has a test that hangs before the fix", tail(baseline.log))
    screened = Calibration(trial, golden, baseline)
    if not screened.mended:
        if golden.having("failed"):
            raise Dropped(NOTHING_FAILS, what_failed(golden))
        memo.touch()
        raise Dropped(NOTHING_FAILS)
    if missing := uninstalled_modules(trial, baseline, screened.mended):
        raise Dropped("fails before the fix only for a module that is not installed", ", ".join(missing))
    return screened


def baseline_in_order(trial: Trial, whole: Report, mended: list[str]) -> Report:
    """A test may fail on the baseline only when it runs alone. So it runs there after all that precede it.

    Every file is still imported. The tests after the last mended one cannot matter, and are left out.
    """
    if not trial.runner.selects_by_name:
        return run_baseline(trial, whole, RunOptions(import_all=True))
    family = trial.runner.family
    wanted = set(map(family, mended))
    families = list(map(family, whole.results))
    last = max(index for index, name in enumerate(families) if name in wanted)
    leading = set(families[: last + 1])
    golden = whole.of_only(test for test in whole.results if family(test) in leading)
    return run_baseline(trial, golden, RunOptions(only=tuple(leading), import_all=True))


class TrackRecord:
    """How each test has done on other commits. One that has passed there too, and never failed, needs no second run."""

    def __init__(self) -> None:
        self._passes = Counter[str]()
        self._failed: set[str] = set()
        self._lock = threading.Lock()

    def note(self, whole: Report) -> None:
        """Called as soon as a commit's run is over, so that the commits being tried beside it can count on it."""
        with self._lock:
            if offline := [test for test in needing_internet(whole) if test not in self._failed]:
                log.warning(f"These tests need the internet, and are set aside: {some(offline, 10)}.")
            self._passes.update(whole.passed)
            self._failed.update(whole.having("failed"))

    def set_aside(self, trial: Trial, whole: Report, screened: Report) -> SetAside:
        """Going by a whole run of golden, its run in screening, and one more of the tests that passed only once."""
        whole_runs = [whole]
        partial_runs = [screened]
        unproven = set(filter(self._is_unproven, whole.passed - screened.passed))
        if 2 * len(unproven) > len(whole.passed):
            whole_runs.append(trial.run(trial.golden.changes))
        elif unproven:
            only = tuple(set(map(trial.runner.family, unproven)))
            again = trial.run(trial.golden.changes, options=RunOptions(only=only, import_all=True))
            if unproven <= again.passed:
                partial_runs.append(again)
            else:  # They may pass only among the others.
                whole_runs.append(trial.run(trial.golden.changes))
        with self._lock:
            self._failed.update(flaky(trial.runner.family, whole_runs, partial_runs))
        return set_aside(trial, whole_runs, partial_runs)

    def _is_unproven(self, test: str) -> bool:
        return self._passes[test] < 2 or test in self._failed


def what_failed(report: Report) -> str:
    """The first failure in full says more than the summary at the end of a log."""
    if failed := report.having("failed"):
        return f"These fail: {some(failed)}.\n{tail(report.results[failed[0]].detail or report.log, 40)}"
    return f"The test run {report.broken or 'passed no test'}.\n{tail(report.log, 40)}"


def _golden_on(trial: Trial, named: tuple[str, ...] | None) -> Report:
    """If inference has run all the tests already, its report is cut down to these."""
    report = trial.workspaces.catalog.take_report(trial.key)
    if report is None:
        return run_golden(trial, RunOptions(observe=True, named=named))
    if not named:
        return report

    def is_wanted(test: str) -> bool:
        return TestId(test).is_container or TestId(trial.runner.family(test)).name in named

    return report.of_only(filter(is_wanted, report.results))


def _changed_tests(trial: Trial) -> tuple[str, ...] | None:
    """The names of the tests that are new or changed. None if anything else changes that tests may rely on."""
    if not trial.runner.selects_by_name:
        return None
    mirror = trial.workspaces.mirror
    names: set[str] = set()
    for path, file in mirror.changes(trial.trees.baseline, trial.trees.test).items():
        source = languages.parse(path, file.data if file else b"")
        if (changed := source.changed_tests(mirror.content(trial.trees.baseline, path))) is None:
            return None
        names |= changed
    return tuple(sorted(names))
