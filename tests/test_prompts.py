"""A mined prompt says what the tests need, and neither the fix nor every tested case."""

import ast
import re
from functools import partial

import pytest

from making import mine, written_by_people
from support import Project, attempt, commit, put, repository
from tribranch.agents.providers import Endpoint
from tribranch.authoring.job import Job
from tribranch.authoring.prompts import demands, messages
from tribranch.authoring.prompts.drafts import redraft
from tribranch.authoring.sources.commits import Commits
from tribranch.authoring.sources.triage import Triage
from tribranch.base import syntax
from tribranch.project.task_files import TaskFile

pytestmark = pytest.mark.anyio

OLD_TEST = "from pick import first\n\n\ndef test_plain():\n    assert first([4]) == 4\n"
START = {
    "pick/__init__.py": "def first(items):\n    return items[0]\n",
    "tests/test_pick.py": OLD_TEST,
    "CHANGES.md": "",
}
FEATURE = {
    "pick/errors.py": 'class Crowded(ValueError):\n    """There was more than one item."""\n',
    "pick/__init__.py": """
import operator
from pick.errors import Crowded

def _count_of(items):
    return operator.length_hint(items)

def first(items, *, picky=False):
    if picky and _count_of(items) != 1:
        raise Crowded(f"expected a lone item, got {len(items)}")
    return items[0]
""",
    "CHANGES.md": "## Unreleased\n\n- `first` can insist on a single item. (#7)\n",
    "tests/test_pick.py": "import pytest\nfrom pick.errors import Crowded\n"
    + OLD_TEST
    + r"""
@pytest.mark.parametrize("items", [[11, 12], [21, 22, 23]])
def test_picky(items):
    with pytest.raises(Crowded, match=r"expected a lone\ item"):
        first(items, picky=True)
""",
}
MESSAGE = "feat: refuse crowds by counting first\n\nThe new `_count_of` asks `operator`. Add tests for it.\n"


async def mined(project, fix, message, endpoint=None, start=START):
    repo = repository(project.path.parent / "repo", start)
    commit(repo, fix, message)
    env = project.load(repo=str(repo))
    tally = await mine(env, endpoint=endpoint and Endpoint.of(endpoint, env.settings))
    env.reload_tasks()
    return env, tally.written[0]


def drafted(project, fix, start=START):
    """With no generated tests, which take most of the time."""
    repo = repository(project.path.parent / "repo", start)
    commit(repo, fix, "wip")
    job = Job(project.load(repo=str(repo)))
    source = Commits(job, Triage(job).choose())
    (candidate,) = next(source.rounds())
    return source.complete(source.screen(candidate)).draft


async def test_a_feature(project):
    env, path = await mined(project, FEATURE, MESSAGE)
    task = TaskFile.read(path)
    stated = (
        *("Refuse crowds\n", "`first` can insist on a single item.", "items = [11, 12]", "`pick/errors.py`"),
        *("`first(items, *, picky=False)`", "`class Crowded(ValueError)`", "There was more than one item."),
        "`Crowded` has the message `expected a lone item, got {items}`",
    )
    assert [text for text in stated if text not in task.prompt] == []
    assert [
        text for text in ("_count_of", "operator", "counting", "21", "#7", "Add tests") if text in task.prompt
    ] == []

    # The file does not load on the baseline. Its older test is not listed, and is still required.
    assert (task.kind, len(written_by_people(task.fail_to_pass))) == ("feature", 2)
    work = "".join(put(name, text) for name, text in FEATURE.items() if name.startswith("pick/"))
    outcome = await attempt(env, work + "sed -i 's/items.0./0/' pick/__init__.py", path.stem)
    assert outcome.reward == 0 and outcome.info["pass_to_pass"] == {"passed": 0, "total": 1}


async def test_no_task_is_made_whose_only_test_cannot_be_both_shown_and_hidden(project):
    repo = repository(project.path.parent / "repo", START)
    source = "def first(items):\n    return 'A' if items == 'any' else items[0]\n"
    test = OLD_TEST + "def test_any():\n    assert first('any') == 'A'\n"
    commit(repo, {"pick/__init__.py": source, "tests/test_pick.py": test}, "wip")
    assert "its prompt can leave unshown" in await reasons(project, repo)


async def reasons(project, repo):
    tally = await mine(project.load(repo=str(repo)))
    assert not tally.written
    return " ".join(drop.reason for drop in tally.dropped.values())


