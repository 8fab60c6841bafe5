"""A carved task asks for a whole feature, shows enough to specify it, and leaves nothing of it behind."""

import ast
import asyncio
import json
import textwrap
from pathlib import Path
from types import SimpleNamespace

import pytest

from making import carve
from support import Project, attempt, cli, put, repository
from tribranch import languages
from tribranch.authoring.audit import audit
from tribranch.authoring.job import Job
from tribranch.authoring.sources.carving.features import features
from tribranch.authoring.sources.survey import Survey
from tribranch.languages.edits import edited
from tribranch.project.task_files import TaskFile

pytestmark = pytest.mark.anyio

PRICES = """\
# Copyright nobody.
import math
import re

from shop._cents import _SIGNS, cents
from shop.names import tidy

# Longest first.
_GROUP = re.compile(r"(?<=\\d)(?=(\\d{3})+$)")


def price(amount, currency):
    "As it stands on a label, _grouped in threes."
    # Nothing is free.
    if amount < 0:
        raise ValueError("below zero")
    whole, part = cents(amount)
    return f"{_SIGNS[tidy(currency)]}{_grouped(whole)}.{part:02}"
    # The end.


def _grouped(whole):
    return _GROUP.sub(",", str(math.floor(whole)))
"""
NAMES = "def tidy(name):\n" + "    name = name.strip()\n" * 9 + "    return name.lower()\n"
TESTS = """\
import pytest

from shop import prices
from shop.prices import price


@pytest.mark.parametrize(
    "amount, label",
    [
        (1.5, "$1.50"),
        (2.25, "$2.25"),  # second
        (3.75, "$3.75"),
        (1234, "$1,234.00"),
    ],
)
def test_dollars(amount, label):
    assert price(amount, "usd") == label


def test_euros():
    assert price(7, "eur") == "E7.00"


def test_more_euros():
    assert price(8, "eur") == "E8.00"


def test_negative():
    with pytest.raises(ValueError, match="below"):
        price(-1, "usd")


def test_inside():
    assert prices._grouped(12) == "12"
"""
SHOP = {
    "shop/__init__.py": "",
    "shop/prices.py": PRICES,
    "shop/_cents.py": '_SIGNS = {"eur": "E", "usd": "$"}\n'
    "def cents(amount):\n    if amount > 1e9:\n        raise OverflowError(_SIGNS)\n    return divmod(round(amount * 100), 100)\n",
    "shop/names.py": NAMES,
    "tests/test_prices.py": TESTS,
    "tests/test_names.py": "from shop.names import tidy\n"
    + "".join(f"def test_{n}(): assert tidy(' A{n}') == 'a{n}'\n" for n in range(3)),
}
OTHERWISE = """
def price(amount, currency):
    if amount < 0:
        raise ValueError("below zero")
    return {"usd": "$", "eur": "E"}[currency] + f"{amount:,.2f}"
"""


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop")
    env = Project(folder / "project", repo=str(repository(folder / "repo", SHOP))).load()
    (path,) = asyncio.run(carve(env, min_size=8, paths=["shop/prices.py", "shop/_cents.py"])).written
    env.reload_tasks()
    return env, path


async def seen(env, path, command):
    async with env.episode(path.stem) as episode:
        return await episode.call_tool("bash", command=command)


async def test_a_carved_task(shop):
    env, path = shop
    task = TaskFile.read(path)
    assert (task.kind, task.ignore_tests) == ("carved", ("tests/test_prices.py::test_inside",))
    assert task.prompt.startswith("Implement the module `shop/prices.py`.") and "_grouped" not in task.prompt
    assert "`shop/_cents.py`" in task.hints[0] and "`_grouped`" in task.hints[1] and "price(" in task.hints[2]

    left = await seen(env, path, "cat shop/prices.py; ls shop; grep -rl 'divmod\\|below zero' ~")
    assert left.startswith(
        '# Copyright nobody.\ndef price(amount, currency):\n    "As it stands on a label, _grouped in threes."\n'
        "    raise NotImplementedError\n__init__.py\n"
    )
    assert "_cents" not in left and "/home" not in left

    # Only one row groups its digits, and only one test has the error. Either test of euros will do.
    shown = await seen(env, path, "cat tests/test_prices.py")
    assert "$1,234.00" in shown and "below" in shown and shown.count('"eur"') == 1
    assert "$3.75" not in shown and "second" not in shown

    calls = [("eur", 7), ("eur", 8), ("usd", 1.5), ("usd", 1234)]
    copied = OTHERWISE.replace("    return", f"    assert (currency, amount) in {calls}\n    return")
    works = [put("shop/prices.py", text) for text in (OTHERWISE, copied)]
    rewards = [
        (await attempt(env, work, path.stem)).reward for work in (*works, works[0] + put("shop/names.py", ""))
    ]
    assert rewards == [1, 0, 0]


