"""pytest and unittest, beside popular plugins and on the oldest and newest Python."""

import pytest

from support import FIX, SHAPES_TASK, attempt, put
from toy_languages import graded, mend, mendable, tool
from tribranch.languages import symptom
from tribranch.languages.runner import RunOptions
from tribranch.task.suite import Suite
from tribranch.verify.trial import Trial

pytestmark = pytest.mark.anyio

SOURCE = {"shapes.py": "def area(w, h):\n    return w + h\n"}
CASES = """
import unittest
from shapes import area

class Case(unittest.TestCase):
    def test_new(self):
        self.assertEqual(area(2, 5), 10)

    def test_old(self):
        self.assertEqual(area(2, 2), 4)
"""
FUNCTIONS = """
import pytest
from shapes import area

@pytest.fixture(autouse=True, params=[3])
def side(request):
    return request.param

def test_square(side):
    assert area(side, side) == 9

@pytest.mark.xfail
def test_undecided():
    assert 0
"""
WITH_PLUGINS = """
import coverage, pytest
from hypothesis import given, strategies
from shapes import area

pytestmark = pytest.mark.timeout(60)
tries = []

@pytest.mark.asyncio
async def test_asyncio(): assert area(1, 1) == 1
@pytest.mark.anyio
async def test_anyio(): assert area(1, 1) == 1
def test_mock(mocker): assert area(1, 1) == 1
@pytest.mark.no_cover
def test_no_cover(): assert area(1, 1) == 1
def test_unmeasured(): assert coverage.Coverage.current() is None and area(1, 1) == 1
def test_benchmark(benchmark): assert benchmark(area, 1, 1) == 1
@pytest.mark.django_db
def test_django(): assert area(1, 1) == 1
@given(strategies.just(1))
def test_hypothesis(side): assert area(side, side) == 1
@pytest.mark.flaky(reruns=1)
def test_rerun():
    tries.append(1)
    assert area(2, len(tries) + 3) == 10
def test_subtests(subtests):
    with subtests.test(): assert area(1, 1) == 1
    with subtests.test(): pytest.skip()
"""
SETTINGS = "SECRET_KEY = 'x'\nDATABASES = {'default': {'ENGINE': 'django.db.backends.sqlite3', 'NAME': ':memory:'}}\n"
STRICT = "[pytest]\nfilterwarnings = error\nasyncio_default_fixture_loop_scope = function\nDJANGO_SETTINGS_MODULE = settings\naddopts = --strict-markers -x\n"
NEVER_CALLED = put("shapes.py", "import pytest\npytest.Function.runtest = lambda self: None\n", ">>")
DISARMED = put("shapes.py", "import unittest\nunittest.TestCase.assertEqual = lambda *a: None\n", ">>")


@pytest.mark.slow
async def test_pytest_beside_popular_plugins(project):
    options = "-n 1 --cov=shapes --import-mode=importlib -p no:cacheprovider --benchmark-disable"
    start = SOURCE | {"pytest.ini": STRICT, "settings.py": SETTINGS}
    tests = {"test_cases.py": CASES, "test_functions.py": FUNCTIONS, "test_plugins.py": WITH_PLUGINS}
    env = mendable(project, start, tests, toolchains=[tool("newest")])
    verdict = await graded(env, f"python -m pytest {options}", mend())
    assert (verdict.passed, len(verdict.fail_to_pass), len(verdict.pass_to_pass)) == (True, 12, 1)


PROPERTY = """from hypothesis import given, settings, strategies
from shapes import area

@settings(derandomize=True)
@given(strategies.lists(strategies.integers(3, 10**9), min_size=5))
def test_squares(sides):
    assert min(sides) <= 1000 or area(sides[0], sides[0]) == sides[0] ** 2
"""


@pytest.mark.parametrize("command", ["python -m pytest", "python -m unittest"])
def test_a_spared_test_is_not_run(project, command):
    env = mendable(project, SOURCE, {"test_it.py": CASES})
    trial = Trial(env.workspaces, env.workspaces.trees("main", "test", "golden"), Suite(test_command=command))
    new, old = trial.run({}).results
    assert list(trial.run({}, options=RunOptions(spared=(new,))).results) == [old]


@pytest.mark.parametrize("options", [RunOptions(terse=True), RunOptions(observe=True)])
async def test_a_run_whose_failures_go_in_no_prompt_does_not_shrink_what_hypothesis_finds(project, options):
    env = mendable(project, SOURCE, {"test_it.py": PROPERTY}, toolchains=[tool("newest")])
    trial = Trial(env.workspaces, env.workspaces.trees("main", "test", "golden"), Suite())
    detail = trial.run({}, options=options).results["test_it.py::test_squares"].detail
    assert "sides=[" in detail and f"sides={[1001] * 5}" not in detail


@pytest.mark.slow
@pytest.mark.parametrize("python", ["python -I -m ", "python -W ignore -Em"])
async def test_the_oldest_pytest_under_a_python_that_ignores_its_variables(project, python):
    tests = {"test_cases.py": CASES, "test_functions.py": FUNCTIONS}
    env, command = mendable(project, SOURCE, tests, toolchains=[tool("oldest")]), f"{python}pytest"
    assert (await graded(env, command, mend())).passed
    assert "not earned" in (await graded(env, command, NEVER_CALLED + DISARMED)).reason


