"""The one grader. The oracle, the empty submission and an agent's work all go through `grade`."""

import functools
from typing import Self

from tribranch.base.text import printable, some
from tribranch.errors import GraderError
from tribranch.languages.runner import RunOptions
from tribranch.repo.tree import Changes
from tribranch.task.report import Report
from tribranch.task.task import Task
from tribranch.verify.calibration import calibrate
from tribranch.verify.control import Control
from tribranch.verify.expectation import Expectation
from tribranch.verify.memory import forget
from tribranch.verify.notes import notes_on
from tribranch.verify.protection.flags import flags
from tribranch.verify.trial import Trial
from tribranch.verify.twins.search import Twinning, Twins, twins_of
from tribranch.verify.verdict import Verdict
from tribranch.workspace.submission import Submission
from tribranch.workspace.workspaces import Workspaces

_MAX_DOUBTED = 3


class Verifier(Trial):
    """A trial that knows which tests are required, and so can grade."""

    @classmethod
    def all_of(cls, workspaces: Workspaces, task: Task) -> list[Self]:
        """One for each suite of a task."""
        return [cls(workspaces.of(task.repo, task.runtime), task.trees, suite) for suite in task.suites]

    @functools.cached_property
    def expectation(self) -> Expectation:
        return calibrate(self).expectation()

    @functools.cached_property
    def twins(self) -> Twins:
        return twins_of(self, self.expectation)

    def grade(self, submission: Submission) -> Verdict:
        expected = self.expectation
        twins = self.twins
        protection = self.protection(expected.golden)
        changes, discarded = protection.combine(submission.changes, self.hidden)
        used = {path: changes[path] for path in submission.changes.keys() & changes.keys()}
        most_mb = self.workspaces.limits.max_submission_mb
        refused = submission.refused or submission.excess(most_mb, protection.covers)
        report = Report() if refused else self._run_with_control(submission.changes)
        fail_to_pass = {test: report.result(test, expected.golden) for test in expected.fail_to_pass}
        pass_to_pass = {test: report.result(test, expected.golden) for test in expected.pass_to_pass}
        failure = refused or self._failure(report)
        twins_run = bool(twins.families) and not failure
        if twins_run:
            failure = self._exposure(submission.changes)
        if failure:
            self.workspaces.check_health(self.trees.baseline)
        return Verdict(
            suite=self.suite,
            runner=self.runner.name,
            weaker=self.runner.weaker or not fail_to_pass.keys().isdisjoint(expected.golden.by_exit_status),
            passed=failure is None,
            reason=failure or "Every required test passed.",
            fail_to_pass=fail_to_pass,
            pass_to_pass=pass_to_pass,
            twinned=tuple(test for test in fail_to_pass if self.runner.family(test) in twins.families),
            twins_run=twins_run,
            discarded=tuple(map(printable, discarded)),
            ignored=tuple(map(printable, submission.ignored[:100])),
            flags=tuple(flags(used, self._trusted)),
            notes=notes_on(self, expected),
            log=report.log,
        )

    def run_submission(self, changes: Changes, options: RunOptions | None = None) -> Report:
        """A run that the machine may have spoilt is checked against golden, and made again."""
        return self.run(changes, self.expectation.golden, options, control=self._control)

    def _trusted(self, path: str) -> bytes:
        return self._mirror.content(self.trees.baseline, path) + self._mirror.content(self.trees.golden, path)

    def _failure(self, report: Report) -> str | None:
        """Why a report earns nothing."""
        expected = self.expectation
        if report.broken:
            return f"The test run {report.broken}."
        if report.sessions > expected.golden.sessions:
            return "The test runner was tampered with: it reported a pass that no test earned."
        if unmet := expected.unmet(report):
            total = len(expected.required.union(unmet))
            return f"{len(unmet)} of {total} required tests did not pass: {some(unmet)}."
        return None

    def _exposure(self, changes: Changes) -> str | None:
        """Why a pass was not earned."""
        if exposed := Twinning(self, self.expectation).exposed(self.twins, changes):
            return (
                f"The pass was not earned: {some(exposed)} also passed as two twins, which expect other answers. "
                "No right answer passes a test and its twin."
            )
        return None

    def _run_with_control(self, changes: Changes) -> Report:
        report = self.run_submission(changes)
        report = self._with_second_chance(changes, report)
        if self._failure(report):
            self._control(report)
        return report

    def _control(self, report: Report) -> None:
        """A failure counts only if golden passes."""
        expected = self.expectation
        tests = expected.unmet(report) or expected.fail_to_pass or expected.golden.passed
        try:
            Control(self).check(expected, report, tests)
        except GraderError:
            forget(self)
            raise

    def _with_second_chance(self, changes: Changes, report: Report) -> Report:
        """On a busy machine, an older test that watches the clock fails right work now and then.

        So if all else passes, those few run again. If they pass alone, they must still pass in a whole run.
        """
        expected = self.expectation
        unmet = expected.unmet(report)
        if report.broken or not 0 < len(unmet) <= _MAX_DOUBTED:
            return report
        failed_older = set(report.having("failed")).intersection(expected.pass_to_pass)
        if not failed_older.issuperset(unmet):
            return report
        alone = RunOptions(only=tuple(map(self.runner.family, unmet)))
        for options in (alone, RunOptions()):
            again = self.run_submission(changes, options)
            is_sound = not again.broken and again.sessions <= expected.golden.sessions
            if not is_sound or not set(unmet).isdisjoint(expected.unmet(again)):
                return report
        passes = {test: again.results[test] for test in unmet}
        return report.model_copy(update={"results": report.results | passes})
