"""Anthropic's Messages API."""

from collections.abc import Sequence

from tribranch.agents.config import AgentConfig, Effort
from tribranch.agents.providers import Endpoint
from tribranch.agents.trajectory import ToolCall
from tribranch.agents.wires.base import (
    Bill,
    Ending,
    Json,
    Reply,
    Said,
    Wire,
    count,
    given,
    images,
    shown,
    stated_cost,
    text_of,
    without,
)
from tribranch.episode.toolbox import ToolOutput

_MAX_TOKENS = 64_000
"""The API needs a limit on the reply, thinking included. Every model in service allows this much."""
_LOCAL_TOOLS = ("custom", "bash_", "text_editor_", "memory_", "tool_search_tool_")
_ENDINGS: dict[str | None, Ending] = {
    "end_turn": "done",
    "stop_sequence": "done",
    "tool_use": "done",
    "max_tokens": "length",
    "model_context_window_exceeded": "context",
    "refusal": "refusal",
    "pause_turn": "paused",
    "compaction": "paused",
    "server_timeout": "paused",
}
_GROWING = {"text", "thinking", "signature", "partial_json", "content", "encrypted_content"}
_ALWAYS_THINKING = ("claude-fable-5", "claude-mythos", "claude-opus-5-5")
_THINKING_BETWEEN_TOOLS = "claude-sonnet-5-5"
"""It refuses the type `disabled`, and has `between_tools` in its place."""


class Messages(Wire):
    name = "messages"
    route = "/messages"
    history = "messages"
    system = "system"
    hosted_keys = ("mcp_servers", "container", "plugins")

    def said(self, item: Json) -> list[Said]:
        if item["role"] == "assistant":
            return [Said("agent")]
        blocks = item["content"] if isinstance(item.get("content"), list) else []
        results = [
            Said("tool", text_of(block.get("content")), block["tool_use_id"])
            for block in blocks
            if block["type"] == "tool_result"
        ]
        return [
            *results,
            Said("system" if item["role"] == "system" else "user", text_of(item.get("content"))),
        ]

    def tools(self, request: Json) -> list[Json]:
        tools = super().tools(request)
        for item in self.conversation(request):
            blocks = item.get("content") if isinstance(item.get("content"), list) else None
            added = [block["tool"] for block in blocks or () if block["type"] == "tool_addition"]
            tools += [tool["definition"] for tool in added if "definition" in tool]
        return tools

    def offered(self, tool: Json) -> list[Json]:
        return [
            given(
                name=tool.get("name"),
                description=tool.get("description"),
                parameters=tool.get("input_schema"),
            )
        ]

    def is_local(self, tool: Json) -> bool:
        return str(tool.get("type") or "custom").startswith(_LOCAL_TOOLS)

    def lacks(self, config: AgentConfig, endpoint: Endpoint) -> str | None:
        if config.reasoning_effort == "minimal":
            return "The messages API has no --reasoning-effort minimal. Use low."
        if config.reasoning_effort == "none" and endpoint.model.startswith(_ALWAYS_THINKING):
            return f"{endpoint.model} always thinks, so --reasoning-effort cannot be none. Use low."
        return super().lacks(config, endpoint)

    def tuned(self, request: Json, config: AgentConfig, endpoint: Endpoint) -> Json:
        # With `fallbacks`, another model than the run's could answer.
        request = without(request, "fallbacks")
        request |= given(temperature=config.temperature, max_tokens=config.max_tokens)
        if config.reasoning_effort:
            request = _with_effort(request, config.reasoning_effort, endpoint.model)
        if config.system_prompt:
            own = request.get("system") or []
            blocks = [{"type": "text", "text": own}] if isinstance(own, str) else own
            request["system"] = [*blocks, {"type": "text", "text": config.system_prompt}]
        return request

    def absorb(self, body: Json, event: Json) -> bool:
        match event["type"]:
            case "message_start":
                body |= event["message"]
            case "content_block_start":
                body["content"].append(event["content_block"])
            case "content_block_delta":
                block = body["content"][event["index"]]
                for key in event["delta"].keys() & _GROWING:
                    block[key] = (block.get(key) or "") + (event["delta"][key] or "")
            case "message_delta":
                _finish(body, event)
                return True
        return False

    def read(self, body: Json) -> Reply:
        blocks = body["content"]
        text = text_of(blocks) or (body.get("stop_details") or {}).get("explanation") or ""
        reasoning = "".join(block["thinking"] for block in blocks if block["type"] == "thinking")
        calls = [
            ToolCall(tool_call_id=block["id"], function_name=block["name"], arguments=block["input"])
            for block in blocks
            if block["type"] == "tool_use"
        ]
        is_call_lost = body.get("stop_reason") == "tool_use" and not calls
        ending = None if is_call_lost else _ENDINGS.get(body.get("stop_reason"))
        return Reply(body, text, reasoning, calls, ending)

    def bill(self, body: Json) -> Bill:
        usage = body.get("usage") or {}
        # The totals leave out what it took to compact the conversation.
        parts = [usage, *(part for part in usage.get("iterations") or () if part["type"] == "compaction")]

        def total(*path: str) -> int:
            return sum(count(part, *path) for part in parts)

        reads = total("cache_read_input_tokens")
        writes = total("cache_creation_input_tokens")
        prompt = total("input_tokens") + reads + writes
        return Bill(
            prompt,
            total("output_tokens"),
            is_whole=bool(body.get("stop_reason")) and prompt > 0 and usage.get("output_tokens") is not None,
            cache_reads=reads,
            cache_writes=writes,
            long_cache_writes=total("cache_creation", "ephemeral_1h_input_tokens"),
            cost=stated_cost(usage),
            terms=given(speed=usage.get("speed")),
        )

    def opening(self, prompt: str, tools: Sequence[Json]) -> Json:
        described = [
            {"name": tool["name"], "description": tool["description"], "input_schema": tool["parameters"]}
            for tool in tools
        ]
        messages = [{"role": "user", "content": prompt}]
        return given(messages=messages, tools=described or None, max_tokens=_MAX_TOKENS)

    def continuation(self, reply: Reply, outputs: Sequence[ToolOutput]) -> list[Json]:
        results = [
            {"type": "tool_result", "tool_use_id": call.tool_call_id, "content": _content(output)}
            for call, output in zip(reply.calls, outputs, strict=True)
        ]
        # The API sends empty blocks of text, and refuses them when they come back.
        blocks = [block for block in reply.body["content"] if not _is_blank(block)]
        turns = {"assistant": blocks, "user": results}
        return [{"role": role, "content": content} for role, content in turns.items() if content]


