"""Look-alikes and probes: a special case and half a fix earn 0, and the prompt shows all that is asked."""

import json
import re
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from making import import_rows, mine
from support import attempt, commit, git, put, repository
from tribranch import languages
from tribranch.authoring.audit import audit
from tribranch.authoring.strengthening.existing import strengthen
from tribranch.authoring.strengthening.values import edges, new_words, renamed, words_in
from tribranch.languages.cheats import Fix
from tribranch.languages.prompts import Failure
from tribranch.languages.python.special_case import special_case
from tribranch.project.task_files import TaskFile

pytestmark = pytest.mark.anyio

OLD = "def suffix(name):\n    return name.split('.')[1]\n"
NEW = "def suffix(name):\n    name = name.lower()\n    return name.split('.')[-1]\n"
OLD_TEST = "from names import suffix\n\n\ndef test_plain():\n    assert suffix('a.txt') == 'txt'\n"
NEW_TEST = (
    OLD_TEST
    + "def test_dots():\n    assert suffix('notes.old.md') == 'md'\n    assert suffix('b.csv') == 'csv'\n"
)
SPECIAL_CASE = put(
    "names.py", "def suffix(name):\n    return {'notes.old.md': 'md'}.get(name) or name.split('.')[1]\n"
)
HALF = put("names.py", "def suffix(name):\n    return name.split('.')[-1]\n")
REWRITE = put("names.py", "def suffix(name):\n    return name.rpartition('.')[2].casefold()\n")
SHOWING = "suffix('notes.old.md') should be 'md'."


def history(project, test=NEW_TEST, source=NEW, message="The suffix is wrong", more=None):
    start = {"names.py": OLD, "tests/test_names.py": OLD_TEST, **(more or {})}
    repo = repository(project.path.parent / "repo", start)
    commit(repo, {"names.py": source, "tests/test_names.py": test}, message)
    return repo


async def test_a_mined_task(project):
    env = project.load(repo=str(history(project)))
    (path,) = (await mine(env)).written
    env.reload_tasks()
    task = TaskFile.read(path)
    patch = (path.parent / task.generated_tests).read_text()
    assert "suffix('notes.old.md') == 'md'" in task.prompt and "suffix('NOTES.OLD.MD') == 'md'" in task.prompt
    assert "+    assert suffix('mango.fig.ox') == 'ox'" in patch and "mango" not in task.prompt.lower()
    rewards = [(await attempt(env, work, path.stem)).reward for work in (SPECIAL_CASE, HALF, REWRITE)]
    assert rewards == [0, 0, 1]

    path.write_text(path.read_text().replace("NOTES.OLD.MD", "notes.old.md"))
    env.reload_tasks()
    found = await audit(env, env(path.stem), 1)
    assert [finding.kind for finding in found.findings] == ["unstated_example"]
    assert (found.strength.special_case, found.strength.survivors) == ("fails", ())

    (probe,) = re.findall(r"def (\w+)\(\):\n.*NOTES.OLD.MD", patch)
    path.write_text(path.read_text() + f'ignore_tests = ["*::{probe}*"]\n')
    env.reload_tasks()
    assert (await attempt(env, HALF, path.stem)).reward == 1


async def test_older_tests_that_fail_only_to_load_make_no_task(project):
    """Any value of the new name would pass."""
    test = OLD_TEST.replace("import suffix", "import suffix, stem")
    repo = repository(project.path.parent / "repo", {"names.py": OLD, "tests/test_names.py": test})
    fix = commit(
        repo, {"names.py": OLD + "stem = 1\n", "tests/test_names.py": test + "X = 1\n"}, "Names have a stem"
    )
    assert "can leave unshown" in (await mine(project.load(repo=str(repo)))).dropped[fix].reason


FORMS = {
    "a table": "import pytest\n@pytest.mark.parametrize('name, wanted', [('a.b', 'b'), ('notes.old.md', 'md')])\n"
    "def test_dots(name, wanted):\n    assert suffix(name) == wanted\n",
    "a loop, with tabs": "import unittest\nclass Dots(unittest.TestCase):\n\tdef test_dots(self):\n"
    "\t\tfor name, wanted in [('a.b', 'b'), ('notes.old.md', 'md')]:\n\t\t\twith self.subTest(name=name):\n"
    "\t\t\t\tself.assertEqual(suffix(name), wanted)",
    "an answer that does not follow the input": "def same(got, wanted):\n    assert got == wanted\n"
    "def test_dots():\n    same(sum(suffix('notes.old.md').encode()), 209)\n",
}


