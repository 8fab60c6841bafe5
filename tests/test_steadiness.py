"""The one rule for what is flaky."""

import pytest

from tribranch.languages.runner import Runner
from tribranch.task.report import Report, Result
from tribranch.verify.steadiness import flaky


def report(**statuses):
    return Report(results={f"t.py::{test}": Result(status=status) for test, status in statuses.items()})


@pytest.mark.parametrize("second", [{"a": "failed"}, {"a": "skipped"}, {}])
def test_a_pass_that_another_whole_run_does_not_repeat(second):
    runs = [report(a="passed", b="passed", c="failed"), report(b="passed", c="failed", **second)]
    assert flaky(Runner.family, runs) == flaky(Runner.family, runs[::-1])
    assert list(flaky(Runner.family, runs)) == ["t.py::a"]


def test_only_a_failure_counts_in_a_run_of_some_tests():
    whole = report(a="passed", b="passed", c="passed")
    assert flaky(Runner.family, [whole], [report(a="failed", b="passed")]) == {"t.py::a": "t.py::a"}


def test_an_id_that_varies_is_named_by_its_family():
    runs = [report(**{"a[9f]": "passed"}), report(**{"a[77]": "passed"})]
    assert flaky(Runner.family, runs) == {"t.py::a[9f]": "t.py::a", "t.py::a[77]": "t.py::a"}
