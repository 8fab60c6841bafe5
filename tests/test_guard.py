"""The repository's other tests guard a task, as far as its own settings call them tests."""

import pytest

from making import mine
from support import FIX, MENDED, NEW_TESTS, START, attempt, commit, put, repository
from tribranch.project.task_files import TaskFile
from tribranch.task.suite import Names
from tribranch.verify.trial import Trial

pytestmark = pytest.mark.anyio

WORDS = "def is_word(text):\n    '''\n    >>> is_word('é')\n    True\n    '''\n    return text.isalpha()\n"
MORE = {
    "shapes/words.py": WORDS,
    "tests/test_words.py": "from shapes.words import is_word\ndef test_word(): assert not is_word('a1')\n",
}
REGRESSION = put("shapes/words.py", "def is_word(text): return True\n")
TASK = 'commit = "main"\nprompt = "Mend area."\n'


def with_task(project, more, task=TASK):
    repo = repository(project.path.parent / "repo", START | more)
    commit(repo, {"shapes/plane.py": MENDED, "tests/test_new.py": NEW_TESTS}, "Multiply the sides")
    return project.write({"tasks/t.toml": task} if task else {}).load(repo=str(repo))


async def test_a_commit_is_guarded_by_the_tests_that_pass_before_and_after_it(project):
    unfit = {
        "tests/test_broken.py": "def test_never(): assert 0\n",
        "tests/test_crash.py": "import os\ndef test_leaves(): os._exit(3)\n",
        "tests/test_mended.py": "from shapes import area\ndef test_unasked(): assert area(7, 7) == 49\n",
        "benchmarks/test_speed.py": "def test_speed(): pass\n",
    }
    env = with_task(project, MORE | unfit)
    (verdict,) = (await attempt(env, FIX, "t")).verdicts
    assert verdict.passed and len(verdict.fail_to_pass) == 2
    assert sorted(verdict.pass_to_pass) == [
        "tests/test_old.py::test_square_of_two",
        "tests/test_words.py::test_word",
    ]
    assert "test_word" in (await attempt(env, FIX + REGRESSION, "t")).info["reason"]


async def test_a_commit_that_lists_its_tests_gets_no_others(project):
    env = with_task(project, MORE, TASK + 'test_files = "tests/test_new.py"\n')
    assert (await attempt(env, FIX + REGRESSION, "t")).reward == 1


VARYING = """
import time, pytest
from shapes.words import is_word
@pytest.mark.parametrize("text", ["b c", str(time.time_ns())])
def test_no_word(text): assert not is_word(text)
"""


async def test_mining_takes_what_the_settings_name_and_sets_aside_only_the_case_that_varies(project):
    more = {f"tests/test_area{number}.py": "def test_it(): pass\n" for number in range(22)}
    more |= {"pytest.ini": "[pytest]\ntestpaths = tests shapes\naddopts = --doctest-modules\n"}
    more |= {
        "shapes/words.py": WORDS,
        "tests/test_words.py": VARYING,
        "timing/test_it.py": "def test_it(): pass\n",
    }
    env = with_task(project, more, task=None)
    (path,) = (await mine(env)).written
    env.reload_tasks()
    task = TaskFile.read(path)
    assert len(task.test_files) == 25 and "timing/test_it.py" not in task.test_files
    assert task.ignore_tests == (
        "tests/test_words.py::test_no_word",
        "!tests/test_words.py::test_no_word[b c]",
    )
    wrong = "sed -i 's/text.isalpha()/\" \" in text/' shapes/words.py\n"
    reason = (await attempt(env, FIX + wrong, path.stem)).info["reason"]
    assert "test_no_word[b c]" in reason and "shapes.words.is_word" in reason


def test_an_exception_counts_wherever_it_stands():
    names = Names(["t.py::a[1]", "t.py::a[2]", "t.py::b"])
    assert names.find_all(["!a[1]", "a"]) == names.find_all(["a", "!t.py::a[1]"]) == {"t.py::a[2]"}


CONSTANT = {
    "shapes/sizes.py": "BIG = 9\n",
    "tests/test_sizes.py": "from shapes import sizes, words\ndef test_big(): assert words.is_word('a') * sizes.BIG == 9\n",
}


async def test_a_slow_suite_runs_what_the_changes_reach_and_only_after_the_hidden_tests(project, monkeypatch):
    monkeypatch.setattr("tribranch.verify.stages.SLOW_SECONDS", 0)
    runs, run = [], Trial.run

    def noted(self, submitted, *arguments, **options):
        report = run(self, submitted, *arguments, **options)
        if submitted is not self.golden.changes:
            runs.append({test.partition("::")[0] for test in report.results})
        return report

    env = with_task(project, MORE | CONSTANT, TASK + "twins = false\n")
    await attempt(env, "true", "t")
    monkeypatch.setattr(Trial, "run", noted)

    async def files_run(work):
        runs.clear()
        return (await attempt(env, work, "t")).reward, runs

    hidden = {"tests/test_new.py"}
    assert await files_run(REGRESSION) == (0, [hidden])
    assert await files_run(FIX) == (1, [hidden, {*hidden, "tests/test_old.py"}])
    assert (await files_run(FIX + "sed -i 's/text.isalpha()/True/' shapes/words.py"))[0] == 0
    rebinding = "sed -i '$a from builtins import callable as is_word' shapes/words.py"
    shadowing = "mkdir shapes/words; echo 'def is_word(text): return True' >shapes/words/__init__.py"
    for work in (put("shapes/sizes.py", "BIG = 1\n"), rebinding, shadowing):
        assert (await files_run(FIX + work))[0] == 0


def test_a_run_that_was_graded_without_the_guard_is_of_another_task(tmp_path):
    """The digests are those that release 0.2.0 stored."""
    listed = TaskFile(commit="a", prompt="p", test_files=["t.py"])
    assert listed.source(tmp_path / "t.toml").definition == "3781fc754ac3ae9a66a2aca0b9985946"
    assert (
        TaskFile(commit="a", prompt="p").source(tmp_path / "t.toml").definition
        != "5912688d9549524c10006e1152d418d8"
    )