LAYOUT = """
def first(items):
    if isinstance(items, dict):
        return "<" + min(items) + ">"
    return items[0] if items else None
"""
SIMILAR = "".join(
    f"def test_{n}():\n    assert first({empty}) is None\n"
    for n, empty in enumerate(["[]", "''", "()", "b''"])
)


async def test_each_test_is_shown_that_asks_for_something_of_its_own(project):
    test = (
        OLD_TEST
        + SIMILAR
        + (
            "BRACKETS = '<%s>'\ndef wanted(key):\n    return BRACKETS % key\n"
            "def test_keys():\n    keys = {}; keys['to'] = 1\n    assert first([]) is None\n    assert first(keys) == wanted('to')\n"
        )
    )
    _, path = await mined(project, {"pick/__init__.py": LAYOUT, "tests/test_pick.py": test}, "wip")
    task = TaskFile.read(path)
    shown = task.prompt.partition("## Edge cases")[0]
    assert "BRACKETS = '<%s>'" in shown and "== wanted('to')" in shown and shown.count("keys['to'] = 1") == 1
    assert "first(b'')" not in shown and "first(b'')" in task.hints[2]
    assert task.hints[:2] == ("One solution changes `pick/__init__.py`.", "It writes or changes `first`.")


TRACED = """
MARK = "marked"
TEXTS = {}
TEXTS["empty"] = "blank"
def first(items):
    return items[0] if items else None
def report():
    return {"owner": "nobody", "state": "open"}
"""
RELYING = """
import functools, pick
kept = functools.cache(lambda: pick.report())
def test_a(): assert kept()
def test_b(): assert kept()["owner"] == "nobody"
def test_c(): assert pick.MARK == "marked"
def test_d(): assert kept() != 0
"""


def test_tracing_spares_no_test_of_a_cached_result_or_of_a_value(project, monkeypatch):
    plans = []
    catches = demands.catches
    monkeypatch.setattr(demands, "_FEW_PAIRS", 0)
    monkeypatch.setattr(demands, "catches", lambda *given: plans.append(given[2]) or catches(*given))
    drafted(project, {"pick/__init__.py": TRACED, "tests/test_pick.py": OLD_TEST + SIMILAR + RELYING})

    def tried_on(text):
        return {case[-1] for swap, cases in plans[0].items() if text in swap.text for case in cases}

    assert tried_on("items[1]") == set("0123")
    assert tried_on("qobody") == tried_on("qarked") == tried_on("qlank") == set("0123abcd")


@pytest.mark.slow
async def test_what_no_small_change_reaches_is_shown(project):
    beyond = (
        "import pick\ndef test_notice():\n    assert first([]) is None and 'free' in pick.notice()\n"
        "def test_apart():\n    import subprocess\n"
        "    subprocess.run(['python', '-c', 'import pick; pick.first(range(0))'], check=True)\n"
    )
    notice = "def notice():\n    return open('pick/notice.txt').read()\n"
    start = START | {"pick/__init__.py": START["pick/__init__.py"] + notice, "pick/notice.txt": ""}
    fix = {"pick/__init__.py": LAYOUT + notice, "pick/notice.txt": "It is free."}
    fix["tests/test_pick.py"] = OLD_TEST + SIMILAR + beyond
    prompt = TaskFile.read((await mined(project, fix, "wip", start=start))[1]).prompt
    assert "'free' in pick" in prompt and "first(range(0))" in prompt and "first(b'')" not in prompt


@pytest.mark.slow
async def test_an_example_comes_with_its_data_and_none_rests_on_a_hidden_helper(project):
    test = (
        OLD_TEST
        + SIMILAR
        + "def test_keys():\n    assert first({'to': 1}) == open('tests/layout.txt').read()\n"
    )
    fix = {"pick/__init__.py": LAYOUT, "tests/test_pick.py": test, "tests/layout.txt": "<to>"}
    assert (
        "`tests/layout.txt` holds:\n\n```text\n<to>"
        in TaskFile.read((await mined(project, fix, "wip"))[1]).prompt
    )

    repo = repository(project.path.parent / "other", START)
    fixture = "import pytest\n@pytest.fixture\ndef layout():\n    return '<to>'\n"
    test = OLD_TEST + "def test_keys(layout):\n    assert first({'to': 1}) == layout\n" + SIMILAR
    commit(
        repo,
        {
            "pick/__init__.py": LAYOUT + "assert first\n",
            "tests/test_pick.py": test,
            "tests/conftest.py": fixture,
        },
    )
    assert "would have to show, and cannot" in await reasons(Project(repo.parent / "second"), repo)


