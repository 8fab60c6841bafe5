"""Our own loop and mini-swe-agent, against a scripted service."""

import importlib.util
import json
import threading
import time
from itertools import islice

import pytest
from pydantic import TypeAdapter

from fake_model import DROP, KEY, bash, fails
from support import FIX, need, play_one, read_json
from tribranch import UsageError
from tribranch.agents.providers import DEFAULT_MODEL, Endpoint
from tribranch.agents.retries import Refused, RequestFailed
from tribranch.runs.calls import read_calls
from tribranch.settings import Settings

pytestmark = pytest.mark.anyio
CLAUDE = {"model": DEFAULT_MODEL}
APIS = {"messages": CLAUDE, "chat": {"model": "gpt-4o"}, "responses": {"model": "gpt-4o", "api": "responses"}}
MINI = {"name": "mini-swe-agent"}
each_api = pytest.mark.parametrize("how", APIS.values(), ids=APIS)
both_agents = pytest.mark.parametrize(
    "how", [{}, pytest.param(MINI, marks=pytest.mark.slow)], ids=["ours", "mini"]
)
each_pair = pytest.mark.parametrize(
    "how",
    [*APIS.values(), *(pytest.param(MINI | how, marks=pytest.mark.slow) for how in (CLAUDE, {}))],
    ids=[*APIS, "mini-messages", "mini-chat"],
)


@pytest.fixture(autouse=True)
def _quick_retries(monkeypatch):
    monkeypatch.setattr("tribranch.agents.retries.random.uniform", lambda *_: 0.01)


async def run_one(project, **config):
    is_there = config.get("name") != "mini-swe-agent" or importlib.util.find_spec("minisweagent")
    need(is_there, "the mini-swe-agent extra is not installed")
    return await play_one(project, **{"model": "gpt-4o"} | config)


def steps_of(project):
    return read_json(project.path / "run/shapes/attempt_1/trajectory.json")["steps"]


@each_pair
async def test_solves_through_passing_faults_and_leaks_no_key(project, service, how):
    busy = fails(429, f"slow down, {KEY}", retry_after=0.1)
    service.script = [fails(500), DROP, {}, bash("env; cat /proc/*/environ"), busy, bash(FIX)]
    result = await run_one(project, **how)
    assert (result.reward, result.steps, result.stop_reason, len(service.requests)) == (1, 3, "done", 7)
    usage = result.usage
    assert (usage.prompt_tokens, usage.cached_tokens, usage.completion_tokens) == (4000, 400, 150)
    assert 0.005 < usage.cost_usd < 0.02
    assert ("cache_control" in json.dumps(service.requests[-1])) == (how.get("model") == DEFAULT_MODEL)
    assert (
        "HOME=/home/ubuntu"
        in next(s for s in steps_of(project) if "observation" in s)["observation"]["results"][0]["content"]
    )
    assert KEY not in json.dumps(service.requests) and KEY in json.dumps(service.seen[-1])
    assert not any(KEY in path.read_text() for path in (project.path / "run").rglob("*.*"))
    calls = list(read_calls(project.path / "run/shapes/attempt_1/calls.jsonl"))
    assert [call["request"] for call in calls] == service.requests
    assert [bool(call["error"]) for call in calls] == [True, True, True, False, True, False, False]


@each_api
@pytest.mark.slow
async def test_requests_have_the_shape_that_the_makers_clients_declare(project, service, how):
    from anthropic.types.message_create_params import MessageCreateParamsStreaming
    from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming
    from openai.types.responses.response_create_params import ResponseCreateParamsStreaming

    picture = "from env import env\nfrom fastmcp.utilities.types import Image\n@env.tool()\ndef look():\n    return Image(data=b'x', format='png')\n"
    project.write({"tasks/tool.py": picture})
    service.script = [{"call": ("look", "{}")}]
    await run_one(project, **how, max_tokens=777, reasoning_effort="low", system_prompt="Be brief.")
    request, route = service.requests[-1], service.seen[-1][0]
    declared, text = (
        {
            "/v1/messages": MessageCreateParamsStreaming,
            "/v1/chat/completions": CompletionCreateParamsStreaming,
            "/v1/responses": ResponseCreateParamsStreaming,
        }[route],
        json.dumps(request),
    )
    adapter = TypeAdapter(declared)
    checked = adapter.validate_python(request)
    # The clients declare lists as iterables, which are checked as they are read.
    assert checked.keys() == request.keys() and all(
        list(checked[key]) for key in {"messages", "input", "tools"} & request.keys()
    )
    assert (
        all(word in text for word in ("777", '"low"', "Be brief.", "eA==")) and text.count("Be brief.") == 1
    )
    assert ("signed" in text) == (route != "/v1/chat/completions")


