"""What trainers use: token ids, the blocking API, and the adapters."""

import importlib.util
import inspect
import json
import random
import sys

import pytest

from fake_model import bash
from support import FIX, OFFLINE, ROOT, need, read_json, sh
from tribranch import TaskError
from tribranch.agents.trajectory import AgentInfo, Step, Trajectory
from tribranch.runs.transcript import TranscriptFile
from tribranch.trainers import trl

BROKEN = """
from env import env, make_prompt, setup_task
@env.scenario("broken")
async def broken():
    setup_task("broken", "main", "test", "golden")
    yield make_prompt("Mend area().")
    raise OSError("the grader's service is down")
"""


@pytest.mark.parametrize("like", ["vllm", "sglang"])
@pytest.mark.slow
def test_tokens_are_kept_as_sent_and_joined_where_they_extend(project, service, like):
    turns = [
        ([1, 2], [3, 4]),
        ([1, 2, 3, 4, 5], [6]),
        ([1, 2, 34, 5, 6, 7], [8]),
        ([1, 2, 3, 4, 5, 6, 9], [10]),
    ]
    replies = [bash(FIX), bash("true"), bash("true"), {"text": "Done."}]
    service.script = [
        reply | {"tokens": tokens, "like": like} for reply, tokens in zip(replies, turns, strict=True)
    ]
    project.cli("tribranch", "eval", "--model", "local", "--tokens", "--output", "run")
    assert "several rows" in project.cli("tribranch", "export", "tokens", "run", "--output", "t.jsonl").text
    first, second = map(json.loads, (project.path / "t.jsonl").read_text().splitlines())
    assert (first["input_ids"], first["loss_mask"]) == ([1, 2, 3, 4, 5, 6, 9, 10], [0, 0, 1, 1, 0, 1, 0, 1])
    assert first["logprobs"] == [0, 0, -0.03, -0.04, 0, -0.06, 0, -0.1]
    assert (second["input_ids"], second["loss_mask"]) == ([1, 2, 34, 5, 6, 7, 8], [0] * 6 + [1])
    assert {(row["reward"], row["group_id"]) for row in (first, second)} == {(1, "shapes")}


@pytest.mark.slow
def test_a_server_without_token_ids_stops_the_run(project, service):
    done = project.cli(
        "tribranch", "eval", "--model", "local", "--tokens", "--group", "9", "--max-parallel", "1", status=1
    )
    assert "the server sent none" in done.text and len(service.requests) == 1


def test_the_transcript_is_whole_at_every_step_and_writes_little(tmp_path):
    chance, path, steps = random.Random(0), tmp_path / "trajectory.json", []
    file, agent = (
        TranscriptFile(path, lambda text: text.replace("secret", "x")),
        AgentInfo(name="a", version="1"),
    )

    def written():
        with open("/proc/thread-self/io") as counts:
            return int(counts.read().split()[3])

    before = written()
    for number in range(1, 300):
        steps[len(steps) - chance.choice([0, 0, 1]) :] = [
            Step(step_id=number, source="agent", message="é" * chance.randrange(2000))
        ]
        file.save(
            trajectory := Trajectory(
                session_id="s", agent=agent, steps=tuple(steps), final_metrics={"n": number}
            )
        )
        assert Trajectory.model_validate_json(path.read_bytes()) == trajectory
    file.close()
    assert list(tmp_path.iterdir()) == [path] and written() - before < 5 * path.stat().st_size


def test_the_blocking_api(project):
    with project.write({"tasks/broken.py": BROKEN}).load().blocking() as session:
        with session.episode("shapes", hints_enabled=True) as episode:
            assert (
                "Multiply." in episode.prompt and episode.call_tool("bash", command=FIX + "echo hi") == "hi"
            )
            assert episode.grade().reward == 1 and b"+    return width * height" in episode.patch()
        with pytest.raises(TaskError, match="nowhere"):
            session.episode("shapes", base="nowhere")
        forgotten = session.episode("shapes")
    forgotten.close()


@pytest.mark.anyio
@pytest.mark.slow
async def test_the_trl_environment_keeps_trls_contract(project):
    env = project.write({"tasks/broken.py": BROKEN}).load()
    with env.blocking() as session:
        rollout = trl.environment_factory(session)()
        public = [name for name, _ in inspect.getmembers(type(rollout), inspect.isfunction) if name[0] != "_"]
        assert public == ["bash", "editor", "get_reward", "reset"]
        assert list(inspect.signature(rollout.bash).parameters) == ["command", "restart"]
        assert "\nArgs:\n    command: The command to run." in rollout.bash.__doc__
        rewards = {}
        for row in [*trl.rows(env), {"scenario": "shapes", "args": {"base": "nowhere"}}]:
            rollout.reset(**row)
            await rollout.bash(command=FIX)
            rewards[row["scenario"], "args" in row] = rollout.get_reward()
    assert rewards == {("shapes", False): 1, ("broken", False): None, ("shapes", True): None}


@pytest.mark.slow
def test_inspect_scores_a_solution_and_drops_a_fault(project):
    need(importlib.util.find_spec("inspect_ai"), "the inspect extra is not installed")
    project.write({"tasks/broken.py": BROKEN})
    assert json.loads(
        sh(*OFFLINE, sys.executable, ROOT / "tests/peers/inspect_eval.py", cwd=project.path).splitlines()[-1]
    ) == {
        "scores": {"broken": None, "shapes": 1},
        "mean": 1,
    }


def test_verifiers_scores_a_solution_and_drops_a_fault_in_a_run_of_ours(project, peer):
    project.write({"tasks/broken.py": BROKEN})
    sh(*OFFLINE, sys.executable, ROOT / "tests/peers/verifiers_eval.py", peer("verifiers"), cwd=project.path)
    (lines,) = project.path.glob("outputs/**/traces.jsonl")
    traces = [trace for line in lines.read_text().splitlines() for trace in json.loads(line)["traces"]]
    scores = {
        t["task"]["data"]["id"]: t["rewards"]["hidden_tests"]["score"] if t["ok"] else None for t in traces
    }
    assert scores == {"broken": None, "shapes": 1}
    summary = read_json(project.path / "run/summary.json")
    assert (summary["graded"], summary["errored"], summary["mean_reward"]) == (1, 1, 1)
