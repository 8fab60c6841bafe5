"""What format 1 stored still opens. Commit d73dd53 wrote tests/released; only the path in run.json is made up."""

import os
import shutil

import pytest

from support import MENDED, NEW_TESTS, ROOT, START, cli, commit, git, read_json, repository

AT_NOON = {f"GIT_{who}_DATE": "1700000000 +0000" for who in ("AUTHOR", "COMMITTER")}
EVALUATE = ("tribranch", "eval", "--agent=agent:work", "--output=run")


def history(path):
    """The repository that the stored files are about. Fixed dates give it the same hashes every time."""
    with pytest.MonkeyPatch.context() as patch:
        for name, value in (AT_NOON | {"GIT_CONFIG_GLOBAL": os.devnull}).items():
            patch.setenv(name, value)
        repository(path, START)
        commit(path, {"shapes/plane.py": MENDED, "tests/test_new.py": NEW_TESTS}, "Multiply the sides")
    return path


@pytest.fixture
def stored(tmp_path):
    folder = shutil.copytree(ROOT / "tests/released", tmp_path / "stored")
    git(folder, "clone", "-q", history(folder / "repo"), "set/repo")
    return folder


@pytest.mark.slow
def test_a_run_of_a_mined_task_resumes_in_its_own_project(stored):
    project = stored / "project"
    files = {path: path.read_bytes() for path in project.glob("run/*/attempt_1/*")}
    assert len(files) == 5
    cli(*EVALUATE, "--group=2", cwd=project)
    assert {path: path.read_bytes() for path in files} == files
    assert "rewards that changed: 0" in cli("tribranch", "regrade", "run", cwd=project).stdout
    summary = read_json(project / "run/summary.json")
    assert (summary["graded"], summary["errored"], summary["mean_reward"]) == (2, 0, 1)


def test_a_run_still_refuses_what_would_change_its_meaning(stored):
    done = cli(*EVALUATE, "--group=2", cwd=stored / "project", status=2, TRIBRANCH_BASH_TIMEOUT="7")
    assert "the setting `bash_timeout` changed" in done.text


def test_a_run_exports_with_its_transcript(stored):
    cli("tribranch", "export", "rollouts", "project/run", "--output=rollouts.jsonl", cwd=stored)
    row = read_json(stored / "rollouts.jsonl")
    assert row["reward"] == 1
    assert [message["role"] for message in row["messages"]] == ["user", "assistant", "tool", "assistant"]


@pytest.mark.slow
def test_the_results_of_a_dataset_resume(stored):
    result = stored / "set/runs/oracle/repo.task-1/attempt_1/result.json"
    before = result.read_bytes()
    cli("tribranch", "run-evals", "-d", "set", "--agent=oracle", "-n", "2", cwd=stored)
    assert result.read_bytes() == before
    assert read_json(stored / "set/runs/oracle/eval_results.json") == {
        "repo.task-1:attempt_1": True,
        "repo.task-1:attempt_2": True,
    }
