"""What a suite does on golden and on the baseline. Grading, validation, mining and audit all ask here."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Literal, TypeVar

from tribranch import languages
from tribranch.base import cache
from tribranch.base.record import Record
from tribranch.base.text import some
from tribranch.languages import is_code
from tribranch.languages.runner import RunOptions
from tribranch.runtime.install import Layer
from tribranch.task.report import Report
from tribranch.verify.control import Control
from tribranch.verify.expectation import (
    Expectation,
    counted,
    expect,
    golden_problem,
    invalid,
)
from tribranch.verify.incidental import of_goldens_source
from tribranch.verify.trial import Trial
from tribranch.verify.twins.search import Twinning, Twins
from tribranch.verify.twins.written import Written
from tribranch.verify.varying import unsteady, varying

Side = Literal["golden", "the baseline"]
R = TypeVar("R", bound=Record)
_MAX_DOUBTFUL = 4
_lent: dict[str, Report] = {}


class Calibration:
    """Each run is made when it is first needed, so a commit that makes no task costs little."""

    def __init__(self, trial: Trial) -> None:
        self._trial = trial
        self._reports: dict[Side, list[Report]] = {"golden": [], "the baseline": []}

    def report(self, side: Side, number: int = 0) -> Report:
        reports = self._reports[side]
        if side == "golden" and not reports and (lent := _lent.pop(self._trial.key, None)):
            reports.append(self._adopted(lent))
        while len(reports) <= number:
            reports.append(self._run_golden() if side == "golden" else self._run_baseline())
        return reports[number]

    def _adopted(self, lent: Report) -> Report:
        return lent

    def _options(self, side: Side) -> RunOptions:
        return RunOptions(observe=side == "golden" and not self._reports[side])

    def _run_golden(self) -> Report:
        trial = self._trial
        report = trial.run(trial.golden.changes, options=self._options("golden"))
        Control(trial).note(report)
        return report

    def _run_baseline(self) -> Report:
        """The tests get golden's version of what only they use, unless that version is the fix."""
        if earlier := self._reports["the baseline"]:
            return self._baseline_with(earlier[0].borrowed)
        golden = self.report("golden")
        wanted = tuple(self._trial.protection(golden).borrowable())
        report = self._baseline_with(wanted)
        # A changelog that a test reads: its new text makes that test pass with no other change.
        old = self._trial.workspaces.mirror.tree(self._trial.trees.baseline)
        for path in [path for path in wanted if path in old and not is_code(path)][:_MAX_DOUBTFUL]:
            without = self._baseline_with(tuple(other for other in report.borrowed if other != path))
            if not without.broken and report.passed - without.passed:
                report = without
        if report.borrowed and golden.passed <= report.passed:
            return self._baseline_with(())
        return report

    def _baseline_with(self, borrowed: tuple[str, ...]) -> Report:
        report = self._trial.run({}, Report(borrowed=borrowed), self._options("the baseline"))
        golden = self.report("golden")
        unreached = [test for test in golden.having("passed") if test not in report.results]
        unchanged = tuple(filter(Written(self._trial, golden).is_unchanged, unreached)) if unreached else ()
        return report.model_copy(update={"borrowed": borrowed, "unchanged": unchanged})

    def lend(self) -> Report:
        """Run golden, and leave the report for the calibration that follows inference, which spares it a run."""
        if len(_lent) > 16:
            _lent.clear()
        _lent[self._trial.key] = report = self.report("golden")
        return report

    def mended(self) -> list[str]:
        """The protected tests that pass on golden and not on the baseline, going by one run of each."""
        golden, baseline = self.report("golden"), self.report("the baseline")
        incidental = of_goldens_source(self._trial, golden, baseline)
        mended = golden.passed - {
            *baseline.having("passed"),
            *self._trial.unprotected(golden),
            *incidental,
        }
        return sorted(mended - {*baseline.unchanged} or mended)

    def lacking(self, baseline: Report, tests: list[str]) -> list[str]:
        """The modules that are not installed, if the baseline fails these tests for nothing but their absence."""
        missing = {languages.symptom(baseline.result(test, baseline).detail).missing_module for test in tests}
        if "" in missing:
            return []
        tree = self._trial.workspaces.mirror.tree(self._trial.trees.golden)
        own = {part.partition(".")[0] for path in tree for part in path.split("/")}
        return sorted(missing) if own.isdisjoint(missing) else []

    def unsteady(self, side: Side, runs: int = 2) -> dict[str, str]:
        """The tests whose results or ids vary, each with the name to set it aside by.

        That is its id, unless the id varies: `test_token[9f3a]` is set aside as `test_token`.
        """
        reports = [self.report(side, number) for number in range(runs)]
        found = unsteady(reports, self._trial.runner.family)
        return found | self._varying if side == "golden" else found

    @functools.cached_property
    def _varying(self) -> dict[str, str]:
        return varying(self._trial, self.report("golden"))

    def expectation(self) -> Expectation:
        """Raises TaskError for a task that cannot tell a fix from no change."""
        trial = self._trial
        trial.check_test_files()
        golden = self._remembered("golden", Report, self._healthy_golden)
        if problem := golden_problem(trial.suite, golden):
            raise invalid(problem, golden)
        return self.expectation_from(
            golden, self._remembered("baseline", Report, lambda: self._failing_baseline(golden))
        )

    def twins(self, expected: Expectation) -> Twins:
        if not self._trial.suite.twins:
            return Twins()
        family = self._trial.runner.family
        families = set(map(family, expected.fail_to_pass))
        siblings = [test for test in expected.pass_to_pass if family(test) in families]
        name = f"twins-{cache.key(sorted(expected.fail_to_pass), sorted(siblings))}"
        return self._remembered(name, Twins, Twinning(self._trial, expected).search)

    def forget(self) -> None:
        """What was measured no longer holds, so the next episode measures again."""
        for path in cache.folder("reports").glob(f"{self._trial.key}-*/"):
            cache.discard(path)

    def expectation_from(self, golden: Report, baseline: Report) -> Expectation:
        trial, golden = self._trial, golden.model_copy(update={"borrowed": baseline.borrowed})
        incidental = of_goldens_source(trial, golden, baseline)
        return expect(trial.suite, golden, baseline, trial.unprotected(golden), incidental)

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
        report = self.report("the baseline")
        self.expectation_from(golden, report)
        return report

    def _remembered(self, name: str, kind: type[R], measure: Callable[[], R]) -> R:
        """Each is measured once. A report is kept only if it makes a valid task."""

        def build(folder: Path) -> None:
            (folder / "report.json").write_text(measure().model_dump_json(), encoding="utf-8")

        entry = cache.entry("reports", f"{self._trial.key}-{name}", build, few_files=True)
        return kind.model_validate_json((entry / "report.json").read_bytes())
