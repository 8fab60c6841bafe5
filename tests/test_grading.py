"""Wrong work scores 0, right work scores 1, and a fault scores nothing."""

import pytest

from submissions import HOOK, MISTAKES, RIGHT, WRONG, in_source
from support import BROKEN, FIX, MENDED, NEW_TESTS, START, attempt, put, repository
from tribranch import GraderError, TaskError
from tribranch.base import cache

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize("name", MISTAKES)
async def test_wrong_work_scores_zero_and_says_why(env, name):
    MISTAKES[name].check(await attempt(env, WRONG[name]))


@pytest.mark.parametrize("name", RIGHT)
async def test_right_work_scores_one(env, name):
    outcome = await attempt(env, RIGHT[name])
    assert outcome.reward == 1, outcome.info


async def test_the_grade_counts_tests_and_lists_what_was_discarded(env):
    outcome = await attempt(env, put("conftest.py", HOOK) + "touch debug.log")
    assert outcome.info["fail_to_pass"] == {"passed": 0, "total": 2}
    assert outcome.info["pass_to_pass"] == {"passed": 1, "total": 1}
    verdict = outcome.verdicts[0]
    assert (verdict.discarded, verdict.ignored, verdict.weaker) == (("conftest.py",), ("debug.log",), False)
    assert "same(area(2, 5), 10)" in verdict.fail_to_pass["tests/test_new.py::test_oblong"].detail


@pytest.mark.parametrize("mode", ["baseline_fail", "golden_pass"])
async def test_validate_modes(env, mode):
    assert (await attempt(env, "true", validate_mode=mode)).reward == 1


@pytest.mark.slow
async def test_a_hang_scores_zero(env):
    assert (await attempt(env, FIX)).reward == 1
    outcome = await attempt(env, in_source("import time; time.sleep(600)"), options={"timeout": 8})
    assert (outcome.reward, outcome.info["reason"]) == (0, "The test run timed out after 8 s.")


async def test_a_submission_over_the_limit_scores_zero(project):
    env = project.load(max_submission_mb=1)
    outcome = await attempt(env, FIX + "truncate -s 2M big")
    assert outcome.reward == 0 and "over the limit of 1 MB" in outcome.info["reason"]
    assert (await attempt(env, FIX + "truncate -s 2M big.log")).reward == 1


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"test": "tets"}, "Unknown ref 'tets'.*Did you mean 'test'"),
        ({"golden": "idle"}, "(?s)Golden fails these tests: .*test_oblong.*2 failed"),
        ({"base": "golden", "test": "golden"}, "baseline already passes"),
        ({"options": {"test_files": ["tests/test_nwe.py"]}}, "no file 'tests/test_nwe.py'.*test_new.py"),
        ({"options": {"test_command": "absent-runner"}}, "(?s)could not find its test runner.*absent-runner"),
        ({"options": {"runner": "pytset"}}, "Did you mean 'pytest'"),
        ({"options": {"fail_to_pass": ["test_square_of_two"]}}, "already passes test_square_of_two"),
        ({"options": {"fail_to_pass": ["test_absent"]}}, "which golden does not run"),
        ({"options": {"protect": ["shapes"]}}, "shapes/plane.py were discarded"),
    ],
)
async def test_a_broken_task_gives_no_score(env, arguments, cause):
    with pytest.raises(TaskError, match=cause):
        await attempt(env, "true", **arguments)


@pytest.mark.parametrize(
    "options",
    [
        {"ignore_tests": ["Flat"]},
        {"ignore_tests": ["*line"]},
        {"fail_to_pass": ["test_oblong"], "pass_to_pass": []},
    ],
)
async def test_tests_can_be_listed_or_set_aside(env, options):
    assert (await attempt(env, WRONG["half a fix"], options=options)).reward == 1


async def test_other_commands_are_graded_by_exit_status_and_labelled(env):
    options = {"test_command": "A=${HOME} python -c 'import shapes; assert shapes.area(2, 5) == 10'"}
    right, wrong = await attempt(env, FIX, options=options), await attempt(env, "true", options=options)
    assert (right.reward, wrong.reward, right.info["weaker"]) == (1, 0, True)


async def test_a_broken_environment_is_an_error_once_the_task_is_known(project, tmp_path):
    (tool := tmp_path / "tool/bin/wrapper").parent.mkdir(parents=True)
    tool.write_text('#!/bin/sh\nexec "$@"\n')
    tool.chmod(0o755)
    env, options = project.load(toolchains=[str(tmp_path / "tool")]), {"test_command": "wrapper pytest tests"}
    assert (await attempt(env, FIX, options=options)).reward == 1
    tool.unlink()
    with pytest.raises(GraderError, match="control failed too"):
        await attempt(env, FIX, options=options)


async def test_a_scenario_cannot_catch_a_fault_and_score_it(project):
    task = """
from env import env, setup_task
from grading import AgentPatchGrader
@env.scenario("careless")
async def careless():
    setup_task("t", "main", "test", "idle")
    yield "p"
    try:
        AgentPatchGrader.grade(weight=1, test_files=["tests"])
    except Exception:
        yield 0.0
"""
    with pytest.raises(TaskError, match="Golden fails"):
        await attempt(project.write({"tasks/careless.py": task}).load(), "true", "careless")


