"""The tests that a submission must pass, worked out from the golden and baseline reports."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from tribranch.base.text import some, tail
from tribranch.errors import TaskError, suggest
from tribranch.task.suite import Names, Suite
from tribranch.verify.report import Report

_MISSING_MODULE = (
    "A module is missing: install it with `setup`, or put it on the path with `python -m pytest`."
)


@dataclass(frozen=True)
class Expectation:
    golden: Report
    baseline: Report
    fail_to_pass: list[str]
    pass_to_pass: list[str]
    if_present: list[str]
    """Cases that golden's own source gives rise to. A submission need not have them, and must not fail them."""

    @cached_property
    def required(self) -> set[str]:
        return {*self.fail_to_pass, *self.pass_to_pass}

    def unmet(self, report: Report) -> list[str]:
        tests = (
            *self.fail_to_pass,
            *self.pass_to_pass,
            *filter(report.results.__contains__, self.if_present),
        )
        return [test for test in tests if report.result(test, self.golden).status != "passed"]


def of_goldens_source(golden: Report, baseline: Report, family: Callable[[str], str]) -> set[str]:
    """Cases such as `test_style[_fold.py]`, of a test that runs over the modules and finds one that golden adds.

    The baseline runs the same test without them. If no other test tells the fix, they are what the task is about.
    """
    sound = {family(test) for test in baseline.results} - {
        test for test in baseline.having("failed") if family(test) == test
    }
    mended = golden.passed - baseline.passed
    found = {test for test in mended if test not in baseline.results and family(test) in sound}
    return found if mended - found and not baseline.broken else set()


def invalid(problem: str, report: Report) -> TaskError:
    output = f"\nThe test output ends:\n{tail(report.log)}" if report.log.strip() else ""
    return TaskError(problem + output)


def counted(suite: Suite, golden: Report) -> list[str]:
    """The tests whose results matter: all but those set aside, or just those listed."""
    names = Names(list(golden.results), golden.aliases)
    aside = {test for name in suite.ignore_tests for test in names.find(name)}
    listed = []
    for name in (*(suite.fail_to_pass or ()), *(suite.pass_to_pass or ())):
        found = names.find(name) or _skipped_container(name, names, golden)
        if not found and name not in suite.ignore_tests:
            raise invalid(
                f"The task lists {name!r}, which golden does not run.{suggest(name, golden.results)}", golden
            )
        skipped = all(golden.results[test].status == "skipped" and test not in aside for test in found)
        if found and skipped and not suite.ignore_skipped and name not in suite.ignore_tests:
            raise invalid(f"The task lists {name!r}, which golden skips.", golden)
        listed += found
    both_given = suite.fail_to_pass is not None and suite.pass_to_pass is not None
    return [test for test in dict.fromkeys(listed if both_given else golden.results) if test not in aside]


def _skipped_container(name: str, names: Names, golden: Report) -> list[str]:
    """A file or class that is skipped whole is reported in place of its tests."""
    container = name.partition("::")[0]
    return [
        test
        for test in names.find(container)
        if test.endswith(container) and golden.results[test].status == "skipped"
    ]


def golden_problem(suite: Suite, golden: Report) -> str | None:
    """Why this is not the report of a healthy golden run."""
    if golden.broken:
        return f"On golden, the test run {golden.broken}."
    if failed := [test for test in counted(suite, golden) if golden.results[test].status == "failed"]:
        lacks_module = any("ModuleNotFoundError" in golden.results[test].detail for test in failed)
        remedy = _MISSING_MODULE if lacks_module else "Mend it, or set them aside with `ignore_tests`."
        return f"Golden fails these tests: {some(failed, 10)}. {remedy}"
    return None


def expect(
    suite: Suite, golden: Report, baseline: Report, unprotected: list[str], incidental: set[str]
) -> Expectation:
    """An unprotected test that only golden has is not required: no agent could know to write it."""
    unknowable = set(unprotected) - baseline.results.keys()
    required = [test for test in counted(suite, golden) if golden.results[test].status == "passed"]
    if_present = [test for test in required if test in incidental]
    required = [test for test in required if test not in unknowable and test not in incidental]
    already = {test for test in required if baseline.result(test, golden).status == "passed"}
    fail_to_pass = [test for test in required if test not in already]
    pass_to_pass = [test for test in required if test in already]
    names = Names(required, golden.aliases)
    if suite.fail_to_pass is not None:
        if idle := [
            name for name in suite.fail_to_pass if names.find(name) and already.issuperset(names.find(name))
        ]:
            raise invalid(
                f"The baseline already passes {some(idle)}, which the task lists as fail-to-pass.", baseline
            )
        listed = {
            test for name in (*suite.fail_to_pass, *(suite.pass_to_pass or ())) for test in names.find(name)
        }
        # One new import keeps a whole file of tests from loading. The older ones among them are still required.
        older = {*baseline.unchanged} - listed
        pass_to_pass += [test for test in fail_to_pass if test in older]
        fail_to_pass = [test for test in fail_to_pass if test in listed]
    if suite.pass_to_pass is not None:
        listed = {
            test for name in (*suite.pass_to_pass, *(suite.fail_to_pass or ())) for test in names.find(name)
        }
        pass_to_pass = [test for test in pass_to_pass if test in listed]
    if unknowable and not fail_to_pass:
        problem = f"Only tests that share a file with the source tell the fix: {some(sorted(unknowable))}."
        raise invalid(f"{problem} Move them to a file of their own, on the test ref.", baseline)
    if not fail_to_pass:
        raise invalid(
            "The baseline already passes: no test fails before the fix and passes after it.", baseline
        )
    return Expectation(golden, baseline, fail_to_pass, pass_to_pass, if_present)
