"""OpenAI's chat completions, which vLLM, SGLang, Ollama and OpenRouter speak too."""

import json
from collections.abc import Sequence

from tribranch.agents.config import AgentConfig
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
    without,
)
from tribranch.episode.toolbox import ToolOutput

_ENDINGS: dict[str | None, Ending] = {
    **dict.fromkeys(
        ("stop", "tool_calls", "function_call", "eos", "eos_token", "end_turn", "stop_sequence"), "done"
    ),
    **dict.fromkeys(("length", "max_tokens", "repetition"), "length"),
    **dict.fromkeys(("model_length", "model_context_window_exceeded"), "context"),
    **dict.fromkeys(("content_filter", "sensitive"), "filtered"),
    "refusal": "refusal",
}
_FOR_TOKENS = {"return_token_ids": True, "logprobs": True, "top_logprobs": 0, "top_p": 1.0, "top_k": -1}
"""Top-p and top-k are off, since a trainer cannot correct for the tokens that they rule out."""
_THINKING_SWITCHES = ("reasoning_effort", "enable_thinking", "thinking_budget")
_THOUGHTS = ("reasoning_content", "reasoning", "reasoning_details")
_GROWING = {"content", "refusal", "arguments", "text", "summary", *_THOUGHTS}


class Chat(Wire):
    name = "chat"
    route = "/chat/completions"
    history = "messages"
    system = ""
    hosted_keys = ("web_search_options", "search_parameters", "plugins", "models", "preset")

    def said(self, item: Json) -> list[Said]:
        text = text_of(item.get("content"))
        match item["role"]:
            case "assistant":
                return [Said("agent")]
            case "tool":
                return [Said("tool", text, item["tool_call_id"])]
        return [Said("user" if item["role"] == "user" else "system", text)]

    def offered(self, tool: Json) -> list[Json]:
        return [tool.get("function") or tool["custom"]]

    def is_local(self, tool: Json) -> bool:
        return tool.get("type") in ("function", "custom")

    def lacks(self, config: AgentConfig, endpoint: Endpoint) -> str | None:
        if endpoint.provider != "anthropic" or endpoint.base_url:
            return None
        for flag in ("--tokens", "--seed", "--reasoning-effort"):
            if flag in config.model_flags:
                return f"Anthropic ignores {flag} in chat completions."
        return None

    def tuned(self, request: Json, config: AgentConfig, endpoint: Endpoint) -> Json:
        request = request | given(temperature=config.temperature, seed=config.seed)
        if config.max_tokens:
            # OpenAI's reasoning models refuse the older name, and Ollama ignores the newer one.
            length = "max_completion_tokens" if endpoint.is_openais else "max_tokens"
            request = without(request, "max_tokens", "max_completion_tokens") | {length: config.max_tokens}
        if config.reasoning_effort:
            request = without(request, "reasoning", "thinking", *_THINKING_SWITCHES)
            request["reasoning_effort"] = config.reasoning_effort
            if template := request.get("chat_template_kwargs"):
                request["chat_template_kwargs"] = without(template, "thinking", *_THINKING_SWITCHES)
        if request.get("stream"):
            request["stream_options"] = (request.get("stream_options") or {}) | {"include_usage": True}
        if config.system_prompt:
            request["messages"] = _with_system_prompt(request["messages"], config.system_prompt)
        return request | _FOR_TOKENS if config.tokens else request

    def absorb(self, body: Json, event: Json) -> bool:
        for choice in event.get("choices") or ():
            choice["message"] = choice.pop("delta", None)
        _merge(body, event)
        return any(choice.get("finish_reason") for choice in body.get("choices") or ())

    def read(self, body: Json) -> Reply:
        choice = body["choices"][0]
        message = choice["message"] or {}
        is_call_lost = choice.get("finish_reason") == "tool_calls" and not message.get("tool_calls")
        ending = None if is_call_lost else _ENDINGS.get(choice.get("finish_reason"))
        return Reply(
            body,
            text_of(message.get("content")) or message.get("refusal") or "",
            message.get("reasoning_content") or message.get("reasoning") or "",
            _calls(message.get("tool_calls") or ()),
            "refusal" if ending and message.get("refusal") else ending,
        )

    def bill(self, body: Json) -> Bill:
        usage = body.get("usage") or {}
        read = usage.get("prompt_tokens_details") or {}
        prompt = count(usage, "prompt_tokens")
        reasoning = count(usage, "completion_tokens_details", "reasoning_tokens")
        is_over = any(choice.get("finish_reason") for choice in body.get("choices") or ())
        return Bill(
            prompt,
            with_reasoning(
                prompt, count(usage, "completion_tokens"), reasoning, count(usage, "total_tokens")
            ),
            is_whole=is_over and prompt > 0 and usage.get("completion_tokens") is not None,
            reasoning=reasoning,
            cache_reads=count(read, "cached_tokens"),
            # The second of these names, and the one below, are LiteLLM's.
            cache_writes=count(read, "cache_write_tokens") or count(usage, "cache_creation_input_tokens"),
            long_cache_writes=count(read, "cache_creation_token_details", "ephemeral_1h_input_tokens"),
            cost=stated_cost(usage),
            terms=given(service_tier=body.get("service_tier")),
        )

    def opening(self, prompt: str, tools: Sequence[Json]) -> Json:
        described = [{"type": "function", "function": tool} for tool in tools]
        return given(messages=[{"role": "user", "content": prompt}], tools=described or None)

    def continuation(self, reply: Reply, outputs: Sequence[ToolOutput]) -> list[Json]:
        message = reply.body["choices"][0]["message"]
        own = {"role": "assistant", "content": message.get("content")}
        own |= {key: message[key] for key in _THOUGHTS if message.get(key)}
        own["tool_calls"] = list(map(_echo, reply.calls, message["tool_calls"]))
        results = [
            {"role": "tool", "tool_call_id": call.tool_call_id, "content": shown(output)}
            for call, output in zip(reply.calls, outputs, strict=True)
        ]
        # Only a user's message can hold a picture here.
        pictures = []
        for output in outputs:
            pictures += [{"type": "image_url", "image_url": {"url": data_url(one)}} for one in images(output)]
        if pictures:
            return [own, *results, {"role": "user", "content": pictures}]
        return [own, *results]


