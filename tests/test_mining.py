"""Task files, and `tribranch mine`."""

import signal
import tomllib
import uuid

import pytest
from hypothesis import given
from hypothesis import strategies as st

from making import mine, written_by_people
from support import FIX, IMPORTS, MENDED, NEW_TESTS, START, Project, attempt, commit, git, repository, until
from toy_languages import language_repository, warmed
from tribranch import UsageError
from tribranch.authoring.job import Job
from tribranch.authoring.sources.history import CommitFilter
from tribranch.authoring.sources.triage import Triage
from tribranch.authoring.validate import validate
from tribranch.project.task_files import TaskFile
from tribranch.task.suite import Suite
from tribranch.task.task import Trees
from tribranch.verify import deciding
from tribranch.verify.trial import Trial


@pytest.mark.anyio
async def test_a_task_file_is_a_scenario(project):
    text = '\ufeffbaseline = "main"\r\ntest = "test"\r\ngolden = "golden"\r\nprompt = "Mend {it}."\r\nhints = "Multiply."\r\n'
    env = project.write({"tasks/area.toml": text}).load()
    assert [(await attempt(env, work, "area")).reward for work in (FIX, "true")] == [1, 0]
    async with env.episode("area", hints_enabled=True) as episode:
        assert episode.prompt.endswith("Mend {it}.\n\nHints:\n- Multiply.\n")


@pytest.mark.anyio
async def test_an_empty_name_of_a_patch_is_none(project):
    text = 'baseline = "main"\nbaseline_patch = ""\ntest = "test"\ngolden = "golden"\nprompt = "Mend it."'
    assert (await attempt(project.write({"tasks/area.toml": text}).load(), FIX, "area")).reward == 1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('commit = "a"\nprompt = "p"\nhint = "h"', "unknown key 'hint'. Did you mean 'hints'"),
        ('commit = "a"', "the key 'prompt' is missing"),
        ('test = "a"\nprompt = "p"', "either `commit`"),
    ],
)
def test_a_bad_task_file_is_refused(project, text, message):
    with pytest.raises(UsageError, match=message):
        project.write({"tasks/bad.toml": text}).load()


@given(st.text(st.characters(codec="utf-8") | st.sampled_from("\"'\\\n\r\x7f")).map("x{}\n".format))
def test_any_prompt_survives_being_written(prompt):
    task = TaskFile(commit="a", prompt=prompt, ignore_tests=(prompt, "b"))
    assert TaskFile.model_validate(tomllib.loads(task.toml())) == task


MESSAGE = "Multiply the sides (#12)\n\nBroken since 1a2b3c4d, says ann@example.test: https://example.test/1\n\nSigned-off-by: Ann <ann@example.test>\n"


@pytest.fixture
def history(tmp_path):
    repo = repository(tmp_path / "history", START)
    commit(
        repo,
        {"shapes/plane.py": MENDED, "tests/test_new.py": NEW_TESTS + "def test_never(): assert 0\n"},
        MESSAGE,
    )
    commit(repo, {"README": "words"})
    commit(
        repo,
        {"shapes/plane.py": MENDED + "TIDY = 1\n", "tests/test_idle.py": IMPORTS + "def test_it(): pass\n"},
        "Tidy",
    )
    git(repo, "checkout", "-qb", "side")
    commit(repo, {"shapes/solid.py": "def cube(n):\n    return n**3\n"}, "Add cube")
    commit(
        repo,
        {"tests/test_solid.py": "from shapes.solid import cube\ndef test_cube(): assert cube(2) == 8\n"},
        "Test it",
    )
    git(repo, "checkout", "-q", "main")
    git(repo, "merge", "-q", "--no-ff", "side", "-m", "Merge branch 'side'")
    return repo


