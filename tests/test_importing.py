"""SWE-bench's rows, with names as its log parsers left them."""

import json

import pytest

from languages import mend
from support import attempt, git, put, repository
from tribranch import TaskError

pytestmark = pytest.mark.anyio

SOURCE = 'def area(w, h):\n    """\n    >>> area(2, 2)\n    4\n    """\n    return w + h\n'
OLD = '''
import unittest
from shapes import area

class Old(unittest.TestCase):
    def test_two(self):
        """A square of two [sic.

        More words.
        """
        self.assertEqual(area(2, 2), 4)

    @unittest.expectedFailure
    def test_undecided(self):
        self.fail()
'''
NEW = """
import unittest
from shapes import area

class New(unittest.TestCase):
    def test_oblong(self):
        self.assertEqual(area(2, 5), 10)

class Elsewhere(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        raise unittest.SkipTest("no database")

    def test_far(self):
        pass
"""
DRIVER = "import sys, unittest\nsys.path[1:1] = ['src', '.']\nunittest.main(module=None)\n"


def imported(project, fail_to_pass, pass_to_pass, *options):
    start = {
        "src/shapes.py": SOURCE,
        "tests/test_old.py": OLD,
        "tests/test_absent.py": "import pytest\npytest.importorskip('absent')\ndef test_it(): pass\n",
        "tests/runtests.py": DRIVER,
    }
    golden = {"src/shapes.py": SOURCE.replace("w + h", "w * h")}
    repo = repository(project.path.parent / "repo", start, test={"tests/test_new.py": NEW}, golden=golden)
    row = {
        "instance_id": "row",
        "base_commit": git(repo, "rev-parse", "main"),
        "patch": git(repo, "diff", "main", "golden"),
        "test_patch": git(repo, "diff", "main", "test"),
        "problem_statement": "Mend it.",
        "FAIL_TO_PASS": json.dumps(fail_to_pass),
        "PASS_TO_PASS": json.dumps(pass_to_pass),
    }
    project.configure(repo=str(repo)).write({"rows.jsonl": json.dumps(row)})
    project.cli("tribranch", "import", "swe-bench", "rows.jsonl", *options)
    return project.load()


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        (),
        ("--test-command", "PYTHONPATH=src python -m unittest {test_files}"),
        ("--test-command", "python tests/runtests.py {test_files}"),
    ],
)
async def test_unittests_names(project, options):
    listed = [
        "A square of two [sic.",
        "test_undecided (test_old.Old)",
        "test_far (test_new.Elsewhere.test_far)",
    ]
    env = imported(
        project, ["test_far (test_new.Elsewhere) ... test_oblong (test_new.New)"], listed, *options
    )
    outcome = await attempt(env, mend("src/shapes.py"), "row")
    required = [*outcome.verdicts[0].fail_to_pass, *outcome.verdicts[0].pass_to_pass]
    assert (outcome.reward, [test.rpartition("::")[2] for test in required]) == (
        1,
        ["test_oblong", "test_two"],
    )


@pytest.mark.slow
async def test_a_listed_doctest_leaves_the_source_to_the_agent(project):
    env = imported(project, ["tests/test_new.py::New::test_oblong"], ["src/shapes.py::shapes.area", "[100%]"])
    work = put("src/times.py", "from operator import mul\n") + (
        "sed -i 's/w + h/times.mul(w, h)/; 1i import times' src/shapes.py"
    )
    outcome = await attempt(env, work, "row")
    assert (outcome.reward, list(outcome.verdicts[0].pass_to_pass)) == (1, ["src/shapes.py::shapes.area"])


@pytest.mark.slow
async def test_only_an_imported_task_may_list_what_golden_skips(project):
    skipped = ["tests/test_old.py::Old::test_undecided", "tests/test_absent.py::test_it"]
    env = imported(project, ["tests/test_new.py::New::test_oblong"], skipped)
    outcome = await attempt(env, mend("src/shapes.py"), "row")
    assert (outcome.reward, outcome.verdicts[0].pass_to_pass) == (1, {})
    task = project.path / "tasks/row.toml"
    task.write_text(task.read_text().replace("ignore_skipped = true", ""))
    with pytest.raises(TaskError, match="which golden skips"):
        await attempt(project.load(), "true", "row")