def _with_system_prompt(messages: list[Json], system_prompt: str) -> list[Json]:
    """Many chat templates take one system message, and only at the start."""
    first, *rest = messages
    if first["role"] == "system":
        return [{"role": "system", "content": after(first["content"], system_prompt)}, *rest]
    return [{"role": "system", "content": system_prompt}, *messages]


def _calls(sent: Sequence[Json]) -> list[ToolCall]:
    """Each with an id of its own, which not every server gives."""
    calls: dict[str, ToolCall] = {}
    for number, call in enumerate(sent):
        call_id = call.get("id") or f"call_{number}"
        if call_id in calls:
            call_id += f"_{number}"
        written = call["function"].get("arguments") or ""
        arguments = written if isinstance(written, str) else json.dumps(written)
        calls[call_id] = ToolCall.from_json(call_id, call["function"]["name"], arguments)
    return list(calls.values())


def _echo(call: ToolCall, sent: Json) -> Json:
    """Servers parse the arguments of earlier calls, so those must be JSON text whatever the model wrote."""
    written = sent["function"].get("arguments")
    if call.is_malformed or not (written and isinstance(written, str)):
        written = json.dumps(call.arguments)
    function = {"name": call.function_name, "arguments": written}
    return without(sent, "index") | {"id": call.tool_call_id, "type": "function", "function": function}


def _merge(whole: Json, part: Json) -> None:
    """Text grows and lists extend, but an item with the `index` and `type` of an earlier one continues it."""
    for key, new in part.items():
        old = whole.get(key)
        if isinstance(old, dict) and isinstance(new, dict):
            _merge(old, new)
        elif isinstance(old, list) and isinstance(new, list):
            _extend(old, new)
        elif key in _GROWING and isinstance(old, str) and isinstance(new, str):
            whole[key] = old + new
        elif new or old is None:
            whole[key] = new


def _extend(items: list[Json], more: list[Json]) -> None:
    for item in more:
        earlier = _continued(items, item)
        if earlier is None:
            items.append(item)
        else:
            _merge(earlier, item)


def _continued(items: list[Json], item: object) -> Json | None:
    if not isinstance(item, dict) or "index" not in item:
        return None
    same = (old for old in items if old.get("index") == item["index"])
    return next((old for old in same if item.get("type") in (None, old.get("type"))), None)