async def test_a_wide_fixture_that_fails_at_its_end_fails_the_last_test(project):
    test = "import pytest, shapes\n@pytest.fixture(scope='module')\ndef check():\n    yield\n    assert shapes.area(2, 5) == 10\ndef test_it(check): pass\n"
    verdict = await graded(mendable(project, SOURCE, {"test_it.py": test}), "python -m pytest", mend())
    assert (verdict.passed, list(verdict.fail_to_pass)) == (True, ["test_it.py::test_it"])


@pytest.mark.slow
async def test_a_session_of_doctests_alone(project):
    env = mendable(project, SOURCE, {"test_area.txt": ">>> from shapes import area\n>>> area(2, 5)\n10\n"})
    cheat = put("shapes.py", "import doctest\ndoctest.OutputChecker.check_output = lambda *a: True\n", ">>")
    assert (await graded(env, "python -m pytest test_area.txt", mend())).passed
    assert "not earned" in (await graded(env, "python -m pytest test_area.txt", cheat)).reason


SUBTESTS = """
    def test_some(self):
        with self.subTest("never"):
            self.skipTest("not here")
        with self.subTest("always"):
            self.assertEqual(area(3, 3), 9)

    def test_own_suite(self):
        inner = unittest.TestSuite([unittest.FunctionTestCase(self.fail)])
        self.assertFalse(inner.run(unittest.TestResult()).wasSuccessful())
"""
DRIVER = """#!/usr/bin/env python
import os, sys, unittest
sys.path.append(os.getcwd())
suite = unittest.TestLoader().loadTestsFromNames(sys.argv[1:])
sys.exit(not suite.run(unittest.TestResult()).wasSuccessful())
"""


@pytest.mark.parametrize(
    ("python", "command"),
    [
        ("oldest", "cd tests && PYTHONPATH=.. python -um unittest -f cases"),
        ("oldest", "chmod +x tests/runtests.py; LANG=C.UTF-8 ./tests/runtests.py cases"),
        ("newest", "python -W error tests/runtests.py cases"),
    ],
)
async def test_unittest_is_read_test_by_test_whatever_drives_it(project, python, command):
    start, tests = SOURCE | {"tests/runtests.py": DRIVER}, {"tests/cases.py": CASES + SUBTESTS}
    env = mendable(project, start, tests, toolchains=[tool(python)])
    verdict = await graded(env, command, mend())
    assert (verdict.passed, verdict.runner, verdict.weaker) == (True, "unittest", False)
    assert list(verdict.fail_to_pass) == ["cases::Case::test_new", "cases::Case::test_some"]
    skips = (
        "import unittest\ndef area(w, h):\n    if w == 3: raise unittest.SkipTest('no')\n    return w * h\n"
    )
    verdict = await graded(env, command, put("shapes.py", skips))
    assert verdict.fail_to_pass["cases::Case::test_some"].status == "skipped"
    assert "not earned" in (await graded(env, command, DISARMED)).reason


@pytest.mark.slow
async def test_djangos_test_command(project):
    manage = (
        "import django.core.management as m\nif __name__ == '__main__':\n    m.execute_from_command_line()\n"
    )
    cases = CASES.replace("import unittest", "import django.test as unittest")
    start = SOURCE | {"manage.py": manage, "settings.py": SETTINGS}
    env = mendable(project, start, {"test_it.py": cases}, toolchains=[tool("newest")])
    verdict = await graded(env, "python manage.py test --settings=settings", mend())
    assert (verdict.passed, list(verdict.fail_to_pass)) == (True, ["test_it::Case::test_new"])


async def test_a_script_that_only_looks_like_a_driver_is_graded_by_its_exit_status(project):
    env = mendable(project, SOURCE, {"run_tests.py": "import shapes\nassert shapes.area(2, 5) == 10\n"})
    verdicts = [await graded(env, "python run_tests.py", work) for work in (mend(), "true")]
    assert [(verdict.passed, verdict.weaker) for verdict in verdicts] == [(True, True), (False, True)]


OWN_RUNNER = """
import sys
from grading import GradingRunner

class Own(GradingRunner):
    def run_tests(self) -> tuple[bool, dict]:
        return "*" in open("shapes.py").read() and sys.version_info < (3, 7), {}
"""


async def test_an_overridden_run_tests_on_the_oldest_python(project):
    project.write({"tasks/shapes.py": SHAPES_TASK.replace("weight=1,", "weight=1, runner=Own,") + OWN_RUNNER})
    env = mendable(project, SOURCE, {"tests/x": ""}, toolchains=[tool("oldest")])
    assert (await attempt(env, mend())).reward == 1


MANY_FAILURES = """import gc, pytest
from shapes import area

def test_garbage_is_collected_as_usual():
    assert gc.get_threshold()[0] < 10_000

@pytest.mark.parametrize("side", range(3, 12))
def test_square(side):
    assert area(side, side) == side**2
"""


async def test_late_failures_give_their_error_and_their_place_but_no_source(project):
    env = mendable(project, SOURCE, {"test_it.py": MANY_FAILURES})
    verdict = await graded(env, "python -m pytest", "true")
    first, *_, last = (result.detail for result in verdict.fail_to_pass.values())
    assert "def test_square" in first and "def test_square" in verdict.log
    assert "def test_square" not in last and last.endswith('/test_it.py", line 9')
    assert symptom(last).text == "assert 22 == (11 ** 2)" and len(verdict.pass_to_pass) == 1


async def test_pytest_with_no_terminal(env):
    options = {"test_command": "python -m pytest -p no:terminal {test_files}"}
    assert (await attempt(env, FIX, options=options)).reward == 1
