"""Which tests a submission must pass: none that may fail, and none that only golden's own source gives rise to."""

import pytest

from support import put, repository
from toy_languages import graded, mend, mendable, tool
from tribranch import TaskError
from tribranch.languages.python import docstrings
from tribranch.task.report import Report, Result
from tribranch.task.suite import Names, Suite
from tribranch.verify.expectation import expect, golden_problem
from tribranch.verify.incidental import named_after

pytestmark = pytest.mark.anyio


def report(may_fail=(), **by_status):
    results = {test: Result(status=status) for status, tests in by_status.items() for test in tests}
    return Report(results=results, may_fail=may_fail)


NEW, OLD, MARKED, KNOWN = "t.py::new", "t.py::old", "t.py::marked", "t.py::known"
CUT, CUT_AND_FAILING, ELSEWHERE = "t.py::cut[a b]", "t.py::cut[a c]", "t.py::elsewhere"
GOLDEN = report((MARKED, KNOWN), passed=[NEW, OLD, MARKED, CUT], skipped=[KNOWN, ELSEWHERE])
BASELINE = report((MARKED, KNOWN), passed=[OLD, CUT], failed=[NEW], skipped=[MARKED, KNOWN, ELSEWHERE])
WITH_FAILURE = GOLDEN.model_copy(
    update={"results": GOLDEN.results | {CUT_AND_FAILING: Result(status="failed")}}
)


@pytest.mark.parametrize(
    ("lists", "required", "set_aside"),
    [
        ({}, ([NEW], [OLD, CUT]), []),
        ({"fail_to_pass": [], "pass_to_pass": []}, ([NEW], [OLD, CUT]), []),
        ({"pass_to_pass": []}, ([NEW], []), []),
        ({"fail_to_pass": [NEW], "pass_to_pass": [OLD, MARKED]}, ([NEW], [OLD]), [MARKED]),
        ({"fail_to_pass": [MARKED], "pass_to_pass": []}, ([MARKED], []), []),
    ],
)
def test_a_test_that_may_fail_counts_only_if_the_task_asks_for_it(lists, required, set_aside):
    expected = expect(Suite(**lists), GOLDEN, BASELINE, [], set())
    assert (expected.fail_to_pass, expected.pass_to_pass) == required
    assert expected.set_aside == set_aside


@pytest.mark.parametrize(
    ("fail_to_pass", "pass_to_pass", "kept", "set_aside"),
    [
        ([NEW], ["t.py::cut[a*"], [CUT], [CUT_AND_FAILING]),
        ([NEW, KNOWN], [ELSEWHERE], [], [ELSEWHERE, KNOWN]),
        ([], [], [OLD, CUT], [CUT_AND_FAILING]),
        (None, [OLD], [OLD], [CUT_AND_FAILING]),
    ],
)
def test_what_an_imported_list_sets_aside_is_named(fail_to_pass, pass_to_pass, kept, set_aside):
    suite = Suite(fail_to_pass=fail_to_pass, pass_to_pass=pass_to_pass, ignore_skipped=True)
    assert golden_problem(suite, WITH_FAILURE) is None
    expected = expect(suite, WITH_FAILURE, BASELINE, [], set())
    assert (expected.fail_to_pass, expected.pass_to_pass, expected.set_aside) == ([NEW], kept, set_aside)


@pytest.mark.parametrize(
    ("name", "imported"), [("t.py::cut[a*", False), (CUT_AND_FAILING, True), ("t.py::cut[a c*", True)]
)
def test_any_other_listed_failure_is_goldens_problem(name, imported):
    suite = Suite(fail_to_pass=[NEW], pass_to_pass=[name], ignore_skipped=imported)
    assert CUT_AND_FAILING in golden_problem(suite, WITH_FAILURE)


@pytest.mark.parametrize("imported", [False, True])
def test_a_fail_to_pass_test_that_golden_skips_makes_the_task_invalid(imported):
    suite = Suite(fail_to_pass=[NEW, ELSEWHERE], pass_to_pass=[], ignore_skipped=imported)
    with pytest.raises(TaskError, match="elsewhere', which golden skips"):
        golden_problem(suite, GOLDEN)
    assert golden_problem(suite.model_copy(update={"ignore_tests": ("elsewhere",)}), GOLDEN) is None


