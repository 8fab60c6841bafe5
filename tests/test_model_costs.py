"""What a model call costs, and the limits that count on it."""

import json
from itertools import islice

import pytest

from fake_model import bash
from support import FIX, play_one, read_json
from tribranch import Environment, UsageError
from tribranch.agents import resolve
from tribranch.agents.config import AgentConfig, Price
from tribranch.agents.prices import cost_of
from tribranch.agents.providers import Endpoint
from tribranch.agents.retries import Refused
from tribranch.agents.wires import WIRES
from tribranch.agents.wires.base import Bill

pytestmark = pytest.mark.anyio
LOCAL = "http://localhost:8000/v1"
MILLION = 1_000_000
PRICE = Price.parse("1,10,0.1,2,4")
ENDED = {"chat": {"choices": [{"finish_reason": "stop"}]}, "messages": {"stop_reason": "end_turn"}}


def served(model, url=LOCAL, provider="openai"):
    return Endpoint(provider, model, url, "key")


def cost(api, usage, endpoint=None, price=None, **more):
    bill = WIRES[api].bill(ENDED.get(api, {}) | {"usage": usage} | more)
    return cost_of(bill, endpoint or served("local"), price)


def chat(**more):
    return {"prompt_tokens": 100, "completion_tokens": 20, **more}


def responses(**more):
    return {"input_tokens": 100, "output_tokens": 20, **more}


@pytest.mark.parametrize(
    ("api", "usage", "millionths"),
    [
        ("chat", chat(), 300),
        ("chat", chat(total_tokens=120, completion_tokens_details={"reasoning_tokens": 15}), 300),
        ("chat", chat(total_tokens=135, completion_tokens_details={"reasoning_tokens": 15}), 450),
        ("chat", chat(completion_tokens_details={"reasoning_tokens": 50}), 800),
        ("chat", chat(total_tokens=170), 800),
        ("chat", chat(prompt_tokens_details={"cached_tokens": 50, "cache_write_tokens": 50}), 305),
        ("chat", chat(cache_creation_input_tokens=100, prompt_tokens_details=None), 400),
        ("responses", responses(total_tokens=170, output_tokens_details={"reasoning_tokens": 50}), 800),
        ("responses", responses(input_tokens_details={"cache_write_tokens": 100}), 400),
        (
            "responses",
            responses(
                input_tokens_details={
                    "cache_write_tokens": 100,
                    "cache_write_tokens_details": {"ttl_12h_tokens": 50},
                }
            ),
            500,
        ),
        (
            "messages",
            responses(cache_creation_input_tokens=30, cache_creation={"ephemeral_1h_input_tokens": 10}),
            380,
        ),
        (
            "messages",
            responses(iterations=[responses(type="compaction"), responses(type="message")]),
            600,
        ),
    ],
)
def test_each_kind_of_token_is_priced(api, usage, millionths):
    assert cost(api, usage, price=PRICE) == pytest.approx(millionths / MILLION)


@pytest.mark.parametrize("api", WIRES)
@pytest.mark.parametrize("count", [None, 0])
def test_without_counts_the_cost_is_unknown(api, count):
    usage = dict.fromkeys([*chat(), *responses()], count)
    assert cost(api, usage, price=PRICE) is None and cost(api, None, price=PRICE) is None


def test_the_sellers_rates_follow_the_cache_and_the_tier():
    claude, gpt = served("claude-sonnet-4-5"), served("gpt-6-sol")
    hour = {"cache_creation_input_tokens": 1000, "cache_creation": {"ephemeral_1h_input_tokens": 1000}}
    assert cost("messages", {"output_tokens": 0, **hour}, claude) == pytest.approx(0.006)
    assert cost("responses", responses(), gpt, service_tier="flex") == cost("responses", responses(), gpt) / 2
    unlisted = {"cache_write_tokens": 9, "cache_write_tokens_details": {"ttl_12h_tokens": 9}}
    assert cost("responses", responses(input_tokens_details=unlisted), gpt) is None


def test_the_users_price_outranks_the_services():
    usage = chat(cost=0.5, is_byok=True, cost_details={"upstream_inference_cost": 2})
    assert cost("chat", usage) == 2.5 and cost("chat", usage, price=Price.parse("0,0")) == 0


@pytest.mark.parametrize(
    ("model", "url", "is_known"),
    [
        ("gpt-4o", None, True),
        ("gpt-4o", LOCAL, True),
        ("grok-4", LOCAL, True),
        ("deepseek-chat", "https://api.deepseek.com/v1", True),
        ("deepseek-chat", LOCAL, False),
        ("gpt-oss-120b", LOCAL, False),
        ("mistral-small-latest", LOCAL, False),
        ("house-model", None, False),
    ],
)
def test_a_self_hosted_model_has_no_sellers_price(model, url, is_known):
    assert (cost_of(Bill(9, 9, is_whole=True), served(model, url), None) is not None) == is_known


@pytest.mark.parametrize("text", ["", "3", "3,", "a,b", "3,-1", "nan,1", "1,2,3,4,5,6", "$3,$15"])
def test_a_bad_price_is_refused(text):
    with pytest.raises(UsageError, match="--price 3,15"):
        Price.parse(text)


@pytest.mark.parametrize("agent", [{}, {"name": "command", "command": "true"}])
def test_a_limit_on_cost_needs_a_price(service, tmp_path, agent):
    config = AgentConfig(model="local", max_cost=1, **agent)
    with pytest.raises(UsageError, match="Give --price"):
        resolve(config, Environment("own", tmp_path))
    assert resolve(config.model_copy(update={"price": PRICE}), Environment("own", tmp_path))


def test_a_given_price_holds_the_limit_and_joins_a_run_that_had_none(project, service):
    service.otherwise = bash(FIX)
    flags = ["--model", "local", "--max-cost", "2", "--price", "1000, 0", "--output", "run"]
    project.cli("tribranch", "eval", *flags)
    result = read_json(project.path / "run/shapes/attempt_1/result.json")
    assert (result["stop_reason"], result["steps"], result["usage"]["cost_usd"]) == ("cost", 2, 2)
    manifest = read_json(project.path / "run/run.json")
    del manifest["agent"]["price"]
    project.write({"run/run.json": json.dumps(manifest)}).cli("tribranch", "eval", *flags)
    assert len(service.requests) == 2


async def test_a_server_without_counts_stops_a_run_with_a_limit(project, service):
    service.otherwise = bash("true") | {"usage": None}
    with pytest.raises(Refused, match="--max-cost cannot hold"):
        await play_one(project, model="gpt-4o", max_cost=1, group=3)
    assert len(service.requests) == 1
    assert read_json(project.path / "run/summary.json")["usage"]["cost_usd"] is None


async def test_replies_that_break_off_use_up_the_limit_and_leave_the_cost_unknown(project, service):
    service.otherwise = {"text": "I will now", "through": lambda stream: islice(stream, 2)}
    result = await play_one(project, model="gpt-4o", max_cost=0.0001)
    assert (result.reward, result.usage.cost_usd, len(service.requests)) == (None, None, 1)


async def test_a_reply_that_was_filtered_is_paid_for(project, service):
    service.otherwise = {"text": "I", "finish": "content_filter"}
    result = await play_one(project, model="local", price=Price.parse("1000,0"))
    assert (result.reward, result.steps, result.usage.cost_usd) == (None, 0, 1)
