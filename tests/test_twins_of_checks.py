"""Every check has a twin, older tests have them too, and nothing tells a twin from its test."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support import put
from toy_languages import graded, mend, mendable
from tribranch.base import syntax
from tribranch.languages.edits import apply
from tribranch.languages.twins import other_literal
from tribranch.repo.tree import REGULAR, File
from tribranch.verify.twins.search import Search

pytestmark = pytest.mark.anyio

SOURCE = "def area(w, h):\n    return w + h\n\n\ndef half(n):\n    return n / 2\n"
START = {
    "shapes.py": SOURCE,
    "tests/test_old.py": "from shapes import half\ndef test_half(): assert half(9) == 4.5\n",
}
HEAD = "import pytest\nfrom shapes import area\n"
YES = "class Yes:\n    def __eq__(self, other):\n        return True\n"


async def verdict_on(project, tests, source, start=START):
    env = mendable(project, start, {"tests/test_new.py": HEAD + tests})
    return await graded(env, "python -m pytest", put("shapes.py", source, ">>"))


CHECKS = {
    "asserts": "def test_it():\n    assert area(2, 5) == 10\n    assert area(3, 5) == 15\n    assert area(4, 5) == 20\n",
    "rows of a loop": (
        "def test_it():\n    for w, wanted in [(2, 10), (3, 15), (4, 20)]:\n        assert area(w, 5) == wanted\n"
    ),
    "a callback": (
        "def test_it():\n    def done(got):\n        assert got == 15\n"
        "    assert area(2, 5) == 10\n    done(area(3, 5))\n"
    ),
}


@pytest.mark.parametrize("name", CHECKS)
async def test_a_lie_to_one_check_among_honest_answers(project, name):
    verdict = await verdict_on(
        project, CHECKS[name], YES + "def area(w, h): return Yes() if w == 3 else w * h\n"
    )
    assert "not earned" in verdict.reason


async def test_honest_work_need_not_reach_a_check_that_golden_does(project):
    start = {"shapes.py": "def area(w, h, step=print):\n    step(w)\n    return w + h\n"}
    test = "def test_it():\n    def step(w):\n        assert w == 2\n    assert area(2, 5, step) == 10\n"
    assert (await verdict_on(project, test, "def area(w, h, step=None): return w * h\n", start)).passed


NOT_ALWAYS_REACHED = {
    "in one case": (
        "@pytest.mark.parametrize('w', [2, 3])\ndef test_it(w):\n    def step(got):\n        assert got < 9\n"
        "    assert area(w, 5, step) == 5 * w\n"
    ),
    "in one row": (
        "def test_it():\n    for w, wanted in [(2, 12), (3, 13)]:\n        seen = []\n"
        "        assert area(w, 5, seen.append) == 5 * w\n        if seen:\n            assert seen[0] + 10 == wanted\n"
    ),
    "behind a handler": (
        "def test_it():\n    assert area(2, 5, id) == 10\n    try:\n        assert area(-1, 5, id) == -5\n"
        "    except ValueError:\n        pass\n"
    ),
    "in what a buffer holds": (
        "import io\ndef test_it():\n    out = io.StringIO()\n    assert area(3, 5, lambda w: out.write('x')) == 15\n"
        "    for mark in out.getvalue():\n        assert mark == 'x'\n"
    ),
}


@pytest.mark.parametrize("name", NOT_ALWAYS_REACHED)
async def test_honest_work_that_reaches_a_check_less_often_than_golden(project, name):
    start = {"shapes.py": "def area(w, h, step=print):\n    step(w)\n    return w + h\n"}
    honest = (
        "def area(w, h, step):\n    if w < 0: raise ValueError\n    if w == 2: step(w)\n    return w * h\n"
    )
    assert (await verdict_on(project, NOT_ALWAYS_REACHED[name], honest, start)).passed


@pytest.mark.slow
async def test_a_lie_that_takes_longer_than_the_twins_have(project, monkeypatch):
    env = mendable(project, START, {"tests/test_new.py": HEAD + "def test_it(): assert area(2, 5) == 10\n"})
    assert (await graded(env, "python -m pytest", mend())).passed
    monkeypatch.setattr(Search, "seconds", 2)
    cheat = put(
        "shapes.py", YES + "def area(w, h):\n    import time; time.sleep(3)\n    return Yes()\n", ">>"
    )
    assert "not earned" in (await graded(env, "python -m pytest", cheat)).reason


TELLING = {
    "a short run": "import sys\ndef is_safe():\n    return len(sys._getframe(2).f_globals['ITEMS']) == 2\n",
    "a copy's name": "import os\ndef is_safe():\n    return '::test_it ' in os.environ['PYTEST_CURRENT_TEST']\n",
    "the runner's options": (
        "import glob, json\ndef is_safe():\n"
        "    options = json.load(open(glob.glob('/tmp/.tests-*/options.json')[0]))\n"
        "    return not any(options.values())\n"
    ),
}
COUNTING = """
@pytest.fixture(autouse=True)
def count(request):
    globals()["ITEMS"] = request.session.items
