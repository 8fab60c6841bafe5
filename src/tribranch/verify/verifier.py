"""The one grader. The oracle, the empty submission and an agent's work all go through `grade`."""

import functools
import secrets
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Self

from tribranch.base import cache
from tribranch.base.package import PACKAGE
from tribranch.base.text import printable, some, tail
from tribranch.errors import GraderError, TaskError, suggest
from tribranch.repo.tree import Changes, within
from tribranch.task.suite import Suite
from tribranch.task.task import Task, Trees
from tribranch.verify.expectation import Expectation, counted, expect, golden_problem, invalid
from tribranch.verify.flags import flags
from tribranch.verify.protect import Protection, named_paths
from tribranch.verify.report import Report, Verdict
from tribranch.verify.run import run_tests
from tribranch.verify.runners import runner_for
from tribranch.workspace.submission import Submission, without_ignored
from tribranch.workspace.workspaces import Workspaces


class Verifier:
    def __init__(
        self, workspaces: Workspaces, trees: Trees, suite: Suite, stop: threading.Event | None = None
    ) -> None:
        self.workspaces, self.trees, self.suite, self._stop = (
            workspaces,
            trees,
            suite,
            stop or threading.Event(),
        )
        self._mirror = workspaces.mirror
        self._protections: dict[object, Protection] = {}
        self.runner = runner_for(suite, self._mirror.content(trees.test, "package.json"))

    @classmethod
    def all_of(cls, workspaces: Workspaces, task: Task) -> list[Self]:
        """One for each suite of a task."""
        return [cls(workspaces.of(task.repo, task.runtime), task.trees, suite) for suite in task.suites]

    def grade(self, submission: Submission) -> Verdict:
        expected = self.expectation
        changes, discarded = self.protection(expected.golden).combine(submission.changes, self._hidden)
        report = Report() if submission.refused else self._run_with_control(changes)
        fail_to_pass = {test: report.result(test, expected.golden) for test in expected.fail_to_pass}
        pass_to_pass = {test: report.result(test, expected.golden) for test in expected.pass_to_pass}
        failure = submission.refused or self._failure(report)
        if failure:
            self.workspaces.check_health(self.trees.baseline)
        return Verdict(
            suite=self.suite,
            runner=self.runner.name,
            weaker=self.runner.weaker,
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

    def unprotected(self, golden: Report) -> list[str]:
        """Tests that lie in files which a submission supplies, as Rust's unit tests do."""
        protection, tree = self.protection(golden), self._mirror.tree(self.trees.golden)
        files = {test.partition("::")[0] for test in golden.results}
        exposed = {path for path in files if path in tree and not protection.covers(path)}
        return [test for test in golden.results if test.partition("::")[0] in exposed]

    def _notes(self) -> tuple[str, ...]:
        files = sorted({test.partition("::")[0] for test in self.unprotected(self.expectation.golden)})
        note = f"The tests in {some(files)} are unprotected: they share files with the source."
        return (
            (f"{note} An agent can edit them, and any that only golden has are not required.",)
            if files
            else ()
        )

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
        report = self._run(changes)
        if not report.broken:
            return report
        control = self.run(self.golden.changes)
        if problem := golden_problem(self.suite, control):
            raise GraderError(
                f"The test run {report.broken}, and the control failed too. {problem}\n{tail(control.log)}"
            )
        again = self._run(changes)
        if self._failure(again) is None:
            raise GraderError(
                f"The test run {report.broken}, and then passed. Grade it again.\n{tail(report.log)}"
            )
        return again

    @functools.cached_property
    def expectation(self) -> Expectation:
        """Raises TaskError for a task that cannot tell a fix from no change."""
        self._check_test_files()
        golden = self._remembered("golden", self._healthy_golden)
        if problem := golden_problem(self.suite, golden):
            raise invalid(problem, golden)
        baseline = self._remembered("baseline", lambda: self._failing_baseline(golden))
        return expect(self.suite, golden, baseline, self.unprotected(golden))

    def _healthy_golden(self) -> Report:
        report = self.run(self.golden.changes)
        if problem := golden_problem(self.suite, report):
            discarded = self.protection(report).combine(self.golden.changes, self._hidden)[1]
            if discarded:
                problem += f" Its changes to {some(discarded)} were discarded as protected: see `unprotect`."
            if shared := [path for path in discarded if path in self._hidden]:
                problem += f" The test ref changes {some(shared)} too: give the tests a file of their own."
            if self.golden.ignored:
                problem += f" The baseline's .gitignore leaves out its {some(list(self.golden.ignored))}."
            raise invalid(problem, report)
        again, passed = self.run(self.golden.changes), set(report.having("passed"))
        if unsteady := [
            t
            for t in counted(self.suite, report)
            if t in passed and again.result(t, report).status != "passed"
        ]:
            problem = f"On golden, {some(unsteady)} passed once and not again: the result or the id varies."
            raise invalid(f"{problem} Mend that, or set the test aside with `ignore_tests`.", again)
        return report

    def _failing_baseline(self, golden: Report) -> Report:
        report = self.run({})
        if report.broken:
            report = self.run({})
        self.workspaces.check_health(self.trees.baseline)
        expect(self.suite, golden, report, self.unprotected(golden))
        return report

    @functools.cached_property
    def key(self) -> str:
        """Changes with anything that could change a report."""
        layout = self.workspaces.layout(self.trees.baseline, self._stop)
        how = self.suite.model_dump(
            include={"test_files", "test_command", "runner", "protect", "unprotect", "program"}
        )
        where = (self.workspaces.backend.identity, layout.dependencies, layout.workdir)
        return cache.key(self.trees, how, where, layout.runtime, layout.limits.network, _own_source())

    def _remembered(self, tree: str, measure: Callable[[], Report]) -> Report:
        """Each report is measured once, and only one that makes a valid task is kept."""

        def build(folder: Path) -> None:
            (folder / "report.json").write_text(measure().model_dump_json(), encoding="utf-8")

        return Report.model_validate_json(
            (cache.entry("reports", f"{self.key}-{tree}", build, few_files=True) / "report.json").read_bytes()
        )

    def _check_test_files(self) -> None:
        tree = self._mirror.tree(self.trees.test)
        for argument in self.suite.test_files:
            *_, path = paths = named_paths(argument, self.suite.test_command)
            is_path = ("." in path or "/" in path) and path != "." and not path.endswith("...")
            if (
                is_path
                and tree.keys().isdisjoint(paths)
                and not any(within(known, set(paths)) for known in tree)
            ):
                raise TaskError(f"The test ref has no file {path!r}.{suggest(path, tree)}")

    @functools.cached_property
    def golden(self) -> Submission:
        changes = self._mirror.changes(self.trees.baseline, self.trees.golden)
        return without_ignored(self.workspaces.snapshot(self.trees.baseline), changes)

    @functools.cached_property
    def _hidden(self) -> Changes:
        return self._mirror.changes(self.trees.baseline, self.trees.test)

    def protection(self, seen: Report) -> Protection:
        if (learnt := (seen.imports, seen.plugins)) not in self._protections:
            keep = self.workspaces.runtime.keep
            self._protections[learnt] = Protection(
                self._mirror, self.trees, self.suite, self.runner, keep, seen
            )
        return self._protections[learnt]

    def run(self, trusted: Changes) -> Report:
        """Run the tests on changes that come from the task itself."""
        return self._run(self.protection(Report()).combine(trusted, self._hidden)[0])

    def _run(self, changes: Changes) -> Report:
        return run_tests(
            self.workspaces,
            self.trees.baseline,
            changes,
            self.runner(self.suite, secrets.token_hex(6)),
            self._stop,
        )


@functools.cache
def _own_source() -> str:
    """An upgrade of the grader measures again."""
    files = (path for path in sorted((PACKAGE / "verify").rglob("*")) if path.suffix in (".py", ".mjs"))
    return cache.key([path.read_bytes() for path in files])
