"""Runs resume, refuse to mix, and lose nothing that was paid for."""

import json
import random
import signal
import time

import pytest

from fake_model import fails
from submissions import WRONG
from support import FIX, MENDED, NEW_TESTS, SHAPES_TASK, START, commit, git, read_json, repository, until
from tribranch import UsageError
from tribranch.base.output import folder_name
from tribranch.project.taskset import read_taskset
from tribranch.runs.store import Run

EVAL = ("tribranch", "eval", "--model", "gpt-4o", "--output", "run")


@pytest.mark.slow
def test_killed_at_random_points_and_resumed(project, service):
    dice, run, command = (
        random.Random(7),
        Run(project.path / "run"),
        (*EVAL, "--group", "8", "--max-parallel", "2"),
    )
    saved = {}

    def progress():
        return len(service.requests), len(list(run.path.glob("*/*/submission.json")))

    for milestone in (0, 1, 0, 1):  # a new request, or a new submission
        before = progress()[milestone]
        with project.start(*command) as process:
            until(
                lambda m=milestone, before=before: progress()[m] > before or process.poll() is not None, 120
            )
            time.sleep(dice.uniform(0, 0.4))
            process.kill()
        saved |= {
            path: path.stat().st_mtime_ns
            for path in run.path.glob("*/*/submission.json")
            if path not in saved
        }
    time.sleep(0.5)  # for a request that the last process sent as it died
    asked = len(service.requests)
    project.cli(*command)
    assert len(service.requests) - asked == 2 * (8 - len(saved))
    assert saved and saved == {path: path.stat().st_mtime_ns for path in saved}
    assert [(result.attempt, result.reward) for result in run.results()] == [(n, 1) for n in range(1, 9)]
    assert len(list(run.path.glob("*/*/result*.json"))) == 8


@pytest.mark.slow
def test_errors_are_retried_and_interrupted_grading_needs_no_model(project, service):
    service.script = [fails(400)]
    command = (*EVAL, "--group", "2", "--max-parallel", "1")
    project.cli(*command, status=1)
    summary = read_json(project.path / "run/summary.json")
    assert (summary["graded"], summary["errored"], summary["mean_reward"], summary["pass_at_k"]) == (
        1,
        1,
        1,
        {"1": 1, "2": None},
    )
    (project.path / "run/shapes/attempt_2/result.json").unlink()
    service.requests.clear()
    project.cli(*command)
    assert len(service.requests) == 2
    assert read_json(project.path / "run/summary.json")["pass_at_k"] == {"1": 1, "2": 1}


def test_ctrl_c_stops_cleanly_and_a_second_writer_is_refused(project):
    project.write(
        {"slow.py": "async def work(attempt):\n    await attempt.call_tool('bash', command='sleep 600')\n"}
    )
    command = ("tribranch", "eval", "--agent", "slow:work")
    with project.start(*command) as first:
        until(lambda: any(project.path.glob("runs/*/*/*/trajectory.json")))
        assert "Another process is writing" in project.cli(*command, status=2).text
        first.send_signal(signal.SIGINT)
        errors = first.communicate(timeout=60)[1]
    assert (
        first.returncode == 130
        and "To resume: tribranch eval --agent slow:work" in errors
        and "Traceback" not in errors
    )
    assert read_json(project.path / "runs/all-slow_work/summary.json")["pending"] == 1


@pytest.mark.slow
def test_changes_are_refused_by_name_and_regrade_keeps_the_old_result(project, tmp_path):
    repo = repository(
        tmp_path / "r", START, test={"tests/test_new.py": NEW_TESTS}, golden={"shapes/plane.py": MENDED}
    )
    half = f"async def work(attempt):\n    await attempt.call_tool('bash', command={WRONG['half a fix']!r})\n"
    project.configure(repo=str(repo)).write({"half.py": half})
    command = ("tribranch", "eval", "--agent", "half:work", "--output", "run")
    project.cli(*command)
    assert "max_steps was 250, and is 5" in project.cli(*command, "--max-steps", "5", status=2).text
    assert "`network` changed" in project.cli(*command, status=2, TRIBRANCH_NETWORK="true").text
    git(repo, "checkout", "-q", "test")
    commit(repo, {"tests/more.txt": ""})
    assert "the test tree of task shapes changed" in project.cli(*command, status=2).text
    project.write(
        {"tasks/shapes.py": SHAPES_TASK.replace('["tests"],', '["tests"], "ignore_tests": ["Flat"],')}
    )
    assert "the scenario of task shapes changed" in project.cli(*command, status=2).text

    assert "rewards that changed: 1" in project.cli("tribranch", "regrade", "run").stdout
    folder = project.path / "run/shapes/attempt_1"
    assert [read_json(folder / name)["reward"] for name in ("result.1.json", "result.json")] == [0, 1]
    project.cli(*command, "--group", "2")


def test_a_folder_of_other_files_is_not_written_to(project):
    assert (
        "is not a run"
        in project.cli("tribranch", "eval", "--agent", "noop", "--output", "tasks", status=2).text
    )


@pytest.mark.slow
def test_grade_a_patch_and_work_in_the_shell(project, shapes):
    git(shapes, "diff", "main", "golden", f"--output={project.path}/fix.diff")
    assert project.cli("tribranch", "grade", "shapes", "--patch", "fix.diff").stdout.endswith("reward: 1\n")
    project.write({"dos.diff": (project.path / "fix.diff").read_bytes().replace(b"\n", b"\r\n")})
    assert project.cli("tribranch", "grade", "shapes", "--patch", "dos.diff").stdout.endswith("reward: 1\n")
    shown = project.cli("tribranch", "shell", "shapes", input=f"cat <<E\nuid $(id -u)\nE\n{FIX}exit\n").stdout
    assert "Mend area()" in shown and "uid 1000" in shown and shown.endswith("reward: 1\n")


ROWS = [
    {"env": {"name": "x"}, "scenario": "coding:a", "image": "i", "args": None},
    {"Scenario": "b", "args": {"n": 1}},
]


@pytest.mark.parametrize(
    "text", [json.dumps(ROWS, indent=2), "\ufeff" + "\r\n\r\n".join(map(json.dumps, ROWS)) + "\r\n"]
)
def test_tasksets_as_people_save_them(tmp_path, text):
    (tmp_path / "t").write_bytes(text.encode())
    assert {name: (task.scenario, task.args) for name, task in read_taskset(tmp_path / "t").items()} == {
        "a": ("coding:a", {}),
        "b": ("b", {"n": 1}),
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no tasks"),
        ("[1]", "not a JSON object"),
        ("{}\n{", "line 2"),
        ("[" * 100_000, "nested"),
        (json.dumps(ROWS[:1] * 2), "twice"),
    ],
    ids=lambda value: value[:20],
)
def test_bad_tasksets_name_their_cause(tmp_path, text, message):
    (tmp_path / "t").write_text(text)
    with pytest.raises(UsageError, match=message):
        read_taskset(tmp_path / "t")


def test_any_task_name_is_one_folder():
    names = ["../x", "..", "a/b", "a%2Fb", "run.json", "x" * 999, "x" * 998]
    folders = set(map(folder_name, names))
    assert len(folders) == len(names) and not any(
        "/" in f or "." in (f[0], f[-5:-4]) or len(f) > 255 for f in folders
    )
