"""What a server does to a reply is not the model's failure."""

import json

import pytest

from fake_model import bash, fails
from support import FIX, play_one
from tribranch.agents import habits
from tribranch.agents.config import AgentConfig
from tribranch.agents.providers import DEFAULT_MODEL
from tribranch.agents.retries import RequestFailed
from tribranch.agents.wires import WIRES
from tribranch.runs.store import Run

pytestmark = pytest.mark.anyio
A, B = '{"n": 1}', '{"n": 2}'
FIELDS = {"text": {"type": "string"}, "n": {"type": "integer"}}
TOOLS = [{"name": "f", "parameters": {"properties": FIELDS}}]


def part(index, id, name, arguments):
    return {"index": index, "id": id, "function": {"name": name, "arguments": arguments}}


@pytest.mark.parametrize(
    "parts",
    [
        [(0, "a", "f", A), (0, "b", "f", B)],
        [(0, "a", "f", ""), (0, None, None, A), (0, "b", "f", B[:3]), (0, None, None, B[3:])],
        [(None, "a", "f", A[:3]), (None, None, None, A[3:]), (None, "b", "f", B)],
        [(0, "", "f", A), (0, "", "f", B)],
        [(0, "a", "f", A), (0, "a", "f", B)],
        [(0, "a", "f", A[:3]), (0, "b", "f", B[:3]), (0, "a", None, A[3:]), (0, "b", None, B[3:])],
        [(1, "a", "f", A[:3]), (2, "b", "f", B[:3]), (1, None, None, A[3:]), (2, None, None, B[3:])],
        [(0, "a", "f", A[:3]), (0, "a", "f", A[3:]), (0, "a", "f", ""), (1, "b", "f", B)],
        [(0, "a", "f", A[:3]), (0, "x", None, A[3:]), (1, "b", "f", B)],
    ],
)
def test_two_streamed_calls_stay_two_however_they_are_numbered(parts):
    numbering, body = habits.CallNumbering(), {}
    for fields in parts:
        event = {"choices": [{"index": 0, "delta": {"tool_calls": [part(*fields)]}}]}
        numbering.correct(event)
        WIRES["chat"].absorb(body, event)
    calls = WIRES["chat"].read(body).calls
    assert [call.arguments for call in calls] == [{"n": 1}, {"n": 2}]
    assert calls[0].tool_call_id != calls[1].tool_call_id


AS_JSON = '<tool_call>\n{"name": "f", "arguments": {"text": "7", "n": 7}}\n</tool_call>'
AS_TAGS = (
    "<tool_call>\n<function=f>\n<parameter=text>\n7\n</parameter>\n"
    "<parameter=n>\n7\n</parameter>\n</function>\n</tool_call>"
)


@pytest.mark.parametrize(
    ("text", "count"),
    [
        (f"Hm.\n{AS_JSON}\n", 1),
        (f"Hm.\n{AS_TAGS}\n{AS_JSON}\n</think>", 2),
        (f"Hm.\n{AS_JSON} would do, but no.", 0),
        ("Hm.\n" + AS_JSON.replace('"f"', '"unknown"'), 0),
        ("Hm.\n<tool_call>{not json</tool_call>", 0),
    ],
)
def test_calls_at_the_end_of_a_text_are_read(text, count):
    rest, functions = habits.split_calls(text, TOOLS)
    assert [json.loads(function["arguments"]) for function in functions] == [{"text": "7", "n": 7}] * count
    assert rest == ("Hm." if count else text)


def test_a_program_that_offers_no_tools_keeps_its_text():
    body = {"choices": [{"message": {"content": AS_JSON}, "finish_reason": "stop"}]}
    assert habits.recover_calls({"messages": []}, body) == []
    assert body["choices"][0]["message"] == {"content": AS_JSON}


@pytest.mark.parametrize(
    ("status", "message", "kind"),
    [
        (400, "max_tokens must be at least 1, got -41.", "context"),
        (400, "Input validation error: `inputs` tokens + `max_new_tokens` must be <= 4096", "context"),
        (400, "Your request exceeded model token limit: 8192", "context"),
        (500, "the request exceeds the available context size", "context"),
        (500, "context deadline exceeded", "passing"),
        (429, "Too many input tokens per minute", "passing"),
        (403, '{"code": "misalignment_policy_violation"}', "blocked"),
        (None, '{"code": "bio_policy"}', "blocked"),
        (None, '{"code": "invalid_prompt"}', "blocked"),
        (None, '{"code": "invalid_image"}', "rejected"),
        (None, '{"code": "server_error"}', "passing"),
        (404, "No endpoints found matching your data policy", "refused"),
    ],
)
def test_servers_words_for_a_failure(status, message, kind):
    assert RequestFailed.of(status, message).kind == kind


@pytest.mark.parametrize(
    ("message", "has_worked", "kind"),
    [("Stopped.", True, "blocked"), ("Stopped.", False, "refused"), ("spend_limit", True, "refused")],
)
def test_a_key_that_has_worked_is_not_why_a_request_is_forbidden(message, has_worked, kind):
    failure = RequestFailed.of(403, message)
    failure.reconsider(AgentConfig(), has_worked=has_worked)
    assert failure.kind == kind


async def test_a_blocked_conversation_costs_only_its_episode(project, service):
    service.script = [fails(403, "misalignment_policy_violation")]
    await play_one(project, model="local", group=2)
    assert [result.reward for result in Run(project.path / "run").results()] == [None, 1]
    assert len(service.requests) == 3


@pytest.mark.parametrize("reason", ["max_messages", "reasoning_deadline_exceeded"])
def test_a_response_that_reached_a_limit_is_whole(reason):
    body = {"output": [], "status": "incomplete", "incomplete_details": {"reason": reason}}
    assert WIRES["responses"].read(body).ending == "length"


async def test_a_paused_turn_is_taken_up_again(project, service):
    pauses = [{"text": "Well,", "finish": reason} for reason in ("pause_turn", "compaction")]
    service.script = [*pauses, bash(FIX), {"text": "Done."}]
    result = await play_one(project, model=DEFAULT_MODEL)
    assert (result.reward, result.steps, len(service.requests)) == (1, 4, 4)
    assert [turn["role"] for turn in service.requests[1]["messages"]] == ["user", "assistant"]


@pytest.mark.parametrize(
    ("api", "holding"),
    [
        ("responses", lambda tool: {"type": "additional_tools", "role": "developer", "tools": [tool]}),
        (
            "responses",
            lambda tool: {"type": "configuration_update", "tools": {"add": [{"definition": tool}]}},
        ),
        (
            "messages",
            lambda tool: {
                "role": "system",
                "content": [{"type": "tool_addition", "tool": {"definition": tool}}],
            },
        ),
    ],
)
def test_tools_inside_the_conversation_are_listed_and_checked(api, holding):
    wire, own = WIRES[api], {"type": "custom", "name": "f"}
    assert wire.tools({wire.history: [holding(own)]}) == [own]
    assert list(wire.hosted({wire.history: [holding(own), holding({"type": "web_search"})]})) == [
        "web_search"
    ]
