"""What a suite does on golden and on the baseline. Grading, validation, mining and audit all ask here."""

from collections.abc import Callable
from pathlib import Path
from typing import Literal

from tribranch.base import cache
from tribranch.base.text import some
from tribranch.runtime.install import Layer
from tribranch.verify.expectation import Expectation, counted, expect, golden_problem, invalid
from tribranch.verify.report import Report
from tribranch.verify.trial import Trial

Side = Literal["golden", "the baseline"]
_lent: dict[str, Report] = {}


class Calibration:
    """Each run is made when it is first needed, so a commit that makes no task costs little."""

    def __init__(self, trial: Trial) -> None:
        self._trial = trial
        self._reports: dict[Side, list[Report]] = {"golden": [], "the baseline": []}

    def report(self, side: Side, number: int = 0) -> Report:
        reports = self._reports[side]
        if side == "golden" and not reports and (lent := _lent.pop(self._trial.key, None)):
            reports.append(lent)
        while len(reports) <= number:
            reports.append(self._trial.run(self._trial.golden.changes if side == "golden" else {}))
        return reports[number]

    def lend(self) -> Report:
        """Run golden, and leave the report for the calibration that follows inference, which spares it a run."""
        if len(_lent) > 16:
            _lent.clear()
        _lent[self._trial.key] = report = self.report("golden")
        return report

    def mended(self) -> list[str]:
        """The protected tests that pass on golden and not on the baseline, going by one run of each."""
        golden, baseline = self.report("golden"), self.report("the baseline")
        return sorted(
            {*golden.having("passed")} - {*baseline.having("passed"), *self._trial.unprotected(golden)}
        )

    def unsteady(self, side: Side, runs: int = 2) -> dict[str, str]:
        """The tests that pass in some runs and not in others, each with the name to set it aside by.

        That is its id, unless the id varies: `test_token[9f3a]` is set aside as `test_token`.
        """
        reports = [self.report(side, number) for number in range(runs)]
        passed = [set(report.having("passed")) for report in reports]
        return {
            test: test if all(test in report.results for report in reports) else test.partition("[")[0]
            for test in set.union(*passed) - set.intersection(*passed)
        }

    def expectation(self) -> Expectation:
        """Raises TaskError for a task that cannot tell a fix from no change."""
        trial = self._trial
        trial.check_test_files()
        golden = self._remembered("golden", self._healthy_golden)
        if problem := golden_problem(trial.suite, golden):
            raise invalid(problem, golden)
        baseline = self._remembered("baseline", lambda: self._failing_baseline(golden))
        return expect(trial.suite, golden, baseline, trial.unprotected(golden))

    def _healthy_golden(self) -> Report:
        suite, report = self._trial.suite, self.report("golden")
        if problem := golden_problem(suite, report):
            raise invalid(problem + self._what_golden_lost(report), report)
        unsteady = self.unsteady("golden").keys() & report.having("passed")
        if required := [test for test in counted(suite, report) if test in unsteady]:
            problem = f"On golden, {some(required)} passed once and not again: the result or the id varies."
            raise invalid(
                f"{problem} Mend that, or set the test aside with `ignore_tests`.", self.report("golden", 1)
            )
        return report

    def _what_golden_lost(self, report: Report) -> str:
        trial, lost = self._trial, ""
        if discarded := trial.protection(report).combine(trial.golden.changes, trial.hidden)[1]:
            lost += f" Its changes to {some(discarded)} were discarded as protected: see `unprotect`."
        if shared := [path for path in discarded if path in trial.hidden]:
            lost += f" The test ref changes {some(shared)} too: give the tests a file of their own."
        if trial.golden.ignored:
            lost += f" The baseline's .gitignore leaves out its {some(list(trial.golden.ignored))}."
        for layer in trial.workspaces.layout(trial.trees.baseline).layers:
            if dropped := [
                path for path in Layer.at(layer).dropped if Path(path).name.partition(".")[0] in report.log
            ]:
                lost += f" `setup` wrote {some(dropped)}, which is not kept: make it in `build`, or add it to `keep`."
        return lost

    def _failing_baseline(self, golden: Report) -> Report:
        """A broken run is believed only the second time."""
        trial, report = self._trial, self.report("the baseline")
        report = self.report("the baseline", 1) if report.broken else report
        trial.workspaces.check_health(trial.trees.baseline)
        expect(trial.suite, golden, report, trial.unprotected(golden))
        return report

    def _remembered(self, tree: str, measure: Callable[[], Report]) -> Report:
        """Each report is measured once, and only one that makes a valid task is kept."""

        def build(folder: Path) -> None:
            (folder / "report.json").write_text(measure().model_dump_json(), encoding="utf-8")

        return Report.model_validate_json(
            (
                cache.entry("reports", f"{self._trial.key}-{tree}", build, few_files=True) / "report.json"
            ).read_bytes()
        )