@pytest.mark.slow
def test_flags_reach_the_service_and_the_run(project, service):
    flags = ["--model", "local", "--temperature", "0", "--seed", "7", "--group", "2", "--output", "run"]
    project.cli("tribranch", "eval", *flags)
    assert {(request["temperature"], request["seed"]) for request in service.requests} == {(0, 7), (0, 8)}
    agent = read_json(project.path / "run/run.json")["agent"]
    assert (agent["temperature"], agent["seed"], agent["max_steps"]) == (0, 7, 250)
    assert (
        "temperature was 0.0, and is 1.0"
        in project.cli("tribranch", "eval", *flags[:3], "1", *flags[4:], status=2).text
    )
    assert "needs chat completions" in project.cli("tribranch", "eval", "--seed", "1", status=2).text


@each_pair
@pytest.mark.slow
async def test_a_rejected_key_stops_the_run(project, service, how):
    service.otherwise = fails(401, f"Incorrect API key provided: {KEY}")
    with pytest.raises(Refused) as refused:
        await run_one(project, **how, group=5)
    result = (project.path / "run/shapes/attempt_1/result.json").read_text()
    assert len(service.requests) == 1 and KEY not in result + str(refused.value)
    assert json.loads(result)["reward"] is None


@each_pair
@pytest.mark.slow
async def test_a_full_context_window_is_graded(project, service, how):
    service.script = [bash(FIX), fails(400, "prompt is too long: 9 tokens > 8 maximum")]
    result = await run_one(project, **how)
    assert (result.reward, result.stop_reason) == (1, "context")


def cut_after(events):
    return {"text": "I will now fix the", "through": lambda stream: islice(stream, events)}


@pytest.mark.parametrize(
    ("api", "reply"),
    [
        *(
            ("chat", {"text": "I will now", "finish": why})
            for why in ("abort", "error", None, "content_filter", "tool_calls")
        ),
        *((api, cut_after(2)) for api in APIS),
        *(
            (api, fails(200) | {"body": body})
            for api in APIS
            for body in ({}, [], {"error": {"message": "down"}})
        ),
        (
            "messages",
            {
                "text": "I will",
                "through": lambda s: [next(s), {"type": "error", "error": {"type": "overloaded_error"}}],
            },
        ),
        ("responses", {"text": "I will now", "finish": "steered"}),
        ("chat", fails(413, "Request Entity Too Large")),
    ],
)
async def test_a_reply_that_the_model_did_not_finish_is_never_a_score(project, service, api, reply):
    service.script, service.otherwise = [bash("true")], reply
    result = await run_one(project, **APIS[api])
    assert (result.reward, result.error.boundary, result.steps) == (None, "model", 1)
    assert result.seconds > 0 and "The model gave no answer" in result.error.message


@each_api
@pytest.mark.parametrize("ending", ["length", "refusal"])
@pytest.mark.slow
async def test_how_the_model_ended_is_recorded(project, service, how, ending):
    word = "max_tokens" if how is CLAUDE else "max_output_tokens" if "api" in how else "length"
    service.script = [
        bash(FIX),
        {"text": "No more.", "finish": word} if ending == "length" else {"refusal": "No more."},
    ]
    result = await run_one(project, **how)
    assert (result.reward, result.stop_reason, steps_of(project)[-1]["message"]) == (1, ending, "No more.")


@pytest.mark.slow
async def test_mini_does_not_ask_again_after_a_refusal(project, service):
    service.otherwise = {"refusal": "No."}
    result = await run_one(project, **MINI)
    assert (result.reward, result.stop_reason, len(service.requests)) == (0, "refusal", 1)


@both_agents
@pytest.mark.slow
async def test_an_outage_is_an_error_even_past_the_time_limit(project, service, how):
    service.script, service.otherwise = [bash("true")], fails(503, retry_after=1)
    result = await run_one(project, **how, max_seconds=2)
    assert (result.reward, result.error.boundary, result.usage.prompt_tokens) == (None, "model", 1000)


@pytest.mark.parametrize("is_silent", [True, False])
@pytest.mark.slow
async def test_the_clock_cuts_a_request_short(project, service, is_silent):
    over = threading.Event()

    def endless(stream):
        first = next(stream)
        while not over.wait(0.05):
            yield {"type": "ping"} if is_silent else first

    service.script = [bash(FIX), {"text": "Hm", "through": endless}]
    result = await run_one(project, max_seconds=3)
    over.set()
    assert (result.reward, result.stop_reason) == ((None, None) if is_silent else (1, "time"))


@pytest.mark.slow
async def test_retry_after_is_honoured(project, service):
    times = []
    replies = (fails(429, retry_after=1), bash(FIX))
    service.script = [lambda _, reply=reply: times.append(time.monotonic()) or reply for reply in replies]
    await run_one(project)
    assert times[1] - times[0] >= 1


