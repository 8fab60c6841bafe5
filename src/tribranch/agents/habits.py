"""What servers do that no API describes, and that must not count against the model.

The adapter for verifiers ships this file too, so it imports only the standard library.
"""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

Json = dict[str, Any]
_CONTEXT_FULL = (
    "context length",
    "context_length",
    "context window",
    "context_window",
    "contextwindow",
    "context size",
    "context_size",
    "context limit",
    "context_limit",
    "prompt is too long",
    "prompt too long",
    "input is too long",
    "prompt exceeds max length",
    "maximum model length",
    "maximum prompt length",
    "maximum input length",
    "maximum allowed length",
    "maximum sequence length",
    "max_model_len",
    "input token count",
    "input tokens exceed",
    "too many input tokens",
    "exceeded model token limit",
    "exceeds the maximum number of tokens",
    "reduce the length of the messages",
    "range of input length",
    "`inputs` tokens + `max_new_tokens`",
    "`inputs` must have less than",
    "tokens must be at least 1, got -",
    "tokens must be at least 1, got 0",
)
"""How servers say it. The last two come from one that works out the room for a reply, and finds none."""
_OPEN = "<tool_call>"
_CLOSE = "</tool_call>"
_FUNCTION = re.compile(r"<function=([^>]+)>(.*)</function>", re.S)
_PARAMETER = re.compile(r"<parameter=([^>]+)>\n?(.*?)\n?</parameter>", re.S)
_CALL_MARKS = (
    "<tool_call",
    "<|tool_call",
    ":tool_call>",
    "tool▁call",
    "[TOOL_CALLS]",
    "<function=",
    "<invoke ",
)
"""How the families of open models begin a call."""


def is_context_full(status: int | None, message: str) -> bool:
    return status in (None, 400, 413, 422, 500) and any(words in message.lower() for words in _CONTEXT_FULL)


def as_object(text: str) -> Json | None:
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


@dataclass
class _Streamed:
    place: int
    index: int | None
    """The one that the server gave it."""
    id: str | None
    arguments: str = ""


class CallNumbering:
    """Gives each call of one stream an index of its own. Some servers give all the same one, or none."""

    def __init__(self) -> None:
        self._calls: list[_Streamed] = []

    def correct(self, event: Json) -> bool:
        """Returns whether the event was changed."""
        is_changed = False
        for choice in event.get("choices") or ():
            parts = (choice.get("delta") or {}).get("tool_calls")
            if not parts or choice.get("index"):
                continue
            for part in parts:
                place = self._place(part)
                is_changed |= part.get("index") != place
                part["index"] = place
        return is_changed

    def _place(self, part: Json) -> int:
        call = self._continued(part)
        if call is None:
            call = _Streamed(len(self._calls), part.get("index"), part.get("id"))
            self._calls.append(call)
        written = (part.get("function") or {}).get("arguments") or ""
        call.arguments += written if isinstance(written, str) else json.dumps(written)
        return call.place

    def _continued(self, part: Json) -> _Streamed | None:
        same_index = [call for call in self._calls if part.get("index") in (None, call.index)]
        same_id = [call for call in same_index if call.id == part["id"]] if part.get("id") else []
        if not same_index:
            return None
        call = (same_id or same_index)[-1]
        function = part.get("function") or {}
        has_another_id = call.id and part.get("id") and not same_id
        has_other_arguments = function.get("arguments") and as_object(call.arguments) is not None
        return None if function.get("name") and (has_another_id or has_other_arguments) else call


def recover_calls(request: Json, body: Json) -> list[Json]:
    """Where a reply ends in calls that the server left as text, move them to its `tool_calls`, and return them."""
    choice = (body.get("choices") or [{}])[0]
    message = choice.get("message") or {}
    if choice.get("finish_reason") not in ("stop", "tool_calls") or message.get("tool_calls"):
        return []
    texts = [key for key in ("content", "reasoning_content", "reasoning") if _is_text(message.get(key))]
    if not texts:
        return []
    tools = [tool["function"] for tool in request.get("tools") or () if "function" in tool]
    rest, functions = split_calls(message[texts[0]], tools)
    # Some chat templates want an id to be unique in the whole conversation.
    turn = len(request["messages"])
    calls = [
        {"index": place, "id": f"call_{turn}_{place}", "type": "function", "function": function}
        for place, function in enumerate(functions)
    ]
    if calls:
        message |= {texts[0]: rest, "tool_calls": calls}
        choice["finish_reason"] = "tool_calls"
    return calls


def split_calls(text: str, tools: Sequence[Json]) -> tuple[str, list[Json]]:
    """The text before the calls that it ends in, and the `name` and `arguments` of each. It is all or none."""
    rest = text.rstrip().removesuffix("</think>").rstrip()
    functions: list[Json] = []
    while rest.endswith(_CLOSE):
        before, opened, written = rest.removesuffix(_CLOSE).rpartition(_OPEN)
        function = _parse(written, tools) if opened else None
        if function is None:
            return text, []
        functions.insert(0, function)
        rest = before.rstrip()
    return rest, functions


def holds_a_call(reasoning: str) -> bool:
    """A call has a mark, or is bare arguments at the end."""
    return any(mark in reasoning for mark in _CALL_MARKS) or reasoning.rstrip().endswith('"}')


def _is_text(value: object) -> bool:
    return isinstance(value, str) and bool(value.strip())


def _parse(written: str, tools: Sequence[Json]) -> Json | None:
    """A call of one of the tools, written as JSON or in Qwen's tags."""
    schemas = {tool["name"]: (tool.get("parameters") or {}).get("properties", {}) for tool in tools}
    if tagged := _FUNCTION.fullmatch(written.strip()):
        fields = schemas.get(tagged[1], {})
        arguments = {key: _typed(text, fields.get(key, {})) for key, text in _PARAMETER.findall(tagged[2])}
        call: Json = {"name": tagged[1], "arguments": arguments}
    else:
        call = as_object(written) or {}
    if str(call.get("name")) not in schemas or not isinstance(call.get("arguments"), dict):
        return None
    return {"name": call["name"], "arguments": json.dumps(call["arguments"])}


def _typed(text: str, field: Json) -> object:
    """Tags hold text as it is, and any other value as JSON."""
    if any(option.get("type") == "string" for option in (field, *field.get("anyOf", ()))):
        return text
    try:
        return json.loads(text)
    except ValueError:
        return text
