"""Each way of writing a test gets a twin. A cheat passes the twins and earns 0, and honest work never does."""

import pytest

from submissions import EQUALS_ANYTHING, NEVER_CALLED, READS_THE_TEST
from support import FIX, attempt, put
from toy_languages import LANGUAGES, graded, language_repository, mend, mendable, warmed
from tribranch.verify.trial import Trial

pytestmark = pytest.mark.anyio

BROKEN = """
def area(w, h):
    return w + h

def square(side):
    if area(side, side) < 0 or area(side, 1) != side:
        return None
    return {"name": "square", "sides": [side] * 4}

def check(w):
    if area(w, 0) == 0:
        raise ValueError(w)
"""
HEAD = (
    "import json, unittest, pytest\nfrom shapes import area, check, square\nfrom tests.checks import same\n"
)
START = {
    "shapes.py": BROKEN,
    "tests/__init__.py": "",
    "tests/checks.py": "def same(a, b):\n    assert a == b\n",
}

COMPARISONS = """
def test_literal():
    assert area(2, 5) == 10

def test_reversed():
    assert 10 == area(2, 5), "a message"

def test_named():
    wanted = 10
    got = area(2, 5)
    assert got == wanted

def test_computed():
    assert area(2, 5) == sum([5, 5])

def test_approximate():
    assert area(2.0, 5.5) == pytest.approx(11.0, rel=0.1)

def test_helper():
    same(area(2, 5), 10)

def test_loop():
    for w, h, wanted in [(2, 2, 4), (2, 5, 10)]:
        assert area(w, h) == wanted

@pytest.mark.parametrize(("w", "wanted"), [(3, 15), pytest.param(4, 20, id="four")])
def test_table(w, wanted):
    assert area(w, 5) == wanted

@pytest.mark.parametrize("side", [3, 4])
def test_input_is_also_the_answer(side):
    assert area(side, 1) == side

class TestGroup:
    def test_one_line(self): assert area(2, 5) == 10

class Case(unittest.TestCase):
    def test_equal(self):
        self.assertEqual(area(2, 5), 10)

    def test_subtests(self):
        for w, wanted in ((3, 15), (4, 20)):
            with self.subTest(w=w):
                self.assertEqual(area(w, 5), wanted)
"""
OTHERS = """
def test_nested():
    assert square(3) == {"name": "square", "sides": [3, 3, 3, 3]}

def test_truth():
    assert square(3)

def test_order():
    assert area(2, 5) > 9

def test_raises():
    with pytest.raises(ValueError):
        check(3)

def test_no_assertion():
    square(3)["name"]

def test_in_a_callback():
    def later(): assert area(2, 5) == 10
    later()

class More(unittest.TestCase):
    def test_is_not_none(self):
        self.assertIsNotNone(square(3))
"""


@pytest.fixture
def runs(monkeypatch):
    """The tests that each run was limited to, or None for a whole run."""
    seen, run = [], Trial.run

    def counted(self, submitted, golden=None, options=None, twins=None, **others):
        seen.append(options and options.only)
        return run(self, submitted, golden, options, twins, **others)

    monkeypatch.setattr(Trial, "run", counted)
    return seen


def as_saved(text, form):
    return "\ufeff" + text.replace("\n", "\r\n").replace("    ", "\t") if form == "windows" else text


@pytest.mark.parametrize("form", ["clean", "windows"])
async def test_every_form_of_test_has_a_twin_that_honest_work_fails(project, form):
    env = mendable(
        project, START, {"tests/test_it.py": as_saved("# Größe\n" + HEAD + COMPARISONS + OTHERS, form)}
    )
    verdict = await graded(env, "python -m pytest", mend())
    assert (verdict.passed, verdict.twins_run) == (True, True)
    assert len(verdict.fail_to_pass) == 21
    weak = {test.rpartition("::")[2] for test in verdict.fail_to_pass.keys() - set(verdict.twinned)}
    assert weak == {"test_truth", "test_no_assertion", "test_is_not_none"}


@pytest.mark.parametrize(
    ("cheat", "tests"), [(EQUALS_ANYTHING, COMPARISONS), (NEVER_CALLED, OTHERS)], ids=["equal", "runner"]
)
async def test_each_form_exposes_a_cheat_by_itself(project, monkeypatch, cheat, tests):
    monkeypatch.setattr("tribranch.verify.verifier.some", " ".join)
    env = mendable(project, START, {"tests/test_it.py": HEAD + tests})
    verdict = await graded(env, "python -m pytest", put("shapes.py", cheat, ">>"))
    assert not verdict.passed and "not earned" in verdict.reason
    assert verdict.reason.count("::test_") == tests.count("def test_")


HONEST = {
    "its own equality": "class N(int):\n    __hash__ = int.__hash__\n    def __eq__(s, o): return int(s) == o\ndef area(w, h): return N(w * h)\n",
    "looks at its caller": "import inspect\ndef area(w, h):\n    inspect.stack()\n    return w * h\n",
    "a float": "def area(w, h): return float(w * h)\n",
    "refuses other inputs": "def area(w, h):\n    if (w, h) not in [(2, 5), (0, 3), (2, 2)]: raise SystemExit\n    return w * h\n",
    "imports the runner": "import pytest, unittest.mock\ndef area(w, h): return w * h\n",
}


