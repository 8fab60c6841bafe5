"""The runs that a submission has to pass. That is one run of everything, unless the suite is slow."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from tribranch.base import cache
from tribranch.base.text import some
from tribranch.languages.runner import RunOptions
from tribranch.repo.tree import Changes
from tribranch.task.report import Report
from tribranch.verify.expectation import Expectation
from tribranch.verify.memory import remembered
from tribranch.verify.reach import Reach
from tribranch.verify.trial import Trial

SLOW_SECONDS = 20


@dataclass(frozen=True)
class Stage:
    expected: Expectation
    options: RunOptions = field(default_factory=RunOptions)

    def failure(self, report: Report) -> str | None:
        """Why a report earns nothing."""
        expected = self.expected
        if report.broken:
            return f"The test run {report.broken}."
        if report.sessions > expected.golden.sessions:
            return "The test runner was tampered with: it reported a pass that no test earned."
        if unmet := expected.unmet(report):
            total = len(expected.required.union(unmet))
            return f"{len(unmet)} of {total} required tests did not pass: {some(unmet)}."
        return None

    def lowered_to(self, report: Report) -> "Stage":
        """For partial credit: less the tests that this report does not pass, and that the baseline does not either."""
        expected = self.expected
        unmet = set(expected.unmet(report))
        if unmet.isdisjoint(expected.fail_to_pass):
            return self
        # An older test cannot run while its file imports a name that is yet to be written.
        unloaded = set(expected.baseline.unchanged).difference(report.results)
        lower = replace(
            expected,
            fail_to_pass=[test for test in expected.fail_to_pass if test not in unmet],
            pass_to_pass=[test for test in expected.pass_to_pass if test not in unloaded],
            if_present=[test for test in expected.if_present if test in report.results],
        )
        return replace(self, expected=lower)

    def is_older_failure(self, report: Report) -> bool:
        """Whether only pass-to-pass tests stand between this report and a pass."""
        unmet = self.expected.unmet(report)
        return bool(unmet) and not report.broken and set(self.expected.pass_to_pass).issuperset(unmet)


def stages(trial: Trial, expected: Expectation, reach: Reach, submitted: Changes) -> Iterator[Stage]:
    """Of a slow suite, the fail-to-pass tests go first. Then the older tests that the changes reach join them."""
    is_slow = expected.golden.seconds >= SLOW_SECONDS and trial.runner.traces and expected.fail_to_pass
    first = _without_older(trial, expected, set(reach.older)) if is_slow else None
    if not first or not _passes_alone(trial, first):
        yield Stage(expected)
        return
    yield first
    left_out = set(reach.older).difference(reach.may_break(submitted))
    yield _without_older(trial, expected, left_out) if left_out else Stage(expected)


def _without_older(trial: Trial, expected: Expectation, left_out: set[str]) -> Stage:
    """Every file is still imported, since a test may depend on that."""
    family = trial.runner.family
    narrower = expected.of_only(lambda test: family(test) not in left_out)
    only = dict.fromkeys(map(family, (*narrower.fail_to_pass, *narrower.pass_to_pass, *narrower.if_present)))
    return Stage(narrower, RunOptions(only=tuple(only), import_all=True))


def _passes_alone(trial: Trial, stage: Stage) -> bool:
    def run() -> Report:
        return trial.run(trial.golden.changes, stage.expected.golden, stage.options)

    return not stage.failure(remembered(trial, f"alone-{cache.key(stage.options.only)}", Report, run))
