"""Both model agents, against a scripted service."""

import importlib.util
import json
import time
from types import SimpleNamespace

import pytest

from fake_model import DROP, KEY, bash, fails
from support import FIX, need, read_json
from tribranch import UsageError
from tribranch.agents import resolve
from tribranch.agents.attempt import AgentConfig
from tribranch.agents.providers import Endpoint
from tribranch.agents.retries import Refused
from tribranch.runs.evaluate import Plan, evaluate
from tribranch.runs.store import Run
from tribranch.settings import Settings

pytestmark = pytest.mark.anyio
QUIET = SimpleNamespace(expect=lambda total: None, finished=lambda result: None)
PAIRS = [(agent, model) for agent in ("model", "mini-swe-agent") for model in ("claude-sonnet-4-5", "gpt-4o")]


async def run_one(project, name="model", model="gpt-4o", group=1, **limits):
    need(
        name != "mini-swe-agent" or importlib.util.find_spec("minisweagent"),
        "the mini-swe-agent extra is not installed",
    )
    env, run = project.load(model_retries=3), Run(project.path / "run")
    config = AgentConfig(name=name, model=model, **limits)
    await evaluate(
        env, run, Plan({"shapes": env("shapes")}, config, group, 1), resolve(config, env.settings), QUIET
    )
    return run.results()[0]


@pytest.mark.slow
@pytest.mark.parametrize(("agent", "model"), [*PAIRS, ("model", "openrouter/openai/gpt-4o")])
async def test_solves_through_passing_faults_and_leaks_no_key(project, service, agent, model):
    service.script = [
        fails(500),
        DROP,
        {},
        bash("env; cat /proc/*/environ"),
        fails(429, retry_after=0.1),
        bash(FIX),
    ]
    result = await run_one(project, agent, model)
    assert (result.reward, result.steps, result.stop_reason, len(service.requests)) == (1, 3, "done", 7)
    assert (result.usage.prompt_tokens, result.usage.cached_tokens, result.usage.completion_tokens) == (
        3000,
        300,
        150,
    )
    assert 0.005 < result.usage.cost_usd < 0.02
    assert ("cache_control" in json.dumps(service.requests[-1])) == ("claude" in model)
    steps = read_json(project.path / "run/shapes/attempt_1/trajectory.json")["steps"]
    assert (
        "HOME=/home/ubuntu"
        in next(step for step in steps if "observation" in step)["observation"]["results"][0]["content"]
    )
    assert KEY not in json.dumps(service.requests)
    assert not any(KEY in path.read_text() for path in (project.path / "run").rglob("*.*"))


@pytest.mark.slow
@pytest.mark.parametrize(("agent", "model"), PAIRS)
async def test_a_rejected_key_stops_the_run(project, service, agent, model):
    service.otherwise = fails(401, f"Incorrect API key provided: {KEY}")
    with pytest.raises(Refused) as refused:
        await run_one(project, agent, model, group=5)
    result = (project.path / "run/shapes/attempt_1/result.json").read_text()
    assert len(service.requests) == 1 and KEY not in result + str(refused.value)
    assert json.loads(result)["reward"] is None


@pytest.mark.parametrize(("agent", "model"), PAIRS)
async def test_a_full_context_window_is_graded(project, service, agent, model):
    words = (
        "prompt is too long: 9 tokens > 8 maximum"
        if "claude" in model
        else "This model's maximum context length is 8 tokens"
    )
    service.script = [bash(FIX), fails(400, words)]
    result = await run_one(project, agent, model)
    assert (result.reward, result.stop_reason) == (1, "context")


@pytest.mark.parametrize("agent", ["model", "mini-swe-agent"])
async def test_an_outage_is_an_error_even_past_the_time_limit(project, service, agent):
    service.script, service.otherwise = [bash("true")], fails(503, retry_after=1)
    result = await run_one(project, agent, max_seconds=2)
    assert (result.reward, result.error.boundary, result.usage.prompt_tokens) == (None, "model", 1000)


@pytest.mark.parametrize("agent", ["model", "mini-swe-agent"])
async def test_retry_after_is_honoured(project, service, agent):
    times = []
    service.script = [
        lambda _, reply=reply: times.append(time.monotonic()) or reply
        for reply in (fails(429, retry_after=2), bash(FIX))
    ]
    await run_one(project, agent)
    assert times[1] - times[0] >= 2


@pytest.mark.slow
@pytest.mark.parametrize("agent", ["model", "mini-swe-agent"])
@pytest.mark.parametrize(
    ("limit", "reason", "command"),
    [
        ({"max_steps": 2}, "steps", "true"),
        ({"max_cost": 0.004}, "cost", "true"),
        ({"max_seconds": 6}, "time", "sleep 600"),
    ],
)
async def test_an_agent_out_of_budget_is_graded_on_what_it_left(
    project, service, agent, limit, reason, command
):
    service.script, service.otherwise = [bash(FIX)], bash(command)
    result = await run_one(project, agent, **limit)
    assert (result.reward, result.stop_reason, result.steps) == (1, reason, 2)


async def test_malformed_calls_go_back_to_the_model_and_custom_tools_are_offered(project, service):
    project.write(
        {"tasks/tool.py": "from env import env\n@env.tool()\ndef double(n: int) -> int:\n    return 2 * n\n"}
    )
    calls = [("bash", "{not json"), ("bahs", "{}"), ("double", '{"n": "x"}'), ("double", '{"n": 21}')]
    service.script = [{"call": call} for call in calls]
    result = await run_one(project, model="local-model")
    replies = [
        message["content"] for message in service.requests[-1]["messages"] if message["role"] == "tool"
    ]
    assert [reply[:7] for reply in replies] == ["Error: "] * 3 + ["42"]
    assert (result.reward, result.usage.cost_usd) == (0, None)


async def test_an_agent_of_ones_own(project):
    source = f"async def work(attempt):\n    while True:\n        await attempt.call_tool('bash', command={FIX!r})\nasync def crash(attempt):\n    1 / 0\n"
    project.write({"my_agents.py": source})
    assert (await run_one(project, "my_agents:crash", None)).error.boundary == "model"
    result = await run_one(project, "my_agents:work", None, max_steps=3)
    assert (result.reward, result.steps, result.stop_reason) == (1, 3, "steps")


def test_model_names(tmp_path):
    (tmp_path / ".env").write_text("ANTHROPIC_API_KEY=a\nOPENAI_API_KEY=b\nOPENROUTER_API_KEY=c\n")
    names = ["claude-sonnet-4-5", "gpt-4o", "anthropic/claude-x", "openai/o3", "openrouter/qwen/qwen3"]
    found = [Endpoint.of(name, Settings.load(tmp_path)) for name in names]
    assert [(e.key, e.model) for e in found] == [
        ("a", names[0]),
        ("b", "gpt-4o"),
        ("a", "claude-x"),
        ("b", "o3"),
        ("c", "qwen/qwen3"),
    ]
    with pytest.raises(UsageError, match="OPENAI_BASE_URL"):
        Endpoint.of("llama3", Settings.load(tmp_path))