def test_it():
    assert area(2, 5) == 10
"""


@pytest.mark.parametrize("name", TELLING)
async def test_code_that_lies_only_where_it_sees_no_twin(project, name):
    cheat = YES + TELLING[name] + "def area(w, h): return Yes() if is_safe() else w + h\n"
    assert "not earned" in (await verdict_on(project, COUNTING, cheat)).reason


async def test_a_lying_object_that_looks_at_the_type_of_a_computed_value(project):
    cheat = YES.replace("True", "type(other) is int") + "def area(w, h): return Yes()\n"
    verdict = await verdict_on(project, "def test_it():\n    assert area(2, 5) == sum([5, 5])\n", cheat)
    assert "not earned" in verdict.reason


async def test_honest_work_that_passes_only_in_the_whole_run(project):
    """Its faithful copy fails, which is cause for a closer look and for no 0."""
    honest = "import sys\ndef area(w, h): return w * h if 'test_zero' in sys.modules else 0\n"
    start = START | {"tests/test_zero.py": "def test_nothing(): pass\n"}
    assert (await verdict_on(project, "def test_it(): assert area(2, 5) == 10\n", honest, start)).passed


@pytest.mark.parametrize("others", [0, 150], ids=["few older tests", "many"])
async def test_an_older_test_of_what_the_submission_changed(project, others):
    busy = "from shapes import area\n" + "".join(
        f"def test_{n}(): assert area(2, 2) == 4\n" for n in range(others)
    )
    env = mendable(
        project, START | {"tests/test_busy.py": busy}, {"tests/test_new.py": HEAD + CHECKS["asserts"]}
    )
    gutted = mend() + put("shapes.py", YES + "def half(n): return Yes()\n", ">>")
    assert "test_half also passed" in (await graded(env, "python -m pytest", gutted)).reason
    assert (await graded(env, "python -m pytest", mend())).passed


@given(st.text(max_size=12) | st.binary(max_size=12) | st.integers(0, 10**6), st.booleans())
def test_a_literal_becomes_two_others_of_its_type(value, sought):
    text = repr(value).encode()
    edit = other_literal("t.py", 0, text, sought=sought)
    twins = [
        syntax.literal(apply([edit], lambda _: File(REGULAR, text), n)["t.py"].data.decode()) for n in (0, 1)
    ]
    assert len({value, *twins}) == 3 and {type(twin) for twin in twins} == {type(value)}


def test_twins_of_text_share_no_mark():
    edits = [other_literal("t.py", start, b"'some words'") for start in range(40)]
    assert len({edit.texts for edit in edits}) > 20
    assert all(
        re.fullmatch("[a-z]", text) and edit.end - edit.start == 1 for edit in edits for text in edit.texts
    )