@pytest.mark.slow
def test_mining_writes_valid_tasks_and_a_second_run_adds_only_what_is_new(project, history):
    state = git(history, "for-each-ref") + git(history, "status", "-s")
    project.cli("tribranch", "mine", history, "--limit", "1")
    (merged,) = project.path.glob("tasks/*.toml")
    assert (
        TaskFile.read(merged).prompt.startswith("Add cube\n\n## ")
        and "`cube(n)` is new" in merged.read_text()
    )
    merged.write_text(merged.read_text().replace("Add cube", "Edited"))

    shown = project.cli("tribranch", "mine", history).stdout
    assert (
        "New tasks in tasks/: 1," in shown
        and "is a task already" in shown
        and "has no test that fails before" in shown
    )
    task = TaskFile.read(next(project.path.glob("tasks/multiply-the-sides-*.toml")))
    assert task.draft and task.prompt.startswith("Multiply the sides\n\n## What happens")
    assert (task.kind, task.size, task.touches) == ("fix", 2, ("shapes/plane.py::area",))
    assert (len(written_by_people(task.fail_to_pass)), task.ignore_tests) == (
        2,
        ("tests/test_new.py::test_never",),
    )
    assert task.test_files == ("tests/test_new.py", "tests/test_old.py")
    assert "Edited" in merged.read_text() and state == git(history, "for-each-ref") + git(
        history, "status", "-s"
    )
    assert "3 of 3 tasks are valid" in project.cli("imagectl", "-v").stdout


ORDERED = """\
from shapes import plane
def test_first():
    plane.ready = True
def test_alone():
    assert plane.area(2, 5) == 10 or plane.ready
def test_without_the_other_file():
    assert plane.area(2, 5) == 10 or plane.imported
def test_oblong():
    assert plane.area(3, 5) == 15
def test_last():
    pass
"""


@pytest.mark.anyio
async def test_a_test_that_fails_only_when_it_runs_alone_is_not_fail_to_pass(project, tmp_path):
    repo = repository(
        tmp_path / "repo", START | {"tests/test_order.py": ORDERED.partition("def test_alone")[0]}
    )
    commit(
        repo,
        {"tests/test_other.py": "from shapes import plane\nplane.imported = True\ndef test_it(): pass\n"},
    )
    commit(repo, {"shapes/plane.py": MENDED, "tests/test_order.py": ORDERED}, "Multiply")
    tally = await mine(project.load(repo=str(repo)))
    task = TaskFile.read(tally.written[0])
    assert (written_by_people(task.fail_to_pass), task.ignore_tests) == (
        ("tests/test_order.py::test_oblong",),
        (),
    )


BOTH_WAYS = """\
import pytest
@pytest.fixture(params=["quick", "careful"])
def mode(request):
    return request.param
"""


@pytest.mark.anyio
async def test_a_test_whose_fixture_has_parameters_is_an_example(project, tmp_path):
    repo = repository(tmp_path / "repo", START | {"tests/conftest.py": BOTH_WAYS})
    test = "from shapes import area\ndef test_oblong(mode):\n    assert area(3, 5) == 15\n"
    commit(repo, {"shapes/plane.py": MENDED, "tests/test_new.py": test}, "Multiply the sides")
    (path,) = (await mine(project.load(repo=str(repo)))).written
    assert "# With mode, as in the other tests:\nassert area(3, 5) == 15" in TaskFile.read(path).prompt


OLDER = """\
import datetime, pytest
def test_slow(): pass
def test_never(): assert 0
@pytest.mark.parametrize("now", [str(datetime.date.today())])
def test_dated(now): pass
"""


@pytest.mark.anyio
async def test_a_slow_suite_runs_once_for_neighbouring_commits(project, tmp_path, monkeypatch):
    """The newest is mined first, and passes the tests of the others. The second also changes a helper."""
    source = ""
    tests = "import sums\nONE = 1\n" + OLDER
    repo = repository(tmp_path / "repo", {"sums.py": source, "test_sums.py": tests})
    for n in (2, 3, 4):
        source += f"def times{n}(x):\n    return x * {n}\n"
        tests += f"def test_{n}():\n    assert sums.times{n}(10) == {n}0\n"
        tests = tests.replace("ONE = 1\n", "ONE = 1.0\n") if n == 3 else tests
        commit(repo, {"sums.py": source, "test_sums.py": tests}, f"Add times{n}, which multiplies by {n}")
    monkeypatch.setattr("tribranch.verify.stages.SLOW_SECONDS", 0)
    reports = []
    monkeypatch.setattr(Trial, "run", recording(Trial.run, reports))
    env = project.load(repo=str(repo))
    tally = await mine(env)
    assert len([one for one in reports if "test_sums.py::test_slow" in one.passed]) == 1
    assert len(tally.written) == 3
    env = project.load(repo=str(repo))
    for path in tally.written:
        assert TaskFile.read(path).ignore_tests == ("test_sums.py::test_dated", "test_sums.py::test_never")
        checked = await validate(env, env(path.stem))
        assert not checked.problem and "test_sums.py::test_slow" in checked.golden.verdicts[0].pass_to_pass


