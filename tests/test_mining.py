"""Task files, and `tribranch mine`."""

import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from languages import language_repository
from support import FIX, IMPORTS, MENDED, NEW_TESTS, START, Project, attempt, commit, git, repository
from tribranch import UsageError
from tribranch.project.task_files import TaskFile


@pytest.mark.anyio
async def test_a_task_file_is_a_scenario(project):
    text = '\ufeffbaseline = "main"\r\ntest = "test"\r\ngolden = "golden"\r\nprompt = "Mend {it}."\r\nhints = "Multiply."\r\n'
    env = project.write({"tasks/area.toml": text}).load()
    assert [(await attempt(env, work, "area")).reward for work in (FIX, "true")] == [1, 0]
    async with env.episode("area", hints_enabled=True) as episode:
        assert episode.prompt.endswith("Mend {it}.\n\nHints:\n- Multiply.\n")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('commit = "a"\nprompt = "p"\nhint = "h"', "unknown key 'hint'. Did you mean 'hints'"),
        ('test = "a"\nprompt = "p"', "either `commit`"),
    ],
)
def test_a_bad_task_file_is_refused(project, text, message):
    with pytest.raises(UsageError, match=message):
        project.write({"tasks/bad.toml": text}).load()


@given(st.text(st.characters(codec="utf-8") | st.sampled_from('"\\\n\r\x7f')).map("x{}".format))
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
        {"shapes/plane.py": MENDED + "# tidy\n", "tests/test_idle.py": IMPORTS + "def test_it(): pass\n"},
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


def test_mining_writes_valid_tasks_and_a_second_run_adds_only_what_is_new(project, history):
    state = git(history, "for-each-ref") + git(history, "status", "-s")
    project.cli("tribranch", "mine", history, "--limit", "1")
    (merged,) = project.path.glob("tasks/*.toml")
    assert TaskFile.read(merged).prompt == "Add cube\n\nTest it\n"
    merged.write_text(merged.read_text().replace("Add cube", "Edited"))

    shown = project.cli("tribranch", "mine", history).stdout
    assert (
        "New tasks in tasks/: 1," in shown
        and "is a task already" in shown
        and "has no test that fails before" in shown
    )
    task = TaskFile.read(next(project.path.glob("tasks/multiply-the-sides-*.toml")))
    assert (task.prompt, task.draft) == ("Multiply the sides\n\nBroken since , says :\n", True)
    assert (len(task.fail_to_pass), task.ignore_tests) == (2, ("tests/test_new.py::test_never",))
    assert task.test_files == ("tests/test_new.py", "tests/test_old.py")
    assert "Edited" in merged.read_text() and state == git(history, "for-each-ref") + git(
        history, "status", "-s"
    )
    assert "3 of 3 tasks are valid" in project.cli("imagectl", "-v").stdout


def test_filters_and_a_model_draft(tmp_path, history, service):
    project = Project(tmp_path / "own", repo=str(history))
    assert "from 0 candidates" in project.cli("tribranch", "mine", "--since", "main").stdout
    assert "--since takes a date" in project.cli("tribranch", "mine", "--since", "recent", status=2).text
    service.otherwise = {"text": "There is no way to get a cube's volume."}
    project.cli(
        "tribranch",
        "mine",
        history,
        "--path",
        "shapes/solid.py",
        "--since",
        "2001-01-01",
        "--model",
        "gpt-4o",
    )
    task = TaskFile.read(next(project.path.glob("tasks/*.toml")))
    assert (task.prompt, task.repo, len(service.requests)) == (
        "There is no way to get a cube's volume.\n",
        None,
        1,
    )


@pytest.mark.slow
@pytest.mark.parametrize("name", ["go", "rust", "node"])
def test_other_languages_are_mined_and_audit_clean(tmp_path, name):
    repo = language_repository(tmp_path / "repo", name)
    git(repo, "merge", "-q", "--squash", "test", "golden")
    commit(repo, {}, "Mend the area")
    project = Project(tmp_path / "project", repo=str(repo))
    assert "New tasks in tasks/: 1," in project.cli("tribranch", "mine").stdout
    assert "1 of 1 tasks are clean" in project.cli("tribranch", "audit", "--repeat", "1").stdout