@both_agents
@pytest.mark.parametrize(
    ("limit", "reason", "command"),
    [
        ({"max_steps": 2}, "steps", "true"),
        ({"max_cost": 0.004}, "cost", "true"),
        ({"max_seconds": 4}, "time", "sleep 600"),
    ],
)
@pytest.mark.slow
async def test_an_agent_out_of_budget_is_graded_on_what_it_left(
    project, service, how, limit, reason, command
):
    service.script, service.otherwise = [bash(FIX)], bash(command)
    result = await run_one(project, **how, **limit)
    assert (result.reward, result.stop_reason, result.steps) == (1, reason, 2)


async def test_malformed_calls_go_back_to_the_model_and_custom_tools_are_offered(project, service):
    project.write(
        {"tasks/tool.py": "from env import env\n@env.tool()\ndef double(n: int) -> int:\n    return 2 * n\n"}
    )
    calls = [("bash", "{not json"), ("bahs", "{}"), ("double", '{"n": "x"}'), ("double", {"n": 21})]
    service.script = [{"call": call, "text": "half \ud83d, whole \U0001f600\u2028"} for call in calls]
    result = await run_one(project, model="local-model")
    sent = service.requests[-1]["messages"]
    assert [message["content"][:7] for message in sent if message["role"] == "tool"] == ["Error: "] * 3 + [
        "42"
    ]
    assert sent[1]["content"] == "half \ufffd, whole \U0001f600\u2028"
    assert (result.reward, result.usage.cost_usd) == (0, None)
    project.cli("tribranch", "export", "rollouts", "run", "--output", "rows.jsonl")
    assert (
        read_json(project.path / "rows.jsonl")["messages"][1]["tool_calls"][0]["function"]["arguments"]
        == "{not json"
    )


@pytest.mark.slow
def test_a_model_that_never_calls_a_tool_gets_a_hint(project, service):
    service.otherwise = {"text": '<tool_call>{"name": "bash"}</tool_call>'}
    assert "never called a tool" in project.cli("tribranch", "eval", "--model", "local").stderr


async def test_an_agent_of_ones_own(project):
    source = f"async def work(attempt):\n    while True:\n        await attempt.call_tool('bash', command={FIX!r})\nasync def crash(attempt):\n    1 / 0\n"
    project.write({"my_agents.py": source})
    assert (await play_one(project, name="my_agents:crash")).error.boundary == "model"
    result = await play_one(project, name="my_agents:work", max_steps=3)
    assert (result.reward, result.steps, result.stop_reason) == (1, 3, "steps")
    assert result.usage.cost_usd is None


def test_model_names(tmp_path):
    (tmp_path / ".env").write_text("ANTHROPIC_API_KEY=a\nOPENAI_API_KEY=b\nOPENROUTER_API_KEY=c\n")
    names = [
        DEFAULT_MODEL,
        "gpt-4o",
        "anthropic/claude-x",
        "openai/o3",
        "openrouter/qwen/qwen3",
        "openrouter/auto",
    ]
    found = [Endpoint.of(name, Settings.load(tmp_path)) for name in names]
    assert [(e.key, e.model, e.api) for e in found] == [
        ("a", DEFAULT_MODEL, "messages"),
        ("b", "gpt-4o", "responses"),
        ("a", "claude-x", "messages"),
        ("b", "o3", "responses"),
        ("c", "qwen/qwen3", "chat"),
        ("c", "openrouter/auto", "chat"),
    ]
    with pytest.raises(UsageError, match="OPENAI_BASE_URL"):
        Endpoint.of("llama3", Settings.load(tmp_path))


def test_the_default_model_is_in_service():
    from anthropic.resources.messages.messages import DEPRECATED_MODELS
    from anthropic.types import Model
    from pydantic_ai.providers._model_deprecations import ANTHROPIC_MODEL_DEPRECATIONS

    retired = {*ANTHROPIC_MODEL_DEPRECATIONS, *DEPRECATED_MODELS}
    assert (
        "claude-sonnet-4-5" in retired and DEFAULT_MODEL not in retired and repr(DEFAULT_MODEL) in str(Model)
    )


@pytest.mark.parametrize(
    ("status", "message", "kind"),
    [
        (None, "connection reset", "passing"),
        (529, "overloaded", "passing"),
        (402, "in_flight_budget_exhausted", "passing"),
        (402, "Insufficient credits", "refused"),
        (429, "insufficient_quota", "refused"),
        (429, '"error_code": "enforced_spend_limit_reached"', "refused"),
        (400, "You have reached your specified workspace API usage limits.", "refused"),
        (400, "Function tools are not supported here. Use /v1/responses.", "refused"),
        (403, "this key may not use the model", "refused"),
        (403, "your input was flagged by moderation", "blocked"),
        (403, "Request blocked by a guardrail", "blocked"),
        (413, "Request Entity Too Large", "rejected"),
        (400, "input length and `max_tokens` exceed context limit", "context"),
        (400, "unknown parameter", "rejected"),
    ],
)
def test_kinds_of_failure(status, message, kind):
    assert RequestFailed.of(status, message).kind == kind