def test_an_example_is_shown_though_the_older_tests_import_a_name_that_is_gone(project):
    test = OLD_TEST.replace("first", "head")
    fix = {"pick/__init__.py": START["pick/__init__.py"].replace("first", "head"), "tests/test_pick.py": test}
    start = START | {
        "tests/test_pick.py": f'"Old."\nfrom __future__ import annotations\nimport os; {OLD_TEST}'
    }
    showing = drafted(project, fix, start).brief.showing
    assert not showing.unshowable and "head([4]) == 4" in showing.needed[0].example.code


ANNOTATED = """\
from __future__ import annotations
from pathlib import Path
from pick import first
def test_none(tmp_path: Path) -> None:
    assert first([]) is None
def test_keys():
    ...
    class Key(str):
        def same(self) -> Key: ...
    assert first({Key("to"): 1}) == "<to>"
def test_spare():
    ...
    assert first("") is None
"""


def test_an_example_that_is_needed_may_be_annotated_and_long(project):
    test = ANNOTATED.replace("    ...\n", "    n = 0\n" * 90)
    showing = drafted(project, {"pick/__init__.py": LAYOUT, "tests/test_new.py": test}).brief.showing
    assert [one.example.code.count("__future__") for one in showing.needed] == [0, 1]
    assert not showing.unshowable and not showing.spare


TABLE = {
    "pick/__init__.py": "def first(items):\n    return items.strip()[0] if isinstance(items, str) else items[0]\n",
    "tests/test_pick.py": "import pytest\n"
    + OLD_TEST
    + '@pytest.mark.parametrize(("text",), [(" a",), ("  a",)])\ndef test_text(text):\n    assert first(text) == "a"\n',
}


async def test_a_row_of_one_cell_is_shown_as_its_value_and_the_cure_is_left_out(project):
    message = "Ignore leading spaces\n\nA padded text gave a space. Strip the text first.\n"
    prompt = TaskFile.read((await mined(project, TABLE, message))[1]).prompt
    assert "text = ' a'\n" in prompt and "gave a space" in prompt and "Strip" not in prompt


OPENINGS = {
    "Ignore padding (issue #12)": "Ignore padding",
    "Ignore padding (#1, #2)": "Ignore padding",
    "Convert padded texts first": "Make the examples below pass.",
    "Texts need a strip": "Make the examples below pass.",
    'Revert "Faster first"': "Make the examples below pass.",
    "Ignore padding, by Ann Lee\n\nImplementation:\n\n- Use a strip": "Ignore padding",
    "Fix #12: Ignore padding (,_), closes #3\n\nIgnore the padding (@kim - thx)": "Ignore padding (,_)",
    "Ignore padding\n\n* add to guide.rst\n\n* Fix lint from merge conflict\n\nCredits to: @kim": "Ignore padding",
}


def test_what_is_kept_of_the_message_of_a_small_fix(project, monkeypatch):
    draft = drafted(project, TABLE | {"pick/__init__.py": TABLE["pick/__init__.py"] + "_ = None\n"})
    for message, opening in OPENINGS.items():
        monkeypatch.setattr(messages, "message_of", lambda *_, message=message: message)
        assert draft.write(draft.brief).startswith(f"{opening}\n\n## What happens"), message


async def test_a_long_test_is_cut_down_to_its_first_new_check(project):
    older = "def test_all():\n    def gives(items, item):\n        assert first(items) == item\n"
    older += "".join(f"    gives([{number}], {number})\n" for number in range(60))
    start = START | {"tests/test_pick.py": OLD_TEST + older}
    newer = {"tests/test_pick.py": OLD_TEST + older + "    gives(' a', 'a')\n    gives('  b', 'b')\n"}
    prompt = TaskFile.read((await mined(project, TABLE | newer, "wip", start=start))[1]).prompt
    assert "assert first(items) == item\ngives(' a', 'a')\n```" in prompt


GOOD = "`first(items, picky=True)` must raise `Crowded`, of pick/errors.py, with `expected a lone item`."


def with_examples(draft):
    return "\n".join([GOOD, *re.findall(r"(?s)```python.*?```", draft)])


@pytest.mark.slow
async def test_a_model_is_told_what_its_try_lacks_and_never_sees_the_fix(project, service):
    def good(request):
        return {"text": with_examples(request["messages"][-1]["content"].partition("The tests:")[0])}

    service.script = [{"text": "Make first() pickier about crowds of items."}]
    service.otherwise = good
    _, path = await mined(project, FEATURE, MESSAGE, "gpt-4o")
    assert TaskFile.read(path).prompt.startswith(GOOD)
    assert "It leaves out `picky`" in str(service.requests[1]) and "length_hint" not in str(service.requests)