@pytest.mark.anyio
async def test_a_neighbours_pass_does_not_excuse_a_test_that_was_seen_to_fail(project, tmp_path, monkeypatch):
    repo = repository(tmp_path / "repo", START)
    early = "def test_early():\n    from shapes.plane import LIMIT\n"
    commit(repo, {"shapes/plane.py": MENDED, "tests/test_new.py": NEW_TESTS + early}, "Multiply the sides")
    limit = "from shapes import plane\ndef test_limit():\n    assert plane.limited(12) == 9\n"
    limited = f"{MENDED}LIMIT = 9\ndef limited(n):\n    return min(n, LIMIT)\n"
    commit(repo, {"shapes/plane.py": limited, "tests/test_limit.py": limit}, "Add limited, which stops at 9")
    monkeypatch.setattr("tribranch.verify.stages.SLOW_SECONDS", 0)
    *_, older = (await mine(project.load(repo=str(repo)))).written
    assert TaskFile.read(older).ignore_tests == ("tests/test_new.py::test_early",)


def test_a_pass_counts_for_nothing_where_a_package_that_the_commit_names_is_lost(project, tmp_path):
    repo = repository(tmp_path / "repo", {"test_a.py": "def test_a():\n    'It may use lxml.'\n"})
    workspaces = project.load(repo=str(repo)).workspaces
    trees = Trees(*workspaces.mirror.pin("main") * 3)

    def on(lock):
        runtime = workspaces.runtime.model_copy(update={"lock": lock})
        return Trial(workspaces.on(runtime), trees, Suite(test_files=("test_a.py",)))

    first = on("lxml==5.0\nsix==1.16\n")
    deciding.note(first, first.run(first.golden.changes).model_copy(update={"seconds": 100}))
    assert deciding.spared(on("lxml==4.9\n")) == ("test_a.py::test_a",)
    assert deciding.spared(on("six==1.16\n")) == ()


def recording(function, results):
    def recorded(*arguments, **options):
        results.append(function(*arguments, **options))
        return results[-1]

    return recorded


def chosen(repo, **wanted):
    job = Job(Project(repo.parent / f"project-{uuid.uuid4().hex}", repo=str(repo)).load())
    triage = Triage(job, max_size=400)
    found = triage.preview(triage.choose(CommitFilter(**wanted)))
    reasons = {drop.subject: drop.reason for drop in job.tally.dropped.values()}
    return [candidate.subject for candidate, _ in found], reasons


def test_a_part_of_history(history):
    assert chosen(history)[0] == ["Merge branch 'side'", "Tidy", "Multiply the sides (#12)"]
    assert chosen(history, until="main~2")[0] == ["Multiply the sides (#12)"]
    assert chosen(history, since="main~2", until="main~1")[0] == ["Tidy"]
    assert chosen(history, commits=["main~1"])[0] == ["Tidy"]
    assert chosen(history, paths=["shapes/solid.py"], since="2001-01-01")[0] == ["Merge branch 'side'"]
    assert chosen(history, until="2001-01-01") == chosen(history, since="main") == ([], {})
    with pytest.raises(UsageError, match="--until takes a date"):
        chosen(history, until="recent")