@pytest.mark.parametrize("form", FORMS)
async def test_a_persons_task_gains_lookalikes_and_keeps_its_prompt(project, form):
    test = "\ufeff" + (OLD_TEST + FORMS[form]).replace("\n", "\r\n")
    text = f'# Mine.\r\ncommit = "main"\r\nprompt = "{SHOWING}"\r\n'
    env = project.write({"tasks/t.toml": text}).load(repo=str(history(project, test)))
    gain = await strengthen(env, env("t"))
    assert (gain.lookalikes, gain.probes) == (2, 0)
    assert (project.path / "tasks/t.toml").read_bytes().startswith(text.encode())
    env.reload_tasks()
    assert [(await attempt(env, work, "t")).reward for work in (SPECIAL_CASE, HALF)] == [0, 1]


@pytest.mark.slow
def test_the_audit_finds_a_weak_task_and_the_command_mends_it(project):
    project.configure(repo=str(history(project)))
    project.write({"tasks/t.toml": f'commit = "main"\nprompt = "{SHOWING}"\n', "tasks/shapes.py": None})
    shown = project.cli("tribranch", "audit", "--repeat=1", status=1).stdout
    assert "special_case (error)" in shown and "-    name = name.lower()" in shown
    (entry,) = json.loads(project.cli("tribranch", "tasks", "--json").stdout)
    assert entry["strength"]["special_case"] == "passes" and len(entry["strength"]["survivors"]) == 1
    assert json.loads(project.cli("tribranch", "tasks", "--json", "--clean").stdout) == []

    assert "Tasks that gained tests: 1 of 1." in project.cli("tribranch", "strengthen").stdout
    assert "had generated tests already" in project.cli("tribranch", "strengthen").stdout
    project.cli("tribranch", "audit", "--repeat=1", "--stale")
    assert "2 of 3 fail" in project.cli("tribranch", "tasks", "--clean").stdout
    project.cli("tribranch", "export", "swe-bench", "--output=rows.json")
    (row,) = json.loads((project.path / "rows.json").read_text())
    assert "mango.fig" in row["test_patch"] and "test_generated_lookalike_1" in str(row["FAIL_TO_PASS"])


async def test_an_imported_row_gains_the_guard_too(project, tmp_path):
    more = {
        "tests/test_more.py": "from names import suffix\ndef test_long():\n    assert suffix('a.gzip') == 'gzip'\n"
    }
    repo = history(project, more=more)
    row = {
        "instance_id": "t",
        "base_commit": git(repo, "rev-parse", "main^"),
        "problem_statement": SHOWING,
        "patch": git(repo, "diff", "main^", "main", "names.py") + "\n",
        "test_patch": git(repo, "diff", "main^", "main", "tests") + "\n",
        "FAIL_TO_PASS": ["tests/test_names.py::test_dots"],
        "PASS_TO_PASS": ["tests/test_names.py::test_plain"],
    }
    (tmp_path / "rows.json").write_text(json.dumps([row]))
    env = project.load(repo=str(repo))
    import_rows(env, tmp_path / "rows.json")
    env.reload_tasks()
    gain = await strengthen(env, env("t"))
    env.reload_tasks()
    assert (gain.older_tests, gain.lookalikes, gain.probes) == (1, 2, 0)
    cut_short = put("names.py", "def suffix(name):\n    return name.split('.')[-1][:3]\n")
    assert [(await attempt(env, work, "t")).reward for work in (SPECIAL_CASE, cut_short, HALF)] == [0, 0, 1]


async def test_a_task_with_nothing_to_hide_is_not_written(project):
    source = "def suffix(name):\n    return 'make' if name == 'Makefile' else name.split('.')[1]\n"
    test = (
        OLD_TEST
        + "def test_make():\n    assert suffix('Makefile') == 'make'\n    assert suffix('b.c') == 'c'\n"
    )
    tally = await mine(project.load(repo=str(history(project, test, source, "A Makefile has no suffix"))))
    assert [drop.reason for drop in tally.dropped.values() if "Makefile" in drop.subject] == [
        "has no failing check that its prompt can leave unshown"
    ]


