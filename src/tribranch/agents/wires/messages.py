"""Anthropic's Messages API."""

from collections.abc import Sequence

from tribranch.agents.config import AgentConfig
from tribranch.agents.trajectory import Metrics, ToolCall
from tribranch.agents.wires.base import Ending, Json, Reply, Said, Wire, given, images, shown, text_of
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
}


class Messages(Wire):
    name = "messages"
    route = "/messages"
    history = "messages"
    system = "system"
    hosted_keys = ("mcp_servers", "container", "plugins")

    def said(self, item: Json) -> list[Said]:
        if item["role"] == "assistant":
            return [Said("agent")]
        blocks = item["content"] if isinstance(item["content"], list) else []
        results = [
            Said("tool", text_of(block.get("content")), block["tool_use_id"])
            for block in blocks
            if block["type"] == "tool_result"
        ]
        return [*results, Said("system" if item["role"] == "system" else "user", text_of(item["content"]))]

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

    def tuned(self, request: Json, config: AgentConfig) -> Json:
        request = request | given(temperature=config.temperature, max_tokens=config.max_tokens)
        if config.reasoning_effort == "none":
            request["thinking"] = {"type": "disabled"}
        elif config.reasoning_effort:
            request["output_config"] = request.get("output_config", {}) | {"effort": config.reasoning_effort}
            request.setdefault("thinking", {"type": "adaptive"})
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
                for key in event["delta"].keys() & {"text", "thinking", "signature", "partial_json"}:
                    block[key] = (block.get(key) or "") + event["delta"][key]
            case "message_delta":
                body |= event["delta"] | {"usage": body.get("usage", {}) | given(**event.get("usage", {}))}
                for block in body["content"]:
                    if written := block.pop("partial_json", None):
                        block["input"] = ToolCall.from_json("", "", written).arguments
                return True
        return False

    def read(self, body: Json) -> Reply:
        blocks, usage = body["content"], body.get("usage") or {}
        cached, written = (usage.get(f"cache_{kind}_input_tokens") or 0 for kind in ("read", "creation"))
        is_call_lost = body.get("stop_reason") == "tool_use" and all(b["type"] != "tool_use" for b in blocks)
        return Reply(
            body,
            text_of(blocks) or (body.get("stop_details") or {}).get("explanation") or "",
            "".join(block["thinking"] for block in blocks if block["type"] == "thinking"),
            [
                ToolCall(tool_call_id=block["id"], function_name=block["name"], arguments=block["input"])
                for block in blocks
                if block["type"] == "tool_use"
            ],
            None if is_call_lost else _ENDINGS.get(body.get("stop_reason")),
            Metrics(
                prompt_tokens=(usage.get("input_tokens") or 0) + cached + written,
                completion_tokens=usage.get("output_tokens") or 0,
                cached_tokens=cached,
                cost_usd=usage.get("cost"),
            ),
            written,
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
        blocks = [
            block for block in reply.body["content"] if block["type"] != "text" or block["text"].strip()
        ]
        return [{"role": "assistant", "content": blocks}, {"role": "user", "content": results}]


def _content(output: ToolOutput) -> str | list[Json]:
    pictures = [
        {"type": "image", "source": {"type": "base64", "media_type": image.mime_type, "data": image.data}}
        for image in images(output)
    ]
    return [{"type": "text", "text": shown(output)}, *pictures] if pictures else shown(output)
