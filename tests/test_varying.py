"""An id that is made from the clock or by chance is noticed, however close together the runs are."""

from datetime import UTC, datetime

import pytest

from making import mine
from support import MENDED, NEW_TESTS, START, attempt, commit, repository
from tribranch import TaskError
from tribranch.authoring.job import Job
from tribranch.authoring.sources.survey import Survey
from tribranch.languages.python.runners.pytest import Pytest
from tribranch.project.task_files import TaskFile
from tribranch.task.suite import Suite
from tribranch.verify.trial import Trial
from tribranch.verify.varying import lasting_name, varying

pytestmark = pytest.mark.anyio

MADE = {
    "second": "time.strftime('%X')",
    "minute": "int(time.time() // 60)",
    "day": "str(date.today())",
    "weekday": "datetime.now().strftime('%A')",
    "utc": "str(datetime.now(timezone.utc).date())",
    "old_utc": "datetime.utcnow().day",
    "struct": "time.gmtime().tm_yday",
}
STEADY = {"literal": "'2020-01-01'", "repr": "repr(datetime(2020, 1, 2))", "epoch": "time.ctime(0)"}
HEAD = "import pytest, random, time\nfrom datetime import date, datetime, timezone\nfrom shapes import area\n"


def table(rows):
    test = "@pytest.mark.parametrize('x', [{}])\ndef test_{}(x): assert area(2, 2) == 4\n"
    return HEAD + "".join(test.format(value, name) for name, value in rows.items())


def varying_in(project, tmp_path, source, command="python -m pytest tests/test_it.py"):
    repo = repository(tmp_path / "repo", START | {"tests/test_it.py": source})
    workspaces = project.load(repo=str(repo)).workspaces
    trial = Trial(workspaces, workspaces.trees("main", "main", "main"), Suite(test_command=command))
    return set(varying(trial, trial.run(trial.golden.changes)).values())


def test_each_way_to_read_the_clock(project, tmp_path):
    assert varying_in(project, tmp_path, table(MADE | STEADY)) == {
        f"tests/test_it.py::test_{n}" for n in MADE
    }


def test_a_lot_that_two_runs_draw_alike(project, tmp_path, monkeypatch):
    """Each run is told which lot to draw, and the first three draw the same."""
    launch, lots = Pytest.launch, iter("aaab")

    def with_lot(runner):
        runner.command = f"LOT={next(lots, 'a')} {runner.command}"
        return launch(runner)

    monkeypatch.setattr(Pytest, "launch", with_lot)
    monkeypatch.setattr("tribranch.verify.varying._MOST_DRAWS", 3)
    source = "import os\n" + table({"lot": "random.choice(os.environ['LOT'] * 2)"})
    assert varying_in(project, tmp_path, source) == {"tests/test_it.py::test_lot"}


def test_a_method_of_unittest_that_is_named_after_the_day(project, tmp_path):
    source = (
        "import time, unittest\nclass Days(unittest.TestCase):\n    def test_other(self): pass\n"
        "setattr(Days, time.strftime('test_on_%Y_%m_%d'), lambda self: None)\n"
    )
    found = varying_in(project, tmp_path, source, "python -m unittest tests.test_it")
    assert found == {"tests.test_it::Days::test_on_*"}


def test_todays_date_under_a_runner_whose_clock_cannot_be_moved(project, tmp_path):
    written = f"{datetime.now(UTC):%Y/%m/%d}"
    cases = f'<testcase classname="a" name="on $(date +%F)"/><testcase classname="a" name="at {written}"/>'
    command = f'echo "<testsuite>{cases.replace(chr(34), chr(39))}</testsuite>" >{{junit_path}}'
    assert varying_in(project, tmp_path, f"# {written}\n", command) == {"a::on *"}


@pytest.mark.parametrize(
    ("test", "other", "name"),
    [
        ("a.py::test_token[9f3a]", "a.py::test_token[77b0]", "a.py::test_token"),
        ("a.js::is due 2031-05-06", "a.js::is due 2031-05-07", "a.js::is due *"),
        ("a.js::takes ab12", "a.js::takes ab93", "a.js::takes *"),
        ("a.py::test_9f3a", "a.py::test_77b0", "a.py::test_9f3a"),
    ],
)
def test_the_name_to_set_a_test_aside_by(test, other, name):
    assert lasting_name(test, Pytest.family, ["b.py::test_else", other]) == name


@pytest.fixture
def repo(tmp_path):
    older = (
        table({"day": MADE["day"]})
        + "@pytest.mark.parametrize('x', [str(date.today())])\ndef test_no(x): 1 / 0\n"
    )
    path = repository(tmp_path / "repo", START | {"tests/test_day.py": older})
    commit(path, {"shapes/plane.py": MENDED, "tests/test_new.py": NEW_TESTS}, "Multiply")
    return path


ASIDE = ("tests/test_day.py::test_day", "tests/test_day.py::test_no")


async def test_mining_sets_it_aside(project, repo):
    tally = await mine(project.load(repo=str(repo)))
    assert TaskFile.read(tally.written[0]).ignore_tests == ASIDE


def test_mutation_sets_it_aside(project, repo):
    survey = Survey(Job(project.load(repo=str(repo))), "main", "lines")
    assert survey.aside == ASIDE and not [test for test in survey.sound if "test_day" in test]


async def test_calibration_names_it(project, repo):
    task = 'commit = "main"\nprompt = "Mend it."\ntest_files = "tests"\nignore_tests = "test_no"'
    env = project.write({"tasks/area.toml": task}).load(repo=str(repo))
    with pytest.raises(TaskError, match=r"test_day\[.*the id varies"):
        await attempt(env, "true", "area")