def _finish(body: Json, event: Json) -> None:
    usage = body.get("usage", {}) | given(**event.get("usage", {}))
    body |= event["delta"]
    body["usage"] = usage
    for block in body["content"]:
        if written := block.pop("partial_json", None):
            block["input"] = ToolCall.from_json("", "", written).arguments


def _is_blank(block: Json) -> bool:
    return block["type"] == "text" and not block["text"].strip()


def _says_anything(message: Json) -> bool:
    return bool(message.get("content")) or "output_config" in message


def _with_effort(request: Json, effort: Effort, model: str) -> Json:
    """A system message may set an effort too, which would outrank the request's."""
    messages = [_without_effort(message) for message in request["messages"]]
    request = _without_effort(request)
    request["messages"] = list(filter(_says_anything, messages))
    if effort != "none":
        request["output_config"] = request.get("output_config", {}) | {"effort": effort}
        if (request.get("thinking") or {}).get("type") != "adaptive":
            request["thinking"] = {"type": "adaptive"}
        return request
    is_between_tools = model.startswith(_THINKING_BETWEEN_TOOLS)
    request["thinking"] = {"type": "between_tools" if is_between_tools else "disabled"}
    # The API refuses to clear thinking where there is none.
    if edits := (request.get("context_management") or {}).get("edits"):
        kept = [edit for edit in edits if not edit["type"].startswith("clear_thinking")]
        request["context_management"] = request["context_management"] | {"edits": kept}
    return request


def _without_effort(part: Json) -> Json:
    rest = without(part.get("output_config") or {}, "effort")
    return without(part, "output_config") | given(output_config=rest or None)


def _content(output: ToolOutput) -> str | list[Json]:
    pictures = [
        {"type": "image", "source": {"type": "base64", "media_type": image.mime_type, "data": image.data}}
        for image in images(output)
    ]
    return [{"type": "text", "text": shown(output)}, *pictures] if pictures else shown(output)
