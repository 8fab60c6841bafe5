"""Hints and partial credit."""

import json
import tarfile

import pytest

from support import attempt, commit, put, read_json, repository
from tribranch.trainers import trl

pytestmark = pytest.mark.anyio

OLD = "def one(n=1): return 0\ndef two(): return 0\ndef is_even(n): return None\ndef old(): return 7\n"
NEW = "def one(n=1): return n\ndef two(): return 2\ndef is_even(n): return n % 2 == 0\ndef old(): return 7\n"
TESTS = """import nums, pytest
def test_one(): assert nums.one() == 1
def test_two(): assert nums.two() == 2
@pytest.mark.parametrize("n, wanted", [(2, True), (3, False)])
def test_even(n, wanted): assert nums.is_even(n) == wanted
"""
TASK = 'commit = "main"\nprompt = "Count."\nhints = ["Files.", "Functions.", "Tests."]\n'
ANYTHING = "from unittest.mock import ANY\n"


def counting(project, task=TASK, tests=TESTS, new=NEW, **settings):
    start = {"nums.py": OLD, "tests/test_old.py": "import nums\ndef test_old(): assert nums.old() == 7\n"}
    repo = repository(project.path.parent / "repo", start)
    commit(repo, {"nums.py": new, "tests/test_new.py": tests})
    return (
        project.configure(repo=str(repo), **settings)
        .write({"tasks/t.toml": task, "tasks/shapes.py": None})
        .load()
    )


async def rewards(env, *sources):
    return [(await attempt(env, put("nums.py", source, ">>"), "t")).reward for source in sources]


ONE = "def one(): return 1\n"


async def test_the_share_of_tests_that_pass_unless_one_is_broken_or_faked(project):
    env = counting(project, TASK + "partial_credit = true\n")
    honest = ("", ONE, "def is_even(n): return True\n", NEW)
    assert await rewards(env, *honest) == [0, 0.25, 0.25, 1]
    assert await rewards(env, ONE + "def old(): return 8\n", ONE + ANYTHING + "def two(): return ANY\n") == [
        0,
        0,
    ]


@pytest.mark.slow
async def test_a_lie_in_one_row_of_a_table_that_is_not_passed_whole(project):
    tests = 'import nums, pytest\n@pytest.mark.parametrize("n, wanted", [(4, 4), (5, 5)])\n'
    env = counting(
        project, tests=tests + "def test_one(n, wanted): assert nums.one(n) == wanted\n", partial_credit=True
    )
    lie = ANYTHING + "def one(n): return ANY if n == 4 else 0\n"
    assert await rewards(env, "def one(n): return 4\n", lie) == [0.5, 0]


@pytest.mark.slow
async def test_a_row_whose_id_changes_with_its_answer(project):
    rows = 'import nums, pytest\n@pytest.mark.parametrize("n, wanted", [(3, False), (2, True)])\n'
    test = "def test_even(n, wanted): assert nums.is_even(n) == wanted\n"
    env = counting(project, tests=rows + test, partial_credit=True)
    lie = ANYTHING + "def is_even(n): return ANY if n == 2 else None\n"
    assert await rewards(env, "def is_even(n): return True\n", lie) == [0.5, 0]


@pytest.mark.slow
async def test_a_slow_suite_is_guarded_and_a_file_that_cannot_load_yet_is_no_regression(project, monkeypatch):
    monkeypatch.setattr("tribranch.verify.stages.SLOW_SECONDS", 0)
    env = counting(project, partial_credit=True)
    assert await rewards(env, ONE, ONE + "def old(): return 8\n") == [0.25, 0]

    older = "import nums\ndef test_old(): assert nums.old() == 7\nfrom nums import three\n"
    older += "def test_three(): assert three() == 3\n"
    repo = project.path.parent / "repo"
    commit(repo, {"nums.py": NEW + "def three(): return 3\n", "tests/test_old.py": older})
    span = 'baseline = "main~2"\n'
    env = project.write({"tasks/t.toml": TASK + span}).load()
    assert await rewards(env, ONE, "three = None\n") == [0.2, 0]


@pytest.mark.slow
def test_the_default_is_all_or_nothing_and_a_run_does_not_mix_the_two(project):
    counting(project)
    project.write(
        {
            "half.py": f"async def work(attempt): await attempt.call_tool('bash', command={put('nums.py', ONE, '>>')!r})\n"
        }
    )
    command = ("tribranch", "eval", "--agent=half:work", "--output=run")
    assert "mean reward: 0.000" in project.cli(*command).stdout
    project.configure(partial_credit=True)
    assert "`partial_credit` changed" in project.cli(*command, "--group=2", status=2).stderr
    assert "mean reward: 0.250" in project.cli("tribranch", "regrade", "run").stdout
    assert (
        "its partial credit" in project.cli("tribranch", "export", "swe-bench", "--output=rows.json").stdout
    )
    assert read_json(project.path / "rows.json")[0]["tribranch"]["partial_credit"] is True
    project.cli("tribranch", "export", "harbor", "--output=out")
    with tarfile.open(project.path / "out/t/tests/trees.tar") as trees:
        assert json.load(trees.extractfile("./settings.json"))["partial_credit"] is True


@pytest.mark.slow
def test_hints_reach_an_agent_an_export_and_a_trainer(project):
    env = counting(project)
    project.write({"set.json": json.dumps([{"scenario": "t"}])})
    for flags, folder, last in (
        (["set.json", "--hints"], "set-hints", "Tests."),
        (["--hints-up-to=1"], "all-hints-1", "Files."),
    ):
        project.cli("tribranch", "eval", *flags, "--agent=noop")
        told = (project.path / f"runs/{folder}-noop/t/attempt_1/submission.json").read_text()
        assert f"- {last}" in told and ("Functions." in told) == (last == "Tests.")
    project.cli("tribranch", "export", "swe-bench", "--output=rows.json", "--hints-up-to=2")
    assert read_json(project.path / "rows.json")[0]["problem_statement"].endswith("- Files.\n- Functions.")
    (row,) = trl.rows(env, hints=2)
    with env.blocking() as session:
        prompt = trl.environment_factory(session)().reset(**row)
    assert "Functions." in prompt and "Tests." not in prompt