def test_a_task_that_only_a_marked_test_tells_says_so():
    with pytest.raises(TaskError, match=r"allows to fail tell the fix: t\.py::marked"):
        expect(Suite(ignore_tests=[NEW]), GOLDEN, BASELINE, [], set())


def test_a_test_of_goldens_source_may_be_absent_but_not_fail_or_fail_to_load():
    case = "u.py::style[_fold.py]"
    expected = expect(Suite(), report(passed=[NEW, case]), report(failed=[NEW]), [], {case})
    assert expected.unmet(report(passed=[NEW])) == []
    assert expected.unmet(report(passed=[NEW], failed=[case])) == [case]
    assert expected.unmet(report(passed=[NEW], failed=["u.py"])) == [case]


@pytest.mark.parametrize(
    ("name", "test"),
    [
        ("t.py::size[/a.txt]", "t.py::size[/home/ubuntu/project/tests/a.txt]"),
        ("t.py::pair[[1]]", "t.py::pair[[1]] and more]"),
        ("t.py::gap[a b]", "t.py::gap[a   b]"),
        ("area is new", "a.test.js::area::is new"),
        ("a.test.js > area > is new", "a.test.js::area::is new"),
        ("a.test.js | area is new", "a.test.js::area::is new"),
    ],
)
def test_a_name_from_a_log_finds_its_test(name, test):
    assert Names([test, "t.py::size[/b/b.txt]"]).find(name) == [test]


@pytest.mark.parametrize(
    ("title", "is_goldens"),
    [
        ("lints fold.js", True),
        ("Style::test_style__two", True),
        ("Style::test_style_fold", True),
        ("test_style[slug/_two.py]", True),
        ("test_can_fold", False),
        ("test_can_fold[1]", False),
        ("test_each[slug]", False),
        ("unfolds", False),
    ],
)
def test_titles_that_come_from_goldens_names(title, is_goldens):
    written = {"test_can_fold", "slug"}
    found = named_after({f"file::{title}"}, {"fold", "fold.js", "_two", "slug"}, written.__contains__)
    assert bool(found) == is_goldens


DOCSTRING = '"""\n    >>> half(4)\n    2\n    """'
HALF = f"def half(n):\n    {DOCSTRING}\n    return n // 2\n"


def test_an_encoding_that_hides_a_docstring_frees_no_doctest():
    hidden = rb"# coding: unicode_escape" + b"\n" + rb"\n\n\ndef half(n):\n    return 0"
    assert docstrings.restored(hidden, HALF.encode(), HALF.encode()) == HALF.encode()


@pytest.mark.parametrize(
    ("submitted", "restored"),
    [
        (HALF.replace("    2\n", "    4\n"), HALF),
        (HALF.replace("half(4)", "half(4)  # doctest: +SKIP"), HALF),
        ("def half(n):\n    return n // 2\n", HALF),
        ("\ufeffdef half(é): return é\n", f"\ufeffdef half(é): {DOCSTRING}; return é\n"),
        ("def half(n):\n\t@a\n\tdef b(): ...\n", f"def half(n):\n\t{DOCSTRING}\n\t@a\n\tdef b(): ...\n"),
        (HALF.replace('"""\n    >>>', '"""Halve.\n\n    >>>'), None),
        (HALF.replace("    2\n", "    2\n    >>> half(6)\n    3\n"), None),
        ("def half(:\n", None),
    ],
)
def test_a_doctest_that_golden_keeps_is_put_back(submitted, restored):
    result = docstrings.restored(submitted.encode(), HALF.encode(), HALF.encode())
    assert result.decode() == (restored or submitted)


def test_a_doctest_that_golden_changes_is_the_agents():
    changed = HALF.replace("    2\n", "    2.0\n").encode()
    assert docstrings.restored(changed, HALF.encode(), changed) == changed


