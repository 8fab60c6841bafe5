"""What trainers use: token ids, the blocking API, and the adapters."""

import asyncio
import importlib.util
import inspect
import json
import random
import statistics
import sys

import pytest

from endings import DUE, TASKS, scripted
from fake_model import bash, solver
from support import FIX, OFFLINE, ROOT, need, read_json, sh
from tribranch import TaskError
from tribranch.agents.trajectory import AgentInfo, Step, Trajectory
from tribranch.runs.store import Run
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


@pytest.mark.anyio
async def test_trl_runs_a_turns_calls_in_order_and_a_fault_outranks_other_rewards(project):
    def short(completions, **_):
        return [0.25] * len(completions)

    async def judged(completions, **_):
        return [0.125] * len(completions)

    env = project.write({"tasks/broken.py": BROKEN, "tasks/endings.py": TASKS}).load()
    with env.blocking() as session:
        rollouts = [trl.environment_factory(session)() for _ in range(3)]
        for rollout, scenario in zip(rollouts, ("done", "done", "broken"), strict=True):
            rollout.reset(scenario)
        calls = [rollouts[0].bash(command=f"echo {number} >>log; wc -l <log") for number in range(30)]
        assert await asyncio.gather(*calls) == [str(number) for number in range(1, 31)]
        said = {"role": "assistant", "content": "Done."}
        columns = {"completions": [[said], [said | {"tool_calls": [{}]}], [said]], "environments": rollouts}
        first, second, third = trl.reward_funcs(short, judged)
        assert first(**columns) == [None] * 3
        assert (second.__name__, second(**columns)) == ("short", [0.25, 0.25, None])
        assert [rollout.get_reward() for rollout in rollouts] == [1, 0.5, None]
        assert await third(**columns) == [0.125, 0.125, None]


def test_eval_gives_each_ending_its_due(project, service):
    service.otherwise = scripted(solver)
    project.write({"tasks/endings.py": TASKS, "tasks/shapes.py": None}).configure(model_retries=0)
    project.cli("tribranch", "eval", "--model", "local", "--output", "run", status=1)
    assert {result.task: result.reward for result in Run(project.path / "run").results()} == DUE


@pytest.mark.slow
def test_inspect_gives_the_rewards_that_eval_gives(project):
    need(importlib.util.find_spec("inspect_ai"), "the inspect extra is not installed")
    project.write({"tasks/broken.py": BROKEN, "tasks/endings.py": TASKS})
    printed = sh(*OFFLINE, sys.executable, ROOT / "tests/peers/inspect_eval.py", cwd=project.path)
    found = json.loads(printed.splitlines()[-1])
    due = DUE | {"broken": None, "shapes": 1}
    assert found["scores"] == due and found["claude"] == {"refusal": 0}
    assert found["mean"] == pytest.approx(statistics.mean(r for r in due.values() if r is not None))


def test_verifiers_gives_the_rewards_that_eval_gives_in_a_run_of_ours(project, peer):
    project.write({"tasks/broken.py": BROKEN, "tasks/endings.py": TASKS})
    sh(*OFFLINE, sys.executable, ROOT / "tests/peers/verifiers_eval.py", peer("verifiers"), cwd=project.path)
    (lines,) = project.path.glob("outputs/**/traces.jsonl")
    traces = [trace for line in lines.read_text().splitlines() for trace in json.loads(line)["traces"]]
    scores = {
        t["task"]["data"]["id"]: t["rewards"]["hidden_tests"]["score"] if t["ok"] else None for t in traces
    }
    due = DUE | {"broken": None, "shapes": 1}
    assert scores == due
    graded = [reward for reward in due.values() if reward is not None]
    summary = read_json(project.path / "run/summary.json")
    assert (summary["graded"], summary["errored"]) == (len(graded), len(due) - len(graded))
    assert summary["mean_reward"] == pytest.approx(statistics.mean(graded))
    assert summary["usage"]["cost_usd"] is None
