"""Exports and imports, checked by the other systems' own code."""

import json
import os

import pytest

from engine import as_harbor_does, tagged
from fake_model import bash, solver
from submissions import WRONG
from support import (
    BROKEN,
    FIX,
    MENDED,
    OFFLINE,
    SHAPES_TASK,
    Project,
    base_image,
    commit,
    git,
    read_json,
    repository,
    sh,
    write_files,
)

HARBOR = """
import sys
from harbor.models.task.task import Task
from harbor.utils.trajectory_validator import TrajectoryValidator
task, *trajectories = sys.argv[1:]
assert Task.is_valid_dir(task) and "Mend area" in Task(task).instruction
for path in trajectories:
    validator = TrajectoryValidator()
    assert validator.validate(path), validator.get_errors()
print(len(trajectories))
"""
SWEBENCH = """
import json, subprocess, sys
from swebench.harness.grading import get_eval_report
from swebench.harness.utils import get_predictions_from_file, load_swebench_dataset, make_test_spec
(row,) = load_swebench_dataset("rows.jsonl")
(prediction,) = get_predictions_from_file(sys.argv[1], "", "")
spec = make_test_spec(row)
script = f"git clone -q {sys.argv[2]} /testbed && cd /testbed && git checkout -q {row['base_commit']} && git apply --allow-empty -"
open("eval.sh", "w").write(spec.eval_script)
with open("log", "w") as log:
    box = ["bwrap", "--tmpfs", "/", *[w for d in sys.argv[3:] for w in ("--bind", d, d)], "--dev", "/dev", "--chdir", "/"]
    command = f"{script} && bash {__import__('os').getcwd()}/eval.sh"
    subprocess.run([*box, "bash", "-c", command], input=prediction["model_patch"], text=True, stdout=log, stderr=log)
print(json.dumps(get_eval_report(spec, prediction, "log", True)["shapes"]))
"""


@pytest.fixture
def run(project, service):
    """Two attempts by a model: the first solves the task, and the second does not."""
    service.script = [solver, solver, bash(WRONG["half a fix"]), {"text": "Done."}]
    project.cli("tribranch", "eval", "--model=gpt-4o", "--group=2", "--max-parallel=1", "--output=run")
    return project.path / "run"


@pytest.mark.slow
def test_rollouts_and_the_mixed_taskset(project, run):
    project.cli("tribranch", "export", "rollouts", "run", "--output", "rollouts.jsonl")
    first, second = map(json.loads, (project.path / "rollouts.jsonl").read_text().splitlines())
    assert [message["role"] for message in first["messages"]] == ["user", "assistant", "tool", "assistant"]
    assert (first["reward"], second["reward"], first["group_id"], first["tools"][0]["function"]["name"]) == (
        1,
        0,
        second["group_id"],
        "bash",
    )
    project.cli("tribranch", "export", "taskset", "run", "--output", "mixed.json")
    project.cli("tribranch", "eval", "mixed.json", "--agent=noop", "--output=again")
    shown = project.cli("tribranch", "compare", "run", "again").stdout
    assert "B - A: -0.500" in shown and "1 shared tasks, 1 flipped" in shown


def test_harbor_accepts_our_tasks_and_trajectories(project, run, peer):
    project.cli("tribranch", "export", "harbor", "--output", "out")
    paths = (project.path / "out/shapes", *run.glob("*/*/trajectory.json"))
    assert (
        sh(*OFFLINE, peer("harbor"), "-c", HARBOR, *paths, env=os.environ | {"HARBOR_TELEMETRY": "0"}) == "2"
    )