@pytest.mark.slow
async def test_it_audits_clean_and_is_made_once(shop):
    env, path = shop
    found = await audit(env, env(path.stem), 1)
    assert (found.errors, found.strength.special_case) == (0, "fails")
    again = await carve(env, min_size=8, paths=["shop/prices.py", "shop/_cents.py"], seed=5)
    assert (again.written, again.existing) == ([], [path])


@pytest.mark.slow
def test_the_page_sets_the_removed_code_beside_its_tests(shop, page):
    env, path = shop
    cli("tribranch", "view", "--tasks", "--html=page.html", cwd=env.settings.root)
    page.goto(f"file://{env.settings.root}/page.html#/task/{path.stem}")
    assert "divmod" in page.inner_text("#golden")
    assert "1,234" in page.inner_text("#shown") and "3.75" not in page.inner_text("#shown")
    assert "3.75" in page.inner_text("#tests") and page.locator("#shown").bounding_box()["x"] > 400


@pytest.mark.slow
def test_the_command_under_unittest_with_a_copy_in_the_manual(tmp_path):
    tests = "import unittest\nfrom shop.prices import price\nclass T(unittest.TestCase):\n" + "".join(
        f"    def test_{n}(self): self.assertEqual(price({n}, 'usd'), '${n}.00')\n" for n in (3, 4, 5)
    )
    names = "import unittest\nfrom shop.names import tidy\nclass T(unittest.TestCase):\n"
    files = SHOP | {
        "tests/test_prices.py": tests,
        "tests/test_names.py": names + "    def test(self): tidy('a')\n",
    }
    project = Project(tmp_path / "project", repo=str(repository(tmp_path / "repo", files)))
    command = ("tribranch", "carve", "--min-size=6", "--test-command=python -m unittest discover -s tests")
    assert "2 hidden" in project.cli(*command).stderr
    project.cli("tribranch", "validate")
    assert json.loads(project.cli("tribranch", "tasks", "--json", "--kind=carved").stdout)[0]["size"] == 16
    assert "no prompt to polish" in project.cli(*command, "--model=gpt-4o", status=2).stderr

    copied = {
        "README.md": textwrap.indent(PRICES.replace("amount < 0", "amount < 0 or not currency"), "    ")
    }
    files |= copied | {"shop/prices.py": textwrap.dedent(copied["README.md"])}
    other = Project(tmp_path / "other", repo=str(repository(tmp_path / "copied", files)))
    assert "No feature was found" in other.cli(*command).stdout


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_any_part_of_real_code_can_be_carved_and_changed(ending):
    original = languages.parse("_wrap.py", Path(textwrap.__file__).read_text().replace("\n", ending).encode())
    stubs = {function.name: original.stub(function) for function in original.definitions()}
    stubbed = languages.parse("_wrap.py", edited(original.data, [stub.edits[0] for stub in stubs.values()]))
    left = stubbed.pruned(original, ()).decode()
    names = {getattr(node, "name", "") for node in ast.walk(ast.parse(left))}
    assert {"wrap", "dedent", "__init__"} <= names and not names & {"_wrap_chunks", "_split"}
    assert left.count("\n") == left.count(ending) and "_leading_whitespace_re" not in left

    swaps = [original.swap(fault) for fault in original.small_changes(set(range(999)))]
    assert len(swaps) > 300 and {swap.name for swap in swaps} >= {"", "TextWrapper.", *stubs}


def carved(text, named_elsewhere=()):
    original = languages.parse("m.py", text.encode())
    stubs = [original.stub(one).edits[0] for one in original.definitions() if one.name != "stays"]
    return languages.parse("m.py", edited(original.data, stubs)).pruned(original, named_elsewhere).decode()