def test_one_change_is_one_candidate_and_chores_are_none(tmp_path):
    repo, fix = (
        repository(tmp_path / "repo", START),
        {"shapes/plane.py": MENDED, "tests/test_new.py": NEW_TESTS},
    )
    git(repo, "checkout", "-qb", "stable")
    commit(repo, fix, "The fix")
    commit(repo, {"VERSION": "2"})
    git(repo, "checkout", "-qb", "old", "main")
    commit(repo, {"shapes/plane.py": "# Older.\n\n" + START["shapes/plane.py"]})
    commit(repo, fix | {"shapes/plane.py": "# Older.\n\n" + MENDED}, "Its backport")
    git(repo, "checkout", "-q", "main")
    git(repo, "merge", "-q", "--no-ff", "stable", "-m", "Its merge")
    commit(
        repo,
        {"shapes/version.py": "V = 2\n", "tests/test_version.py": "def test_it(): pass\n"},
        "Release 2.0",
    )
    commit(
        repo, {"shapes/all.py": "x = 1\n" * 401, "tests/test_all.py": "def test_all(): pass\n"}, "Everything"
    )
    found, dropped = chosen(repo)
    assert len(found) == 1 and found[0] in ("The fix", "Its backport")
    assert dropped["Its merge"] == "is the same change as another commit"
    assert (dropped["Release 2.0"], dropped["Everything"]) == ("is a chore, by its subject", "is too large")


def test_a_fix_may_lie_in_what_the_code_uses_and_a_test_amid_the_product(tmp_path):
    inline = "pub fn one() -> u8 { %d }\n#[test]\nfn is_one() { assert!(one() > %d) }\n"
    repo = repository(tmp_path / "repo", START | {"src/lib.rs": inline % (1, 0)})
    commit(repo, {"shapes/area.sql": "select 1", "tests/test_new.py": NEW_TESTS}, "A query")
    commit(repo, {"docs/area.html": "-", "tests/test_more.py": "def test_it(): pass\n"}, "A page")
    commit(repo, {"src/lib.rs": inline % (2, 1)}, "A unit test")
    commit(repo, {"src/lib.rs": inline % (3, 1)}, "No test")
    commit(repo, {"src/lib.rs": inline % (3, 2)}, "Only a test")
    commit(repo, {"src/lib.rs": "// One.\n" + inline % (3, 1)}, "Only a comment")
    assert sorted(chosen(repo)[0]) == ["A query", "A unit test"]


@pytest.mark.slow
def test_a_dry_run_writes_nothing_and_a_drop_can_be_looked_up(project, history):
    project.configure(repo=str(history))
    assert "Commits that would be tried: 3." in project.cli("tribranch", "mine", "--dry-run").stdout
    assert not list(project.path.glob("tasks/*.toml")) and not (project.path / "runs").exists()
    commit(
        history, {"shapes/more.py": "A = 1\n", "tests/test_more.py": "def test_it(): assert 0, 'the cause'\n"}
    )
    project.cli("tribranch", "mine", "--commits", "main")
    said = project.cli("tribranch", "mine", "--why", "main", "main~2").stdout
    assert (
        "do not run, even with the fix" in said
        and "the cause" in said
        and "(Tidy) has not been tried" in said
    )


@pytest.mark.slow
@pytest.mark.parametrize("stop", ["Ctrl-C", "budget"])
def test_mining_that_is_stopped_keeps_its_tasks_and_says_so(project, tmp_path, stop):
    repo = repository(tmp_path / "repo", START)
    commit(
        repo,
        {"shapes/slow.py": "A = 1\n", "tests/test_slow.py": "import time\ndef test_it(): time.sleep(500)\n"},
    )
    commit(
        repo,
        {"shapes/plane.py": MENDED, "tests/test_new.py": NEW_TESTS, "tests/test_slow.py": None},
        "Multiply",
    )
    budget = ["--max-minutes=0.5"] * (stop == "budget")
    with project.start("tribranch", "mine", str(repo), "--max-parallel=1", *budget) as process:
        until(lambda: any(project.path.glob("tasks/*.toml")))
        if not budget:
            process.send_signal(signal.SIGINT)
        shown, errors = process.communicate(timeout=120)
    assert (
        "New tasks in tasks/: 1, from 2 candidates. 1 were not tried." in shown and "Traceback" not in errors
    )
    assert process.returncode == (0 if budget else 130)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["go", "rust", "node"])
def test_other_languages_are_mined_and_audit_clean(tmp_path, name):
    repo = language_repository(tmp_path / "repo", name)
    git(repo, "merge", "-q", "--squash", "test", "golden")
    commit(repo, {}, "Mend the area")
    project = warmed(Project(tmp_path / "project", repo=str(repo)), name)
    assert "New tasks in tasks/: 1," in project.cli("tribranch", "mine").stdout
    assert "1 of 1 tasks are clean" in project.cli("tribranch", "audit", "--repeat", "1").stdout