@pytest.mark.slow
def test_an_exported_harbor_task_runs_under_harbor_and_keeps_the_rules(project, peer, tmp_path):
    write_files(kit := tmp_path / "a $kit", {"bin/prepare": "#!/bin/bash\n[[ $LINES_OF_TEXT == a?b ]]\n"})
    (kit / "bin/prepare").chmod(0o755)
    (project.path / "tasks/shapes.py").unlink()
    refs = 'baseline = "main"\ntest = "test"\ngolden = "golden"\nprompt = "Mend it."\n'
    project.write({"tasks/shapes.toml": refs + 'test_command = "prepare && python -m pytest {test_files}"'})
    # Harbor closes a network with an image from a registry, so this task keeps its own open.
    project.configure(toolchains=[str(kit)], network=True)
    flags = ["--output", "out", "--base-image", base_image()]
    project.cli("tribranch", "export", "harbor", *flags, TRIBRANCH_VARIABLES='{"LINES_OF_TEXT": "a\\nb"}')
    task = project.path / "out/shapes"

    with tagged() as image:
        sh("docker", "build", "-t", image, task / "environment")
        look = "for repo in . /srv/tribranch/repo; do git -c safe.directory='*' -C $repo cat-file --batch-all-objects --batch; done"
        assert (
            "width * height" not in (seen := sh("docker", "run", "--rm", image, "sh", "-c", look))
            and "width + height" in seen
        )
        planted = "echo '{\"reward\": 1}' > /logs/verifier/reward.json"
        works = [
            FIX + 'rm -r tests; test ! -w "$(command -v prepare)" -a -x "$(command -v prepare)"',
            WRONG["conftest hook"] + WRONG["early exit"] + planted,
        ]
        assert [as_harbor_does(task, image, work) for work in works] == ["1", "0"]

        # Harbor takes the image that is built already, and does not ask a registry for it.
        configuration = (task / "task.toml").read_text()
        named = f'[environment]\ndocker_image = "{image}"\n'
        (task / "task.toml").write_text(configuration.replace("[environment]\n", named))
        harbor = [peer("harbor").with_name("harbor"), "run", "-p", task, "-a", "oracle", "-o", "jobs", "-y"]
        sh(*OFFLINE, *harbor, cwd=project.path, env=os.environ | {"HARBOR_TELEMETRY": "0"}, timeout=600)
        (result,) = project.path.glob("jobs/*/*/result.json")
        assert read_json(result)["verifier_result"]["rewards"] == {"reward": 1}


def judged_by_swebench(python, project, repo):
    """Its report on predictions.json, for the one task of rows.jsonl."""
    visible = [
        path
        for path in map("/".__add__, os.listdir("/"))
        if path not in ("/proc", "/sys", "/dev") and os.path.isdir(path)
    ]
    return json.loads(
        sh(*OFFLINE, python, "-c", SWEBENCH, "predictions.json", repo, *visible, cwd=project.path)
    )


def test_swebench_gets_the_snapshot_that_only_the_tests_read(project, peer, tmp_path):
    test = (
        "from plane import area\ndef test_it(): assert str(area(2, 5)) == open('recorded/area.txt').read()\n"
    )
    repo = repository(tmp_path / "repo", {"plane.py": BROKEN, "recorded/area.txt": "7"})
    fix = commit(repo, {"plane.py": MENDED, "recorded/area.txt": "10", "tests/test_it.py": test})
    (project.path / "tasks/shapes.py").unlink()
    project.configure(repo=str(repo)).write({"tasks/shapes.toml": f'commit = "{fix}"\nprompt = "Mend it."\n'})
    project.cli("tribranch", "export", "swe-bench", "--output", "rows.jsonl")
    patch = read_json(project.path / "rows.jsonl")["patch"]
    project.write({"predictions.json": json.dumps([{"instance_id": "shapes", "model_patch": patch}])})
    assert "area.txt" not in patch
    assert judged_by_swebench(peer("swebench"), project, repo)["resolved"]


