"""The one grader. The oracle, the empty submission and an agent's work all go through `grade`."""

import functools
from typing import Self

from tribranch.base.text import printable, some, tail
from tribranch.errors import GraderError
from tribranch.repo.tree import Changes
from tribranch.task.task import Task
from tribranch.verify.building import BUILD_FAILED, frozen_builds
from tribranch.verify.calibration import Calibration
from tribranch.verify.expectation import Expectation, golden_problem
from tribranch.verify.flags import flags
from tribranch.verify.report import Report, Verdict
from tribranch.verify.trial import Trial
from tribranch.workspace.submission import Submission
from tribranch.workspace.workspaces import Workspaces


class Verifier(Trial):
    """A trial that knows which tests are required, and so can grade."""

    @classmethod
    def all_of(cls, workspaces: Workspaces, task: Task) -> list[Self]:
        """One for each suite of a task."""
        return [cls(workspaces.of(task.repo, task.runtime), task.trees, suite) for suite in task.suites]

    @functools.cached_property
    def calibration(self) -> Calibration:
        return Calibration(self)

    @functools.cached_property
    def expectation(self) -> Expectation:
        return self.calibration.expectation()

    def grade(self, submission: Submission) -> Verdict:
        expected = self.expectation
        changes, discarded = self.protection(expected.golden).combine(submission.changes, self.hidden)
        report = Report() if submission.refused else self._run_with_control(submission.changes)
        fail_to_pass = {test: report.result(test, expected.golden) for test in expected.fail_to_pass}
        pass_to_pass = {test: report.result(test, expected.golden) for test in expected.pass_to_pass}
        failure = submission.refused or self._failure(report)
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
            discarded=tuple(map(printable, discarded)),
            ignored=tuple(map(printable, submission.ignored[:100])),
            flags=tuple(
                flags(
                    {path: changes[path] for path in submission.changes.keys() & changes.keys()},
                    self._trusted,
                )
            ),
            notes=self._notes(),
            log=report.log,
        )

    def _notes(self) -> tuple[str, ...]:
        notes = []
        if files := sorted({test.partition("::")[0] for test in self.unprotected(self.expectation.golden)}):
            notes.append(
                f"The tests in {some(files)} are unprotected: they share files with the source. "
                "An agent can edit them, and any that only golden has are not required."
            )
        if frozen := frozen_builds(self.workspaces.layout(self.trees.baseline, self._stop)):
            notes.append(
                f"`setup` compiled {some(frozen)} once, so a fix in its source is never built. Compile it in `build`."
            )
        return tuple(notes)

    def _trusted(self, path: str) -> bytes:
        return self._mirror.content(self.trees.baseline, path) + self._mirror.content(self.trees.golden, path)

    def _failure(self, report: Report) -> str | None:
        """Why a report earns nothing."""
        expected = self.expectation
        if report.broken:
            return f"The test run {report.broken}."
        if "passed" in report.canaries.values() or report.sessions > expected.golden.sessions:
            return "The test runner was tampered with: it reported a pass that no test earned."
        required = [*expected.fail_to_pass, *expected.pass_to_pass]
        if unmet := [test for test in required if report.result(test, expected.golden).status != "passed"]:
            return f"{len(unmet)} of {len(required)} required tests did not pass: {some(unmet)}."
        silent = tuple(expected.golden.canaries.keys() - report.canaries.keys())
        if any(test.startswith(silent) for test in required):
            return "The test runner was tampered with: a test that must fail was never run."
        return None

    def _run_with_control(self, changes: Changes) -> Report:
        """A broken run counts against the submission only if golden works and the failure repeats."""
        report = self.run(changes, self.expectation.golden)
        if not report.broken:
            return report
        if (
            report.broken == BUILD_FAILED
            and (failure := self._build(self.golden.changes, always=True).failure) is not None
        ):
            raise GraderError(f"The build failed, and golden's does too.\n{tail(failure)}")
        control = self.run(self.golden.changes)
        if problem := golden_problem(self.suite, control):
            raise GraderError(
                f"The test run {report.broken}, and the control failed too. {problem}\n{tail(control.log)}"
            )
        again = self.run(changes, self.expectation.golden)
        if self._failure(again) is None:
            raise GraderError(
                f"The test run {report.broken}, and then passed. Grade it again.\n{tail(report.log)}"
            )
        return again
