"""The built-in agent: a model that calls the environment's tools until it has no more to call."""

from collections.abc import Sequence
from contextlib import aclosing, suppress

import anyio

from tribranch.agents.attempt import Attempt
from tribranch.agents.config import AgentConfig
from tribranch.agents.gateway import Gateway
from tribranch.agents.providers import Endpoint
from tribranch.agents.retries import RequestFailed
from tribranch.agents.trajectory import ToolCall
from tribranch.agents.upstream import Exchange, Upstream
from tribranch.agents.wires import WIRES, Json, Wire
from tribranch.episode.toolbox import ToolOutput, refusal


class ModelAgent:
    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint

    async def __call__(self, attempt: Attempt) -> str | None:
        async with Gateway(attempt, self._endpoint) as gateway:
            with suppress(RequestFailed):
                await self._converse(attempt, gateway)
            gateway.conclude()
        return gateway.last.text if gateway.last and not gateway.last.calls else None

    async def _converse(self, attempt: Attempt, gateway: Gateway) -> None:
        wire = WIRES[attempt.config.api or self._endpoint.api]
        request = _opening(self._endpoint, wire, attempt.prompt, attempt.tools)
        # A stream may lack some of the tokens.
        request["stream"] = not attempt.config.tokens
        while True:
            reply = await gateway.call(Exchange(wire, request))
            if reply.ending == "refusal" or not (reply.calls or reply.ending == "paused"):
                return
            outputs = []
            for call in reply.calls:
                outputs.append(await _run(attempt, call))
                gateway.answered(call.tool_call_id, outputs[-1])
            request = request | {wire.history: request[wire.history] + wire.continuation(reply, outputs)}


async def complete(endpoint: Endpoint, prompt: str) -> str:
    """One question outside any episode."""
    wire = WIRES[endpoint.api]
    failures = 0
    request = wire.tuned(_opening(endpoint, wire, prompt, ()) | {"stream": True}, AgentConfig(), endpoint)
    async with aclosing(Upstream(endpoint)) as upstream:
        while True:
            try:
                return (await upstream.ask(Exchange(wire, request))).text
            except RequestFailed as failure:
                failures += 1
                if (wait := failure.wait(failures, retries=4)) is None:
                    raise failure.error(failures) from None
            await anyio.sleep(wait)


def _opening(endpoint: Endpoint, wire: Wire, prompt: str, tools: Sequence[Json]) -> Json:
    """Claude's prompts are cached only on request. The other services do it unasked."""
    is_claude = wire.name == "messages" or (endpoint.provider == "openrouter" and "claude" in endpoint.model)
    caching = {"cache_control": {"type": "ephemeral"}} if is_claude else {}
    return {
        "model": endpoint.model,
        **wire.opening(prompt.encode(errors="replace").decode(), tools),
        **caching,
    }


async def _run(attempt: Attempt, call: ToolCall) -> ToolOutput:
    if call.is_malformed:
        return refusal(f"The arguments are not a JSON object: {call.written[:200]}")
    return await attempt.episode.call_tool(call.function_name, call.arguments)