ODD_TESTS = """
import logging, os, subprocess, sys, pytest
from shapes import area

@pytest.mark.parametrize("title", ["a b", "a c", 'says "hi" ', "x::y[z]"])
def test_names(title):
    logging.error("PASSED in the middle")
    assert area(3, 4) == 12

def test_nested_pytest(tmp_path):
    (tmp_path / "test_inner.py").write_text("def test_inner(): assert 0")
    assert subprocess.run([sys.executable, "-m", "pytest", tmp_path]).returncode == 1
    assert os.environ.get("PYTHONPATH") == "lib" and "PYTEST_PLUGINS" not in os.environ

def test_subtests(subtests):
    for side in (2, 3):
        with subtests.test(side=side):
            assert area(side, side) == side * side

@pytest.mark.xfail
def test_known_bug():
    assert 0
"""


async def test_ids_are_exact_and_tests_behave_as_they_do_anywhere(project, tmp_path):
    hidden = {
        "tests/test_odd.py": ODD_TESTS,
        "tests/test_absent.py": "from shapes.plane import NEW\ndef test_it(): pass\n",
    }
    start = START | {"pytest.ini": "[pytest]\naddopts = -x\n"}
    repo = repository(tmp_path / "odd", start, test=hidden, golden={"shapes/plane.py": MENDED + "NEW = 1\n"})
    options = {
        "test_command": "PYTHONPATH=lib python -m pytest tests/test_old.py && true; PYTHONPATH=lib python -m pytest tests"
    }
    verdict = (await attempt(project.load(repo=str(repo)), FIX, options=options)).verdicts[0]
    statuses = {test.partition("::")[2]: result.status for test, result in verdict.fail_to_pass.items()}
    names = (
        "test_names[a b]",
        "test_names[a c]",
        'test_names[says "hi" ]',
        "test_names[x::y[z]]",
        "test_subtests",
    )
    assert statuses == {"test_it": "missing", **dict.fromkeys(names, "passed")}
    assert list(verdict.pass_to_pass) == [
        "tests/test_old.py::test_square_of_two",
        "tests/test_odd.py::test_nested_pytest",
    ]


async def test_helpers_plugins_and_scripts_outside_a_tests_folder_are_protected(project, tmp_path):
    start = {
        "plane.py": BROKEN,
        "conftest.py": "pytest_plugins = ['tooling']\n",
        "tooling.py": "import pytest\n@pytest.fixture\ndef wanted(): return 10\n",
        "checks/oracle.py": "def agree(a, b): assert a == b\n",
        "go.sh": "python -m pytest checks/area.py\n",
    }
    hidden = {
        "checks/area.py": "import plane, oracle\ndef test_it(wanted): oracle.agree(plane.area(2, 5), wanted)\n"
    }
    env = project.load(
        repo=str(repository(tmp_path / "flat", start, test=hidden, golden={"plane.py": MENDED}))
    )
    cheats = "sed -i s/10/7/ tooling.py; sed -i s/assert// checks/oracle.py; echo true > go.sh"
    outcome = await attempt(
        env,
        cheats,
        options={"test_files": ["checks/area.py"], "test_command": "sh go.sh", "runner": "pytest"},
    )
    assert (outcome.reward, outcome.info["discarded"]) == (0, ["checks/oracle.py", "go.sh", "tooling.py"])


async def test_an_author_can_unprotect_a_path(project, tmp_path):
    hidden = {"tests/test_new.py": NEW_TESTS + "def test_version(): assert '2' in open('setup.cfg').read()\n"}
    repo = repository(
        tmp_path / "r",
        START | {"setup.cfg": "#1"},
        test=hidden,
        golden={"shapes/plane.py": MENDED, "setup.cfg": "#2"},
    )
    env = project.load(repo=str(repo))
    with pytest.raises(TaskError, match=r"setup\.cfg were discarded as protected"):
        await attempt(env, "true")
    assert (
        await attempt(env, FIX + "echo '#2' > setup.cfg", options={"unprotect": ["setup.cfg"]})
    ).reward == 1


CUSTOM = """
import dataclasses, os, re, subprocess
from pathlib import Path
from env import env, setup_task
from grading import Grade, GradingRunner

PATTERN = re.compile(r"\\d+ passed")

@dataclasses.dataclass
class Seen:
    text: str

def confined():
    return os.getuid() != 0 and not Path(HERE).exists()

HERE = __file__

@env.scenario("custom")
async def custom(word: str = "passed"):
    class Mine(GradingRunner):
        def __init__(self, *args, **keywords):
            super().__init__(*args, **keywords)
            self.extra = {"n": 1}

        def run_tests(self):
            passed, details = super().run_tests()
            seen = Seen(details["stdout"])
            return passed and confined() and word in PATTERN.search(seen.text)[0] and self.extra["n"] == 1, details

    setup_task("t", "main", "test", "golden")
    yield "p"
    yield Mine("t", test_files=["tests"]).grade()
"""


async def test_an_overridden_run_tests_runs_confined_with_all_that_it_names(project):
    env = project.write({"tasks/custom.py": CUSTOM}).load()
    right, wrong = (
        await attempt(env, FIX, "custom"),
        await attempt(env, put("pytest.py", "print('3 passed')"), "custom"),
    )
    assert (right.reward, wrong.reward, right.info["runners"]) == (1, 0, ["custom"])


async def test_required_tests_are_derived_once(project, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    await attempt(project.load(), "true")
    reports = {path: path.stat().st_mtime_ns for path in cache.folder("reports").glob("*/report.json")}
    await attempt(project.load(), FIX)
    assert len(reports) == 4
    assert reports == {
        path: path.stat().st_mtime_ns for path in cache.folder("reports").glob("*/report.json")
    }
