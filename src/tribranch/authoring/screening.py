"""Whether one commit makes a task, in as few test runs as will tell.

Only the tests that the commit changes are run, until it is sure to make one. Then golden runs them all, once.
"""

import threading
from collections import Counter
from dataclasses import replace

from tribranch import languages
from tribranch.authoring.dropped import Dropped
from tribranch.base import cache
from tribranch.base.text import some, tail
from tribranch.languages.runner import RunOptions
from tribranch.task.report import Report
from tribranch.verify.calibration import Calibration, Side
from tribranch.verify.trial import Trial
from tribranch.verify.varying import lasting_name, varying

_NOTHING_FAILS = "has no test that fails before it and passes after"


class Screening(Calibration):
    def __init__(self, trial: Trial) -> None:
        super().__init__(trial)
        self._named = _changed_tests(trial)

    def _adopted(self, lent: Report) -> Report:
        if not (named := self._named):
            return lent
        function = {test: self._trial.runner.family(test).rpartition("::")[2] for test in lent.results}
        return lent.of_only(test for test in lent.results if "::" not in test or function[test] in named)

    def _options(self, side: Side) -> RunOptions:
        """A baseline that hangs would cost every failed attempt its whole time limit. It gets little time here."""
        seconds = None if side == "golden" else 20 + 10 * self.report("golden").seconds
        return replace(super()._options(side), named=self._named, seconds=seconds)

    def check(self) -> None:
        """Run each tree once. A sound commit that makes no task is remembered for the next time."""
        memo = cache.folder("barren") / self._trial.key
        if memo.exists() or self._named == ():
            raise Dropped(_NOTHING_FAILS)
        golden = self.report("golden")
        if golden.broken or not golden.having("passed"):
            raise Dropped("has tests that do not run, even with the fix", what_failed(golden))
        if (baseline := self.report("the baseline")).cut_short and "timed out" in (baseline.broken or ""):
            raise Dropped("has a test that hangs before the fix", tail(baseline.log))
        if not (mended := self.mended()):
            if not golden.having("failed"):
                memo.touch()
            raise Dropped(_NOTHING_FAILS, what_failed(golden) if golden.having("failed") else "")
        if lacking := self.lacking(baseline, mended):
            raise Dropped("fails before the fix only for a module that is not installed", ", ".join(lacking))


class InOrder(Calibration):
    """A test may fail on the baseline only when it runs alone. So it runs there after all that precede it.

    Every file is still imported. The tests after the last mended one cannot matter, and are left out.
    """

    def __init__(self, trial: Trial, whole: Report, mended: list[str]) -> None:
        super().__init__(trial)
        self._only: tuple[str, ...] | None = None
        if trial.runner.selects_by_name:
            families, wanted = (
                list(map(trial.runner.family, whole.results)),
                {*map(trial.runner.family, mended)},
            )
            leading = set(families[: max(n for n, family in enumerate(families, 1) if family in wanted)])
            self._only = tuple(leading)
            whole = whole.of_only(test for test in whole.results if trial.runner.family(test) in leading)
        self._reports["golden"].append(whole)

    def _options(self, side: Side) -> RunOptions:
        return RunOptions(only=self._only, import_all=True)


class Steadiness:
    """Which tests pass on golden every time. One that has passed on another commit too has shown that already."""

    def __init__(self) -> None:
        self._passes = Counter[str]()
        self._failed: set[str] = set()
        self._lock = threading.Lock()

    def note(self, whole: Report) -> None:
        """Called as soon as a commit's run is over, so that the commits being tried beside it can count on it."""
        with self._lock:
            self._passes.update(whole.passed)
            self._failed.update(whole.having("failed"))

    def doubtful(self, trial: Trial, whole: Report, earlier: Report) -> set[str]:
        """The names by which to set aside the tests that fail on golden, or whose results or ids vary."""
        passed, family, reports = whole.passed, trial.runner.family, [earlier]
        unproven = {
            test for test in passed - earlier.passed if self._passes[test] < 2 or test in self._failed
        }
        if unproven:
            only = None if 2 * len(unproven) > len(passed) else tuple({*map(family, unproven)})
            again = trial.run(trial.golden.changes, options=RunOptions(only=only, import_all=True))
            if only and not unproven <= again.passed:  # They may pass only among the others.
                again = trial.run(trial.golden.changes)
            unproven -= again.passed
            reports.append(again)
        unsteady = unproven | passed.intersection(test for r in reports for test in r.having("failed"))
        with self._lock:
            self._failed |= unsteady
        seen_again = {test for report in reports for test in report.results}
        new = seen_again - whole.results.keys()
        names = {test: test for test in (*whole.having("failed"), *unsteady)}
        names |= {test: lasting_name(test, family, new) for test in unsteady - seen_again}
        return set((names | varying(trial, whole)).values())


def what_failed(report: Report) -> str:
    """The first failure in full says more than the summary at the end of a log."""
    if failed := report.having("failed"):
        return f"These fail: {some(failed)}.\n{tail(report.results[failed[0]].detail or report.log, 40)}"
    return f"The test run {report.broken or 'passed no test'}.\n{tail(report.log, 40)}"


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