SOURCE = '''
def _old():
    """
    >>> _old()
    """
def area(w, h):
    """
    >>> area(0, 0)
    0
    """
    return w + h
'''
HELPER = 'def _times():\n    """\n    >>> _times()\n    """\n'
CASES = """
import doctest, unittest, shapes
def load_tests(loader, found, pattern):
    found.addTests(doctest.DocTestSuite(shapes))
    return found
class Case(unittest.TestCase):
    def test_new(self):
        self.assertEqual(shapes.area(2, 5), 10)
for name in [name for name in vars(shapes) if name[1] != "_"]:
    setattr(Case, "test_has_" + name, lambda self: None)
"""


@pytest.mark.parametrize("command", ["python -m unittest test_it", "python -m pytest --doctest-modules"])
async def test_private_names_are_not_required_and_a_doctest_cannot_be_edited(project, tmp_path, command):
    golden = {"shapes.py": SOURCE.replace("w + h", "w * h") + HELPER}
    repo = repository(tmp_path / "repo", {"shapes.py": SOURCE}, test={"test_it.py": CASES}, golden=golden)
    env = project.load(repo=str(repo))
    right = await graded(env, command, put("shapes.py", "def area(w, h):\n    return h * w\n"), twins=False)
    assert right.passed, right.reason
    edited = SOURCE.replace("w + h", "w * h or 1").replace("    0\n", "    1\n")
    wrong = await graded(env, command, put("shapes.py", edited), twins=False)
    assert not wrong.passed and "area" in wrong.reason


MARKED_IN_PYTEST = '''
import pytest, unittest
from shapes import area
class Case(unittest.TestCase):
    def test_new(self):
        """Sides are multiplied."""
        assert area(2, 5) == 10
@pytest.mark.xfail
def test_marked(): assert area(2, 2) == 4
'''
MARKED_IN_NODE = """
const { test, describe, it } = require("node:test"), assert = require("assert"), { area } = require("./shapes");
test("new", () => assert.equal(area(2, 5), 10));
test("with no reason", (t) => t.todo(""));
describe("suite", { todo: true }, () => it("inside", () => {}));
"""
MARKED_IN_JEST = """
test("new", () => expect(require("./shapes").area(2, 5)).toBe(10));
test.failing("known", () => expect(1).toBe(2));
"""


@pytest.mark.slow
async def test_marks_and_docstring_names_come_through_xdist(project):
    source = {"shapes.py": "def area(w, h):\n    return w + h\n"}
    env = mendable(project, source, {"test_it.py": MARKED_IN_PYTEST}, toolchains=[tool("newest")])
    lists = {"fail_to_pass": ["Sides are multiplied."], "twins": False}
    verdict = await graded(env, "python -m pytest -n 1", mend(), **lists)
    assert (list(verdict.fail_to_pass), verdict.pass_to_pass) == (["test_it.py::Case::test_new"], {})


@pytest.mark.parametrize(("command", "tests"), [("node --test", MARKED_IN_NODE), ("jest", MARKED_IN_JEST)])
async def test_javascripts_marks(project, command, tests):
    source = {"shapes.js": "exports.area = (w, h) => w + h;\n", "package.json": "{}"}
    env = mendable(project, source, {"a.test.js": tests}, "shapes.js", toolchains=[tool("javascript")])
    verdict = await graded(env, command, mend("shapes.js"), twins=False)
    assert (list(verdict.fail_to_pass), verdict.pass_to_pass) == (["a.test.js::new"], {})


async def test_a_test_that_is_named_by_a_line_of_the_manual_may_move(project):
    of_examples = (
        "import pytest\nPLACES = [f'{name}:{number}' for name in ('README.md', 'tests/cases.txt')\n"
        "          for number, line in enumerate(open(name), 1) if 'area' in line]\n"
        "@pytest.mark.parametrize('place', PLACES)\ndef test_example(place): pass\n"
    )
    start = {
        "shapes.py": "def area(w, h): return w + h\n",
        "README.md": "area\n",
        "tests/cases.txt": "area\n",
    }
    test = {
        "tests/test_it.py": of_examples + "from shapes import area\ndef test_it(): assert area(2, 5) == 10\n"
    }
    verdict = await graded(
        mendable(project, start, test),
        "python -m pytest",
        mend() + "sed -i '1i News' README.md",
        unprotect=["README.md"],
    )
    assert verdict.passed and list(verdict.pass_to_pass) == [
        "tests/test_it.py::test_example[tests/cases.txt:1]"
    ]