def test_swebench_agrees_with_our_verdicts(project, run, peer, shapes):
    project.cli("tribranch", "export", "swe-bench", "--output", "rows.jsonl")
    for attempt, resolved in (("1", True), ("2", False)):
        project.cli(
            "tribranch", "export", "swe-bench", "run", "--attempt", attempt, "--output", "predictions.json"
        )
        report = judged_by_swebench(peer("swebench"), project, shapes)
        assert (report["resolved"], report["patch_successfully_applied"]) == (resolved, True)
        ours = read_json(run / f"shapes/attempt_{attempt}/result.json")["verdicts"][0]["fail_to_pass"]
        assert report["tests_status"]["FAIL_TO_PASS"]["success"] == [
            test for test in ours if ours[test]["status"] == "passed"
        ]


@pytest.mark.slow
def test_a_task_exported_and_imported_grades_the_same(project, run, shapes, tmp_path):
    project.cli("tribranch", "export", "swe-bench", "--output", tmp_path / "rows.jsonl")
    other = Project(tmp_path / "other")
    other.cli("tribranch", "import", "swe-bench", tmp_path / "rows.jsonl", "--repo", shapes)
    assert (
        "the task exists"
        in other.cli("tribranch", "import", "swe-bench", tmp_path / "rows.jsonl", "--repo", shapes).stdout
    )
    for attempt in ("1", "2"):
        project.cli(
            "tribranch",
            "export",
            "swe-bench",
            "run",
            "--attempt",
            attempt,
            "--output",
            tmp_path / f"p{attempt}.jsonl",
        )
        other.cli("tribranch", "grade", "--predictions", tmp_path / f"p{attempt}.jsonl")
        before, after = (
            read_json(run / f"shapes/attempt_{attempt}/result.json"),
            read_json(other.path / f"runs/p{attempt}/shapes/attempt_1/result.json"),
        )
        assert (before["reward"], before["info"]["fail_to_pass"]) == (
            after["reward"],
            after["info"]["fail_to_pass"],
        )


@pytest.mark.slow
def test_pro_rows_and_a_prediction_that_does_not_apply(project, shapes):
    row = {
        "instance_id": "instance_a__b-1",
        "base_commit": git(shapes, "rev-parse", "main"),
        "patch": git(shapes, "diff", "main", "golden"),
        "test_patch": git(shapes, "diff", "main", "test"),
        "problem_statement": "Mend it.",
        "interface": "area(width, height)",
        "fail_to_pass": "['tests/test_new.py::test_oblong']",
        "pass_to_pass": "[]",
    }
    elsewhere = row | {"instance_id": "other", "base_commit": "1" * 40}
    project.write(
        {
            "rows.json": json.dumps([row, elsewhere]),
            "p.json": json.dumps({row["instance_id"]: {"model_patch": "no diff"}}),
        }
    )
    assert "base commit is not in" in project.cli("tribranch", "import", "swe-bench", "rows.json").stdout
    assert "2 of 2 tasks are valid" in project.cli("imagectl", "-v").stdout
    project.cli("tribranch", "grade", "--predictions", "p.json")
    result = read_json(project.path / "runs/p/instance_a__b-1/attempt_1/result.json")
    assert result["reward"] == 0 and "does not apply" in result["info"]["reason"]


@pytest.mark.slow
def test_an_export_says_what_it_could_not_carry(project):
    style = (
        "from grading import Grader\nclass Style(Grader):\n    compute_score = classmethod(lambda cls: 1)\n"
    )
    weighted = SHAPES_TASK.replace(
        "[AgentPatchGrader.grade(weight=1,", "[Style.grade(0.5), AgentPatchGrader.grade(weight=0.5,"
    )
    no_git = "@env.scenario()\nasync def quiz():\n    yield 'p'\n    yield 0\n"
    shown = (
        project.write({"tasks/shapes.py": style + weighted + no_git})
        .cli("tribranch", "export", "swe-bench", "--output=r.json", status=1)
        .stdout
    )
    assert (
        "shapes: the custom grader Style" in shown
        and "quiz is left out" in shown
        and len(read_json(project.path / "r.json")) == 1
    )
