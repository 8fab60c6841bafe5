"""A flag that shapes a model's replies takes effect, or is refused."""

import json

import pytest

from fake_model import fails
from support import play_one
from tribranch import Environment, UsageError
from tribranch.agents import resolve
from tribranch.agents.config import AgentConfig
from tribranch.agents.providers import DEFAULT_MODEL, Endpoint
from tribranch.agents.retries import Refused
from tribranch.agents.wires import WIRES
from tribranch.cli.flags import Tuning
from tribranch.cli.running import agent_config

HELLO = {"role": "user", "content": "Hello."}
OWN = {"effort": "medium"}
REQUESTS = {
    "messages": {
        "messages": [HELLO, {"role": "system", "output_config": OWN}],
        "output_config": OWN,
        "thinking": {"type": "enabled", "budget_tokens": 1111},
        "max_tokens": 1111,
    },
    "chat": {
        "messages": [HELLO],
        "reasoning": OWN,
        "chat_template_kwargs": {"reasoning_effort": "medium"},
        "max_tokens": 1111,
        "max_completion_tokens": 1111,
    },
    "responses": {
        "input": [HELLO, {"type": "configuration_update", "reasoning": OWN}],
        "reasoning": OWN,
        "max_output_tokens": 1111,
    },
}


def tuned(api, request, model="m", url="http://localhost/v1", **flags):
    return WIRES[api].tuned(request, AgentConfig(**flags), Endpoint("openai", model, url, "key"))


@pytest.mark.parametrize(
    ("served", "key"),
    [
        ({"model": "gpt-5.5"}, "max_completion_tokens"),
        ({"url": "https://ours.openai.azure.com/openai/v1"}, "max_completion_tokens"),
        ({"model": "gpt-oss:20b"}, "max_tokens"),
    ],
)
def test_the_length_of_a_reply_has_the_name_that_the_server_obeys(served, key):
    assert tuned("chat", {"max_completion_tokens": 9}, **served, max_tokens=7) == {key: 7}


@pytest.mark.parametrize("api", WIRES)
def test_nothing_that_a_program_sends_outranks_a_flag(api):
    request = REQUESTS[api] | {"temperature": 0.9}
    sent = json.dumps(tuned(api, request, reasoning_effort="high", max_tokens=777, temperature=0))
    assert all(word in sent for word in ('"high"', "777", '"temperature": 0.0', "Hello."))
    assert "medium" not in sent and "1111" not in sent


@pytest.mark.parametrize(("model", "off"), [(DEFAULT_MODEL, "between_tools"), ("claude-opus-5", "disabled")])
def test_no_effort_switches_thinking_off_in_the_models_own_way(model, off):
    edits = {"edits": [{"type": "clear_thinking_20251015"}]}
    request = REQUESTS["messages"] | {"context_management": edits}
    assert tuned("messages", request, model, reasoning_effort="none") == {
        "messages": [HELLO],
        "max_tokens": 1111,
        "thinking": {"type": off},
        "context_management": {"edits": []},
    }


@pytest.mark.parametrize(
    ("agent", "model", "flags", "words"),
    [
        ("oracle", None, {"temperature": 0}, "--temperature would have no effect"),
        ("noop", None, {"seed": 0}, "--seed would have no effect"),
        ("mine:solve", "gpt-4o", {"reasoning_effort": "low"}, "--reasoning-effort would have no effect"),
        ("model", None, {"agent_command": "true", "system_prompt": "Hi"}, "--system-prompt would have no"),
        ("model", None, {"reasoning_effort": "minimal"}, "no --reasoning-effort minimal"),
        ("model", "claude-opus-5-5", {"reasoning_effort": "none"}, "always thinks"),
        ("model", None, {"api": "chat", "seed": 1}, "ignores --seed"),
        ("codex", "gpt-4o", {"seed": 1}, "--seed needs chat completions"),
    ],
)
def test_a_flag_that_cannot_take_effect_is_refused_at_once(tmp_path, agent, model, flags, words):
    (tmp_path / ".env").write_text("ANTHROPIC_API_KEY=a\nOPENAI_API_KEY=b\n")
    with pytest.raises(UsageError, match=words):
        resolve(agent_config(agent, model, Tuning(**flags)), Environment("own", tmp_path))


def test_no_limit_on_cost_reaches_a_function(tmp_path):
    with pytest.raises(UsageError, match="--max-cost would have no effect"):
        resolve(AgentConfig(name="mine:solve", max_cost=1), Environment("own", tmp_path))


@pytest.mark.anyio
async def test_a_flag_that_the_service_refuses_stops_the_run(project, service):
    service.otherwise = fails(400, "`temperature` is deprecated for this model.")
    with pytest.raises(Refused, match="refused --temperature"):
        await play_one(project, model=DEFAULT_MODEL, temperature=0.5, group=3)
    assert len(service.requests) == 1
