"""The one rule for what is flaky. Calibration, mining, mutation and the audit differ only in the runs that they make.

A test is flaky if it passes in one run of a tree and not in another, or if its id is made from the clock or by
chance. A run of only some tests leaves the others out, so there only a failure counts against a test.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain

from tribranch.task.report import Report
from tribranch.task.suite import EXCEPT, Names
from tribranch.verify.trial import Trial
from tribranch.verify.varying import lasting_name, varying


@dataclass(frozen=True)
class SetAside:
    names: tuple[str, ...]
    """For `ignore_tests`. A case whose id varies has no name but its family's, so its steady siblings are excepted."""
    tests: frozenset[str]
    """The ids that those names stand for, in the runs that were made."""


def flaky(
    family: Callable[[str], str], whole: Sequence[Report], partial: Sequence[Report] = ()
) -> dict[str, str]:
    """The tests on which these runs of one tree disagree, each with the name to set it aside by.

    That is its id, unless the id varies: `test_token[9f3a]` is set aside as `test_token`.
    """
    passed = [report.passed for report in whole]
    steady = set.intersection(*passed)
    for report in partial:
        steady.difference_update(report.having("failed"))
    ids = [set(report.results) for report in whole]
    lasting = set.intersection(*ids)
    renamed = [known - lasting for known in ids]
    found = {}
    for test in set.union(*passed) - steady:
        in_its_place = chain.from_iterable(others for others in renamed if test not in others)
        found[test] = test if test in lasting else lasting_name(test, family, in_its_place)
    return found


def flaky_on_golden(trial: Trial, whole: Sequence[Report], partial: Sequence[Report] = ()) -> dict[str, str]:
    """The same, and the ids of the first run that will vary, though these runs may agree on them."""
    return flaky(trial.runner.family, whole, partial) | varying(trial, whole[0])


def set_aside(trial: Trial, whole: Sequence[Report], partial: Sequence[Report] = ()) -> SetAside:
    """What a new task must not count: the tests that golden fails, and the flaky ones."""
    name_of: dict[str, str] = {}
    ids: set[str] = set()
    for report in whole:
        ids.update(report.results)
        name_of |= {test: test for test in report.having("failed")}
    name_of |= flaky_on_golden(trial, whole, partial)
    # A failing test whose id varies is among these once for each run. Its lasting name covers them all.
    names = set(name_of.values())
    index = Names(list(ids))
    covered: set[str] = set()
    for name in names:
        covered.update(test for test in index.find(name) if test != name)
    steady = (covered & whole[0].passed).difference(name_of)
    exceptions = [EXCEPT + test for test in sorted(steady)]
    return SetAside((*sorted(names - covered), *exceptions), frozenset((covered - steady).union(name_of)))