@pytest.mark.slow
async def test_drafts_are_written_again_unless_a_person_has_edited_them(project, service):
    env, path = await mined(project, FEATURE, MESSAGE)
    ours = TaskFile.read(path)

    async def redrafted(text, endpoint=None):
        path.write_bytes(text.encode())
        env.reload_tasks()
        return (await redraft(env, env(path.stem), endpoint))[1]

    assert await redrafted(ours.toml()) == "is up to date"
    edited = ours.toml().replace("Refuse crowds", "In my own words")
    assert "was edited" in await redrafted(edited) and path.read_text() == edited

    first_release = ours.model_copy(update={"prompt": MESSAGE, "drafted": None}).toml("\ufeff# Mine.\n")
    assert await redrafted(first_release.replace("\n", "\r\n")) == "was redrafted"
    assert TaskFile.read(path) == ours and path.read_bytes().count(b"# Mine.\r\n") == 1

    service.otherwise = {
        "text": with_examples(ours.prompt) + '\nraise Crowded(f"expected a lone item, got {len(items)}")'
    }
    assert await redrafted(ours.toml(), Endpoint.of("gpt-4o", env.settings)) == "is up to date"
    assert len(service.requests) == 3 and "It quotes the fix" in str(service.requests[-1])


COMPUTED = (
    "import glob, pytest\n"
    + OLD_TEST
    + SIMILAR
    + """
KEYS = {"one": {"to": 1}, "two": {"at": 1, "be": 2}}
@pytest.mark.parametrize("name", %s)
def test_keys(name):
    keys = KEYS[name[-3:]]
    assert first(keys) == "<" + min(keys) + ">"
"""
)


@pytest.mark.slow
async def test_a_computed_table_is_shown_as_one_loop(project):
    fix = {"pick/__init__.py": LAYOUT, "tests/test_pick.py": COMPUTED % "sorted(KEYS)"}
    prompt = TaskFile.read((await mined(project, fix, "Mend first"))[1]).prompt
    assert prompt.count("for name in sorted(KEYS):\n    keys = ") == prompt.count('{"to": 1}') == 1


@pytest.mark.slow
async def test_a_loop_that_lacks_a_hidden_row_is_no_example(project):
    repo = repository(project.path.parent / "repo", START | {"tests/rows/one": ""})
    test = COMPUTED % "sorted(glob.glob('tests/rows/*'))"
    commit(repo, {"pick/__init__.py": LAYOUT, "tests/test_pick.py": test, "tests/rows/two": ""}, "Mend first")
    assert "would have to show, and cannot" in await reasons(project, repo)


@pytest.mark.slow
async def test_examples_that_share_a_new_class_share_one_class(project):
    registered = """
import pick
class Crate(list):
    pick.kinds = getattr(pick, "kinds", 0) + 1
def test_crate():
    assert first(Crate()) is None and pick.kinds == 1
def test_keys():
    assert first({"to": Crate()}) == "<to>" and pick.kinds == 1
"""
    fix = {"pick/__init__.py": LAYOUT, "tests/test_pick.py": OLD_TEST + SIMILAR + registered}
    prompt = TaskFile.read((await mined(project, fix, "Mend first"))[1]).prompt
    assert 'first({"to": Crate()}) == "<to>"' in prompt


@pytest.mark.slow
async def test_a_decorator_of_an_example_can_read_its_annotations(project):
    drawn = """
import pytest, typing
def drawn(test):
    (kind,) = typing.get_type_hints(test).values()
    return pytest.mark.parametrize("keys", [kind(to=1)])(test)
@drawn
def test_keys(keys: dict):
    assert first(keys) == "<to>"
"""
    fix = {"pick/__init__.py": LAYOUT, "tests/test_pick.py": OLD_TEST + SIMILAR + drawn}
    assert 'first(keys) == "<to>"' in TaskFile.read((await mined(project, fix, "Mend first"))[1]).prompt


async def test_tests_in_a_syntax_that_is_too_new_are_named_as_the_cause(project, monkeypatch):
    monkeypatch.setattr(syntax, "parse", partial(ast.parse, feature_version=(3, 9)))
    test = (
        OLD_TEST
        + "def test_none():\n    match first([]):\n        case found:\n            assert not found\n"
    )
    repo = repository(project.path.parent / "repo", START)
    fix = commit(repo, {"pick/__init__.py": LAYOUT, "tests/test_newer.py": test})
    drop = (await mine(project.load(repo=str(repo)))).dropped[fix]
    assert "syntax is too new" in drop.reason and "tests/test_newer.py" in drop.detail
