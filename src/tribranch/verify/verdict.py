"""What the grader concluded of a submission."""

from collections.abc import Sequence

from tribranch.base.record import Record
from tribranch.task.report import Result
from tribranch.task.suite import Suite


class Verdict(Record):
    """A submission's result on one suite."""

    suite: Suite
    """The tests that it was graded on."""
    runner: str
    """What read their results, such as `pytest`."""
    weaker: bool
    """Whether the result rests on less than a report of each test."""
    passed: bool
    """Whether it passed every required test, and no twin exposed it."""
    earns_its_share: bool = False
    """With partial credit: whether it fell short only in fail-to-pass tests, and faked no pass."""
    reason: str
    """Why, in a sentence."""
    fail_to_pass: dict[str, Result]
    """The `status` and `detail` of each test that the fix must mend."""
    pass_to_pass: dict[str, Result]
    """The same for each test that it must not break."""
    twinned: tuple[str, ...] = ()
    """The fail-to-pass tests that have a twin which would expose a lying object."""
    twins_run: bool = False
    """Whether the submission was run on twins, which happens once it has passed the tests."""
    discarded: tuple[str, ...] = ()
    """Protected paths whose submitted version was not used."""
    ignored: tuple[str, ...] = ()
    """New files that were left out, since git's ignore rules name them."""
    flags: tuple[str, ...] = ()
    """Submitted lines that reach into the test runner. They do not change the result."""
    notes: tuple[str, ...] = ()
    """What the task's author should know."""
    log: str = ""
    """What the test command printed."""


def reward(verdicts: Sequence[Verdict]) -> float:
    """For all the suites of a task: 1, or 0, or with partial credit the share of fail-to-pass tests that pass."""
    if all(verdict.passed for verdict in verdicts):
        return 1.0
    if not all(verdict.passed or verdict.earns_its_share for verdict in verdicts):
        return 0.0
    statuses = [result.status for verdict in verdicts for result in verdict.fail_to_pass.values()]
    return statuses.count("passed") / len(statuses)
