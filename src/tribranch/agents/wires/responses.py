"""OpenAI's Responses API."""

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
    after,
    count,
    data_url,
    given,
    images,
    shown,
    stated_cost,
    text_of,
    with_reasoning,
)
from tribranch.episode.toolbox import ToolOutput

_LOCAL_TOOLS = ("function", "custom", "local_shell", "apply_patch", "tool_search", "namespace")
_CUT_SHORT: dict[str | None, Ending] = {
    "max_output_tokens": "length",
    "max_messages": "length",
    "reasoning_deadline_exceeded": "length",
    "content_filter": "filtered",
}
_UPDATE = "configuration_update"
"""An item of the conversation that changes the request's settings from there on."""


class Responses(Wire):
    name = "responses"
    route = "/responses"
    history = "input"
    system = "instructions"
    hosted_keys = ("prompt", "background", "plugins")

    def said(self, item: Json) -> list[Said]:
        if item.get("type", "").endswith("_output"):
            return [Said("tool", text_of(item.get("output")), item.get("call_id") or "")]
        if item.get("role") in ("user", "system", "developer"):
            return [Said("user" if item["role"] == "user" else "system", text_of(item.get("content")))]
        return [Said("system" if item.get("type") == _UPDATE else "agent")]

    def tools(self, request: Json) -> list[Json]:
        tools = super().tools(request)
        for item in self.conversation(request):
            held = item.get("tools") or ()
            if isinstance(held, dict):
                entries = [*held.get("add", ()), *held.get("replace", ())]
                held = [entry["definition"] for entry in entries if "definition" in entry]
            tools += held
        return tools

    def offered(self, tool: Json) -> list[Json]:
        if tool["type"] == "namespace":
            return self.all_offered(tool["tools"])
        name = tool.get("name", tool["type"])
        return [given(name=name, description=tool.get("description"), parameters=tool.get("parameters"))]

    def is_local(self, tool: Json) -> bool:
        return tool.get("type") in _LOCAL_TOOLS and all(map(self.is_local, tool.get("tools") or ()))

    def tuned(self, request: Json, config: AgentConfig, endpoint: Endpoint) -> Json:
        request = request | given(temperature=config.temperature, max_output_tokens=config.max_tokens)
        if config.reasoning_effort:
            request = _with_effort(request, config.reasoning_effort)
            request["input"] = [
                _with_effort(item, config.reasoning_effort) if item.get("type") == _UPDATE else item
                for item in self.conversation(request)
            ]
        if config.system_prompt:
            request["instructions"] = after(request.get("instructions"), config.system_prompt)
        return request

    def absorb(self, body: Json, event: Json) -> bool:
        if event["type"] == "response.output_item.done":
            body.setdefault("output", []).append(event["item"])
        elif event["type"] in ("response.completed", "response.incomplete", "response.failed"):
            body |= {"status": event["type"].removeprefix("response."), **event["response"]} | {
                "output": event["response"].get("output") or body.get("output", [])
            }
            return True
        return False

    def read(self, body: Json) -> Reply:
        parts = []
        thoughts = []
        calls = []
        for item in body["output"]:
            if item["type"] == "message":
                parts += item["content"]
            elif item["type"] == "reasoning":
                thoughts.append(text_of(item.get("content") or item.get("summary")))
            elif item["type"].endswith("_call") and item.get("call_id"):
                calls.append(_call(item))
        ending = _CUT_SHORT.get((body.get("incomplete_details") or {}).get("reason"))
        if body.get("status") == "completed":
            ending = "refusal" if any(part["type"] == "refusal" for part in parts) else "done"
        return Reply(body, text_of(parts), "\n".join(thoughts), calls, ending)

    def bill(self, body: Json) -> Bill:
        usage = body.get("usage") or {}
        read = usage.get("input_tokens_details") or {}
        prompt = count(usage, "input_tokens")
        reasoning = count(usage, "output_tokens_details", "reasoning_tokens")
        return Bill(
            prompt,
            with_reasoning(prompt, count(usage, "output_tokens"), reasoning, count(usage, "total_tokens")),
            is_whole=prompt > 0 and usage.get("output_tokens") is not None,
            reasoning=reasoning,
            cache_reads=count(read, "cached_tokens"),
            cache_writes=count(read, "cache_write_tokens"),
            long_cache_writes=count(read, "cache_write_tokens_details", "ttl_12h_tokens"),
            cost=stated_cost(usage),
            terms=given(service_tier=body.get("service_tier")),
        )

    def opening(self, prompt: str, tools: Sequence[Json]) -> Json:
        return {
            "input": [{"role": "user", "content": prompt}],
            "tools": [{"type": "function", **tool, "strict": False} for tool in tools],
            "store": False,
            "include": ["reasoning.encrypted_content"],
        }

    def continuation(self, reply: Reply, outputs: Sequence[ToolOutput]) -> list[Json]:
        results = [
            {"type": "function_call_output", "call_id": call.tool_call_id, "output": _content(output)}
            for call, output in zip(reply.calls, outputs, strict=True)
        ]
        return [*(given(**item) for item in reply.body["output"]), *results]


def _with_effort(part: Json, effort: Effort) -> Json:
    return part | {"reasoning": (part.get("reasoning") or {}) | {"effort": effort}}


def _call(item: Json) -> ToolCall:
    """A function's arguments are JSON text. The other kinds of call have free text or an object."""
    name = item.get("name") or item["type"].removesuffix("_call")
    if isinstance(written := item.get("arguments"), str):
        return ToolCall.from_json(item["call_id"], name, written)
    arguments = written or item.get("action") or item.get("operation") or given(input=item.get("input"))
    return ToolCall(tool_call_id=item["call_id"], function_name=name, arguments=arguments)


def _content(output: ToolOutput) -> str | list[Json]:
    pictures = [{"type": "input_image", "image_url": data_url(image)} for image in images(output)]
    return [{"type": "input_text", "text": shown(output)}, *pictures] if pictures else shown(output)