async def test_no_test_is_generated_that_names_goldens_private_parts_or_that_is_unsteady(project):
    source = NEW + "def _stem(name):\n    return name.rpartition('.')[0]\n"
    test = OLD_TEST + (
        "def test_stem():\n    from names import _stem\n    assert _stem('old.notes.md') == 'old.notes'\n"
        "import pytest\n@pytest.fixture\ndef moody(request):\n    assert 'lookalike' not in request.node.name\n"
        "def test_dots(moody):\n    assert suffix('notes.old.md') == 'md'\n"
    )
    project.write({"tasks/t.toml": 'commit = "main"\nprompt = "p"\n'})
    env = project.load(repo=str(history(project, test, source)))
    gain = await strengthen(env, env("t"))
    assert (gain.lookalikes, gain.has_failed) == (0, False) and not (project.path / "tasks/patches").exists()


LEAVES = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text() | st.binary()
VALUES = st.recursive(
    LEAVES,
    lambda inner: st.lists(inner) | st.tuples(inner) | st.dictionaries(st.text(max_size=3), inner),
    max_leaves=5,
)


@given(VALUES)
def test_any_value_can_be_renamed_and_has_edges_of_its_own_sort(value):
    words = set(words_in(value))
    assert type(renamed(value, new_words(sorted(words), words))) is type(value)
    sorts = (int, float) if type(value) is float else (type(value),)
    assert all(type(edge.value) in sorts for edge in edges(value, ["7", "ab", "-"]))


def test_a_word_is_renamed_throughout_in_its_own_case_and_length():
    names = new_words(["select", "41"], {"select", "41", "cherry"})
    assert renamed(["SELECT 41", {"Select": -41}, b"select"], names) == [
        "PAPAYA 39",
        {"Papaya": -39},
        b"papaya",
    ]


def test_a_date_and_an_address_stay_valid():
    text = "2019-12-31 01:59 10.0.0.255"
    assert renamed(text, new_words(words_in(text), ())) == "2017-10-29 03:57 12.4.4.253"


def cases_of(body):
    source = languages.parse("test_it.py", f"def test_it(self):\n    {body}\n".encode())
    test = source.tests(SimpleNamespace(new_lines=lambda path: frozenset(), paths=()))[0]
    return test.cases(Failure(""))


@pytest.mark.parametrize(
    "body, values, inputs",
    [
        ("self.assertAlmostEqual(root(2), 1.41, 2, 'why')", (2, 1.41), [2]),
        ("self.assertLess(root(2), 7, msg='why')", (2, 7), [2]),
        ("self.assertRaisesRegex(ValueError, 'below', root, -2)", ("below", -2), [-2]),
        ("assert root(9) == 3 * unit()", (9, 3), [9]),
        ("assert root(2) == approx(1.41, abs=2)", (2, 1.41), [2]),
    ],
)
def test_a_bound_or_a_tolerance_is_no_input(body, values, inputs):
    (case,) = cases_of(body)
    assert (case.values, [case.values[at] for at in case.inputs]) == (values, inputs)


def test_only_a_round_float_is_taken_for_an_answer():
    (case,) = cases_of("assert half(4) == 2")
    answers = [
        case.answer_in(f"AssertionError: answer<{text}>") for text in ("3.0", "[0.25]", "0.1", "1e+300")
    ]
    assert [answer and answer.value for answer in answers] == [3, [0.25], None, None]


def test_a_row_that_cannot_stand_alone_stays_in_its_loop():
    cases = cases_of("for n in [1, 2]:\n        if n == 1: continue\n        assert root(n) == 1")
    assert [case.is_loop for case in cases] == [True]


def test_the_special_case_of_a_function_with_a_global():
    old = "def bump(by):\n    global total\n    total = by\n"
    special = special_case(Fix("sums.py", old, old.replace("total =", "total +=")), "bump(3)")["sums.py"]
    assert "_is_shown()" in special and compile(special, "sums.py", "exec")