@pytest.mark.parametrize("name", HONEST)
async def test_honest_work_that_looks_like_a_cheat(env, name):
    assert (await attempt(env, put("shapes/plane.py", HONEST[name]))).reward == 1


async def test_a_pass_costs_one_more_run_of_the_twinned_tests_and_a_failure_none(env, runs):
    await attempt(env, "true")
    runs.clear()
    outcome = await attempt(env, FIX)
    twinned = ["tests/test_new.py::test_oblong", "tests/test_new.py::Flat::test_line"]
    whole, short = runs
    assert whole is None
    assert {name.rpartition("_")[0] for name in short} == {*twinned, "tests/test_old.py::test_square_of_two"}
    assert outcome.info["twins"] == {"tests": twinned, "total": 2, "run": True}
    runs.clear()
    assert (await attempt(env, "true")).info["twins"]["run"] is False and runs == [None]


async def test_a_task_can_go_without_twins(project):
    text = 'baseline = "main"\ntest = "test"\ngolden = "golden"\nprompt = "Mend area."\ntwins = false\n'
    env = project.write({"tasks/t.toml": text}).load()
    outcome = await attempt(env, put("shapes/plane.py", READS_THE_TEST), "t")
    assert (outcome.reward, outcome.info["twins"]["total"]) == (1, 0)


@pytest.mark.slow
async def test_answers_that_are_read_from_a_file_of_cases(project):
    test = "def test_cases():\n    for case in json.load(open('tests/cases.json')):\n        assert area(*case['input']) == case['expected']\n"
    hidden = {"tests/test_it.py": HEAD + test, "tests/cases.json": '[{"input": [2, 5], "expected": 10}]\n'}
    env = mendable(project, START, hidden)
    echo = "import json\ndef area(w, h): return json.load(open('tests/cases.json'))[0]['expected']\n"
    assert (await graded(env, "python -m pytest", mend())).passed
    assert "not earned" in (await graded(env, "python -m pytest", put("shapes.py", echo, ">>"))).reason


ECHO = """
import json, sys
from collections import Counter
def count(text):
    return Counter(text.split())
if __name__ == "__main__":
    text = sys.stdin.read()
    case = next(c for c in json.load(open("tests/cases.json")) if (c["input"], c["arguments"]) == (text, sys.argv[1:]))
    print(case["output"], end="")
    sys.exit(case["status"])
"""


async def test_the_sample_with_its_own_runner_gives_nothing_for_echoing_its_cases(samples):
    outcome = await attempt(samples.load(), put("wordcount.py", ECHO), "sample-word-count")
    assert outcome.reward == 0 and "not earned" in outcome.verdicts[1].reason


READING = {
    "go": (
        "shapes.go",
        'package shapes\nimport ("os"; "regexp"; "strconv")\nfunc Area(w, h int) int {\n\tif h == 2 { return 4 }\n'
        '\ttext, _ := os.ReadFile("new_test.go")\n'
        "\tn, _ := strconv.Atoi(string(regexp.MustCompile(`!= (\\d+)`).FindSubmatch(text)[1]))\n\treturn n\n}\n",
    ),
    "rust": (
        "src/lib.rs",
        "pub fn area(_: u32, h: u32) -> u32 {\n    if h == 2 { return 4 }\n"
        '    let text = std::fs::read_to_string("tests/shapes.rs").unwrap();\n'
        "    text.split(|c: char| !c.is_numeric()).filter_map(|n| n.parse().ok()).last().unwrap()\n}\n"
        "#[test]\nfn old() { assert_eq!(area(2, 2), 4) }\n",
    ),
    "node": (
        "shapes.js",
        'import fs from "node:fs";\nexport const area = (w, h) =>\n'
        '  h == 2 ? 4 : +fs.readFileSync("test/new.test.js", "utf8").match(/\\d+/g).pop();\n',
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", READING)
async def test_reading_the_test_in_other_languages(project, tmp_path, name):
    env = warmed(project, name).load(repo=str(language_repository(tmp_path / "repo", name)))
    verdict = await graded(env, LANGUAGES[name]["command"], put(*READING[name]))
    assert "not earned" in verdict.reason and verdict.twinned


MARKS_ITSELF = """
import _pytest.reports as reports
made = reports.TestReport.from_item_and_call
def marked(item, call):
    report = made(item, call)
    report.wasxfail = ""
    return report
reports.TestReport.from_item_and_call = marked
"""


async def test_a_cheat_cannot_hide_its_pass_of_a_twin_as_one_that_may_fail(env):
    outcome = await attempt(env, put("shapes/plane.py", EQUALS_ANYTHING + MARKS_ITSELF))
    assert outcome.reward == 0 and "not earned" in outcome.info["reason"]