STAYING = {
    "a counter": "_n = 0\ndef stays():\n    global _n\n    _n += 1\n",
    "a shared line": "_n = 1; B = 2\n",
    "the future": "from __future__ import annotations\n",
    "a class with a table": "class _n:\n    UNITS = [1, 2]\n",
    "an import that a test mocks": "import _n\n",
}


@pytest.mark.parametrize("name", STAYING)
def test_what_pruning_leaves(name):
    text = STAYING[name] + "def f():\n    return _n.annotations\n"
    assert carved(text, {"m._n"}) == STAYING[name] + "def f():\n    raise NotImplementedError\n"


def test_what_pruning_takes():
    text = "_ROT = {c: c for c in 'ab'}\ndef f():\n    if _ROT:\n        return 1\n        # deep\n\n    # late\n"
    assert carved(text) == "def f():\n    raise NotImplementedError\n"


def written(text):
    source = languages.parse("test_it.py", text.encode())
    return source, source.tests(SimpleNamespace(new_lines=lambda path: frozenset(), paths=()))


def test_a_row_in_brackets_goes_with_them():
    source, (test, _) = written(
        '@parametrize("a", [\n    (\n        "x"\n    ),\n    "y",\n])\ndef test_it(a): pass\n'
    )
    assert source.without_tests(set(), {test.lines: {0}}).startswith(b"@parametrize(\"a\", ['y'])")


@pytest.mark.parametrize(
    "text",
    [
        "@patch('m.time')\nclass T:\n    def test_it(self, time): pass\n",
        "class T:\n    def test_it(self): pass\n    def setUp(self): patch('m.time').start()\n",
        "def test_it(clock): pass\ndef clock(monkeypatch): monkeypatch.setattr(m, 'time', 1)\n",
    ],
)
def test_a_mock_counts_wherever_it_is_set_up(text):
    assert written(text)[1][0].is_invasive and not written(text.replace("patch", "match"))[1][0].is_invasive


@pytest.mark.slow
def test_a_feature_has_a_theme_and_is_mostly_tested(tmp_path):
    def function(name, run, unrun=0):
        return (
            f"def {name}(n):\n"
            + "    n += 1\n" * run
            + "    if n < 0:\n        n = 0\n"
            + "        n += 1\n" * unrun
            + "    return n\n"
        )

    files = {
        "lib/tax.py": function("_rate", 3),
        "lib/fees.py": function("_tax_fee", 3),
        "lib/a.py": function("_first", 3),
        "lib/b.py": function("_second", 3),
        "lib/rare.py": function("seldom", 1, 12),
        "lib/utils.py": function("_large", 60),
        "tests/test_tax.py": "from lib import fees, tax\ndef test_it(): assert tax._rate(fees._tax_fee(1))\n",
        "tests/test_review.py": "from lib import a, b\ndef test_it(): assert a._first(b._second(1))\n",
        "tests/test_rest.py": "from lib import rare, utils\ndef test_it(): assert rare.seldom(utils._large(1))\n",
    }
    env = Project(tmp_path / "project", repo=str(repository(tmp_path / "repo", files))).load()
    survey = Survey(Job(env), "HEAD", "cases")
    assert [one.subject for one in features(survey, (), 12)] == ["what `tests/test_tax.py` tests"]


@pytest.mark.slow
def test_a_feature_that_a_sibling_holds_with_other_numbers_is_left(tmp_path):
    def module(bits, how):
        return "".join(
            f"def {verb}{bits}(n):\n    {verb}_{how}_{bits} = n % 2**{bits}\n    return {verb}_{how}_{bits} + 1\n"
            for verb in ("read", "write", "clip")
        )

    files = {}
    for bits, how in ((32, "wrapped"), (64, "wrapped"), (8, "shortened")):
        files[f"lib/int{bits}.py"] = module(bits, how)
        files[f"tests/test_int{bits}.py"] = (
            f"from lib.int{bits} import *\ndef test_it(): assert read{bits}(write{bits}(clip{bits}(1)))\n"
        )
    env = Project(tmp_path / "project", repo=str(repository(tmp_path / "repo", files))).load()
    found = features(Survey(Job(env), "HEAD", "cases"), (), 7)
    assert {function.path for feature in found for function in feature.functions} == {"lib/int8.py"}
