"""SWE-bench's rows, with names as its log parsers left them."""

import json

import pytest

from making import import_rows
from support import FIX, MENDED, NEW_TESTS, START, attempt, commit, git, put, repository
from toy_languages import mend
from tribranch import TaskError
from tribranch.errors import UsageError
from tribranch.formats.swebench_tests import Base, RowTests
from tribranch.project.task_files import TaskFile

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


FILES = {
    "tests/test_a.py": "def test_a(): pass\n",
    "tests/test_b.py": 'class B:\n    def test_b(self):\n        """\n        It is "b".\n        """\n',
    "old/old_test.go": "func TestOld(t *testing.T) {}\n",
    "far/far_test.go": "func TestFar(t *testing.T) {}\n",
    "one/one_test.go": "",
    "test/old.test.js": "it('is old', () => {});\n",
}
A = "tests/test_a.py::test_a"


def row_tests(fail_to_pass, pass_to_pass, hidden="tests/test_new.py", added="def test_new():"):
    row = {"patch": "", "test_patch": f"+++ b/{hidden}\n+{added}\n"}
    row |= {"fail_to_pass": fail_to_pass, "pass_to_pass": pass_to_pass}
    language = {path: text for path, text in FILES.items() if path[-3:] == hidden[-3:]}
    return RowTests(row, "row", Base(language, lambda paths: {path: FILES[path] for path in paths}))


@pytest.mark.parametrize(
    ("entry", "name", "file"),
    [
        (f"{A}[one", f"{A}[one*", "tests/test_a.py"),
        (f"/testbed/{A}", A, "tests/test_a.py"),
        (f"\x1b[1m./{A}\x1b[0m", A, "tests/test_a.py"),
        (f"{A}[/testbed/x/y]", f"{A}[*/x/y]", "tests/test_a.py"),
        ("test_a.py::test_a", "test_a.py::test_a", "tests/test_a.py"),
        ("test_a", "test_a", "tests/test_a.py"),
        ("test_b (test_b.B)", "B::test_b", "tests/test_b.py"),
        ('It is "b".', 'It is "b".', "tests/test_b.py"),
    ],
)
def test_an_entry_gives_a_name_and_a_file(entry, name, file):
    suite = row_tests(["tests/test_new.py::test_new"], [entry]).suite(None)
    assert (suite["pass_to_pass"], suite["test_files"]) == ([name], [file, "tests/test_new.py"])


@pytest.mark.parametrize("header", ["rename to tests/test_é.py", '+++ "b/tests/test_\\303\\251.py"'])
def test_a_file_that_the_test_patch_renames_or_quotes_is_found(header):
    row = {"patch": "", "test_patch": f"{header}\n", "fail_to_pass": ["tests/test_é.py::test_it"]}
    assert RowTests(row, "row", Base({}, dict)).suite(None)["test_files"] == ["tests/test_é.py"]


def test_debris_is_left_out():
    marks = ["[", "[100%]", "[ 50%]-----", "..F [2/4]", "[2]", "====", ""]
    printed = ["to", "tests/test_a.py:12:", "Applying sites.0001_initial"]
    tests = row_tests([A, "[100%]"], [*marks, *printed, "test_made_as_it_runs"])
    suite = tests.suite(None)
    assert (suite["fail_to_pass"], suite["pass_to_pass"]) == ([A], ["test_made_as_it_runs"])
    assert tests.debris == printed


@pytest.mark.parametrize("empty", ["[]", "", None, []])
def test_empty_lists_are_left_to_be_found_by_running(empty):
    suite = row_tests(empty, empty).suite(None)
    assert (suite["fail_to_pass"], suite["pass_to_pass"]) == (None, None)
    assert suite["test_files"] == ["tests/test_new.py"]


@pytest.mark.parametrize(
    ("new", "old", "hidden", "added", "other"),
    [
        ("TestNew", "TestOld/a_case", "one/one_test.go", "func TestNew(", "old/old_test.go"),
        ("is new", "is old", "test/new.test.js", "it('is new', f)", "test/old.test.js"),
    ],
)
def test_a_test_that_is_listed_with_no_file_is_looked_for(new, old, hidden, added, other):
    assert set(row_tests([new], [old], hidden, added).suite(None)["test_files"]) == {hidden, other}


def test_a_repeated_row_counts_once_unless_it_differs(project, shapes):
    row = {"instance_id": "row", "base_commit": "main", "patch": "", "problem_statement": "Mend it."}
    silent = row | {"instance_id": "silent", "problem_statement": ""}
    project.write({"bad.json": json.dumps([row, row | {"patch": "x"}])})
    project.write({"good.json": json.dumps([row, silent, row])})
    with pytest.raises(UsageError, match="repeated, in rows that differ"):
        import_rows(project.load(), project.path / "bad.json")
    done = import_rows(project.load(), project.path / "good.json")
    reasons = {name: drop.reason for name, drop in done.dropped.items()}
    assert (len(done.written), reasons) == (1, {"silent": "the problem statement is empty"})


def from_swesmith(project, later=None):
    """Imports a row as SWE-smith publishes it: with no base commit, and a patch that makes the bug."""
    start = START | {"shapes/plane.py": MENDED, "tests/test_new.py": NEW_TESTS}
    repo = repository(project.path.parent / "repo", start, bug={"shapes/plane.py": START["shapes/plane.py"]})
    sound = git(repo, "rev-parse", "main")
    name = f"a__shapes.{sound[:8] if later else '0123abcd'}"
    row = {
        "instance_id": f"{name}.func_pm_op_change__x1",
        "repo": f"swesmith/{name}",
        "patch": git(repo, "diff", "main", "bug"),
        "problem_statement": "Areas are wrong.",
        "FAIL_TO_PASS": ["tests/test_new.py::test_oblong", "tests/test_new.py::Flat::test_line"],
        "PASS_TO_PASS": ["tests/test_old.py::test_square_of_two"],
    }
    if later:
        commit(repo, later)
    project.configure(repo=str(repo)).write({"rows.json": json.dumps(row)})
    import_rows(project.load(), project.path / "rows.json")
    assert TaskFile.read(project.path / f"tasks/{row['instance_id']}.toml").golden == sound
    return row["instance_id"]


def test_a_swesmith_row_finds_its_commit_in_the_upstream_repository(project):
    from_swesmith(project, later={"NEWS": "-"})


async def test_a_swesmith_row_asks_for_its_bug_to_be_taken_out(project):
    name = from_swesmith(project)
    env = project.load()
    half = "test ! -e tests/test_new.py\nsed -i 's/width + height/width * height or 1/' shapes/plane.py"
    assert [(await attempt(env, work, name)).reward for work in (FIX, half)] == [1, 0]