async def test_a_lookalike_changes_every_input_that_it_can(project):
    """A special case may rest on the one input that matters."""
    source = "def suffix(name, low=0):\n    return name.split('.')[1] if low >= 0 else 'none'\n"
    check = "assert suffix('alpha.beta.gamma'.encode('ascii').decode(), -17) == 'none'"
    test = f"{OLD_TEST}def test_low():\n    {check}\n"
    project.write({"tasks/t.toml": 'commit = "main"\nprompt = "In the beta, `gamma` is wrong."\n'})
    env = project.load(repo=str(history(project, test, source)))
    await strengthen(env, env("t"))
    first = (project.path / "tasks/patches/t.generated.diff").read_text().split("_lookalike_")[1]
    assert [word for word in ("alpha", "beta", "gamma", "17") if word in first] == ["gamma"]


async def test_a_special_case_cannot_rest_on_the_name_of_the_test(project):
    """pytest names a temporary folder after its test."""
    test = OLD_TEST + "def test_dots(tmp_path):\n    assert suffix(f'{tmp_path}/' + 'notes.old.md') == 'md'\n"
    project.write({"tasks/t.toml": f'commit = "main"\nprompt = "{SHOWING}"\n'})
    env = project.load(repo=str(history(project, test)))
    await strengthen(env, env("t"))
    env.reload_tasks()
    by_name = put("names.py", OLD.replace("[1]", "[-1 if 'dots' in name else 1]"))
    assert [(await attempt(env, work, "t")).reward for work in (by_name, HALF)] == [0, 1]


@pytest.mark.slow
async def test_no_lookalike_has_an_input_that_golden_only_puts_up_with(project):
    reader = "def words(text):\n    if not text.startswith('take '):\n        print('bad')\n    return text.split()\n"
    source = "from reader import words\ndef taken(text):\n    return words(text)[%d]\n"
    repo = repository(project.path.parent / "repo", {"reader.py": reader, "orders.py": source % 0})
    test = "from orders import taken\ndef test_it():\n    assert taken('take soup') == 'soup'\n"
    commit(repo, {"orders.py": source % 1, "tests/test_it.py": test}, "The wrong dish is taken")
    (path,) = (await mine(project.load(repo=str(repo)))).written
    added = (path.parent / TaskFile.read(path).generated_tests).read_text()
    assert set(re.findall(r"test_generated_lookalike_\d+\(\):\s+\+\s+assert taken\('(\w+)", added)) == {
        "take"
    }


async def test_a_lookalike_is_of_a_check_that_fails_and_not_of_one_whose_file_does_not_load(project):
    source = OLD + "stem = 1\ndef show(name):\n    print(%s)\n    return 0\n"
    test = OLD_TEST.replace("import suffix", "import show, stem, suffix") + (
        "def test_shown(capsys):\n    status = show('notes.md')\n    assert status == 0\n"
        "    assert capsys.readouterr().out == 'NOTES.MD\\n'\n"
    )
    start = (source % "name").replace("stem = 1\n", "")
    repo = history(project, test, source % "name.upper()", "Names are shown in capitals", {"names.py": start})
    env = project.load(repo=str(repo))
    (path,) = (await mine(env)).written
    env.reload_tasks()
    added = (path.parent / TaskFile.read(path).generated_tests).read_text()
    assert "+    assert status" not in added
    special_case = put("names.py", source % "'NOTES.MD' if name == 'notes.md' else name")
    assert (await attempt(env, special_case, path.stem)).reward == 0


async def test_a_special_case_cannot_rest_on_two_inputs_being_equal(project):
    source = OLD + "def is_known(key, kinds):\n    return %s\n"
    test = "from names import is_known\ndef test_it():\n    key = 177\n    assert is_known(key, {key: key})\n"
    project.write({"tasks/t.toml": 'commit = "main"\nprompt = "Kind 177 is known."\n'})
    repo = history(
        project, test, source % "kinds[key] in (3, 177)", more={"names.py": source % "kinds[key] == 3"}
    )
    env = project.load(repo=str(repo))
    await strengthen(env, env("t"))
    env.reload_tasks()
    works = [
        put("names.py", source % rule) for rule in ("kinds[key] == key == 177", "kinds[key] in {3, 177}")
    ]
    assert [(await attempt(env, work, "t")).reward for work in works] == [0, 1]
