"""The parts of a test's id, and the names that find it."""

import pytest

from tribranch.task.report import Report, Results
from tribranch.task.suite import Names
from tribranch.task.test_id import TestId


@pytest.mark.parametrize(
    ("text", "container", "qualified", "parent", "name"),
    [
        ("a/t.py::Cart::test_sum[1]", "a/t.py", "Cart::test_sum[1]", "a/t.py::Cart", "test_sum[1]"),
        ("example.org/p::TestSum/empty", "example.org/p", "TestSum/empty", "example.org/p", "TestSum/empty"),
        ("a/t.py", "a/t.py", "", "", "a/t.py"),
    ],
)
def test_parts(text, container, qualified, parent, name):
    test = TestId(text)
    assert (test.container, test.qualified_name, test.parent, test.name) == (
        container,
        qualified,
        parent,
        name,
    )
    assert test.is_container == (text == container)
    assert TestId.of(*test.parts) == text


def test_a_report_keeps_plain_strings():
    results = Results()
    results.add(TestId.of("t.py", "test_a"), "passed")
    report = Report(results=results)
    assert [type(test) for test in report.results] == [str]
    assert report.results[TestId("t.py::test_a")].status == "passed"


@pytest.mark.parametrize("name", ["t.py", "t.py::Cart", "Cart", "Cart::test_a", "test_a", "test_a[x::y]"])
def test_a_test_is_found_by_any_part_of_its_id(name):
    assert Names(["t.py::Cart::test_a[x::y]", "u.py::test_b"]).find(name) == ["t.py::Cart::test_a[x::y]"]
