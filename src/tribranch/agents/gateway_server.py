"""The gateway and the project's tools over HTTP, for an agent that is a program of its own.

Every URL starts with a secret, since other users of the machine can reach a loopback port too.
"""

import json
import secrets
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any, NamedTuple

import anyio
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from tribranch.agents.attempt import Attempt
from tribranch.agents.gateway import Gateway
from tribranch.agents.retries import RequestFailed
from tribranch.agents.trajectory import ToolCall
from tribranch.agents.upstream import MALFORMED, Exchange, mended
from tribranch.agents.wires import WIRES, Wire
from tribranch.base.web import body_of, listen, serving
from tribranch.episode.mcp import mcp_app, tool_server
from tribranch.episode.toolbox import FILE_TOOLS, ToolOutput
from tribranch.errors import ModelError, SandboxError, TribranchError
from tribranch.settings import SHORTEST_KEY

_ROUTES = {f"/v1{wire.route}": wire for wire in WIRES.values()}
_PASSED_ON = (
    "anthropic-beta",
    "anthropic-version",
    "openai-beta",
    "user-agent",
    "originator",
    "x-codex-beta-features",
    "x-openai-internal-codex-responses-lite",
)


class Address(NamedTuple):
    port: int
    secret: str
    has_tools: bool

    def url(self, port: int | None = None) -> str:
        return f"http://127.0.0.1:{port or self.port}/{self.secret}"


@asynccontextmanager
async def serve_gateway(
    attempt: Attempt, gateway: Gateway | None, *, tools: bool = False
) -> AsyncIterator[Address]:
    """With `tools`, those of the project that are not bash and editor are served at /mcp."""
    secret = secrets.token_urlsafe(18)
    mcp = _custom_tools(attempt) if tools else None

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        given, _, path = scope["path"][1:].partition("/")
        wire = _ROUTES.get(f"/{path}") if scope["method"] == "POST" else None
        answer: ASGIApp = _refusal(404, f"Only these routes are served: {', '.join(_ROUTES)}.")
        if secrets.compare_digest(given.encode(), secret.encode()):
            if path == "mcp" and mcp:
                answer = mcp
                scope = {**scope, "path": "/mcp"}
            elif wire and gateway:
                answer = _Call(gateway, wire) if gateway.endpoint.speaks(wire.name) else answer
            elif wire:
                attempt.stop(ModelError("The agent called a model, and none was chosen. Give --model."))
        await answer(scope, receive, send)

    async with AsyncExitStack() as stack:
        listener = stack.enter_context(listen("127.0.0.1", 0))
        if mcp:
            await stack.enter_async_context(mcp.lifespan(mcp))
        await stack.enter_async_context(serving(app, listener))
        yield Address(listener.getsockname()[1], secret, bool(mcp))


def _custom_tools(attempt: Attempt) -> Any:
    episode = attempt.episode
    served = attempt.served = []

    async def call(name: str, arguments: Mapping[str, Any]) -> ToolOutput:
        served.append(
            ToolCall(tool_call_id=f"mcp_{len(served) + 1}", function_name=name, arguments=dict(arguments))
        )
        try:
            return await episode.call_tool(name, arguments)
        except TribranchError as error:
            attempt.stop(error)
            raise

    names = [tool["name"] for tool in episode.tools if tool["name"] not in FILE_TOOLS]
    if not names:
        return None
    return mcp_app(tool_server("project", [episode.toolbox.tools[name] for name in names], call))


class _Call:
    """One model call of a program. Its stream is passed on event by event."""

    def __init__(self, gateway: Gateway, wire: Wire) -> None:
        self._gateway = gateway
        self._wire = wire
        self._is_streaming = False
        self._exchange: Exchange | None = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._send = send
        request = Request(scope, receive)
        try:
            body = await body_of(request)
        except ClientDisconnect:
            return None
        except HTTPException as error:
            return await self._turn_down(error.status_code, error.detail)(scope, receive, send)

        async def until_it_hangs_up() -> None:
            await receive()
            if self._exchange:
                await self._gateway.hang_up(self._exchange)
            tasks.cancel_scope.cancel()

        async with anyio.create_task_group() as tasks:
            tasks.start_soon(until_it_hangs_up)
            # A stream that has begun and then fails is left unfinished, which no client takes for a reply.
            if (response := await self._answer(request, body)) and not self._is_streaming:
                await response(scope, receive, send)
            tasks.cancel_scope.cancel()
        return None

    async def _answer(self, request: Request, body: bytes) -> Response | None:
        headers = {name: request.headers[name] for name in _PASSED_ON if name in request.headers}
        try:
            asked = mended(json.loads(body))
            if hosted := next(self._wire.hosted(asked), None):
                return self._turn_down(
                    400, f"The gateway refuses {hosted}: the service would reach the network for you."
                )
            options = asked.get("stream_options") or {}
            wants_usage = self._wire.name != "chat" or options.get("include_usage")
            query = "?beta=true" if "beta" in request.query_params else ""
            exchange = self._exchange = Exchange(self._wire, asked, headers, query, self._forward)
            await self._gateway.call(exchange)
        except MALFORMED as error:
            return _refusal(400, f"This is no request of that API: {error!r:.200}")
        except OSError as error:
            self._gateway.attempt.stop(SandboxError(f"The machine failed the gateway: {error}"))
            return None
        except RequestFailed as failure:
            if failure.status and failure.status >= 400:
                return Response(failure.message, failure.status, media_type="application/json")
            return _refusal(400, failure.message)
        if "text/event-stream" not in exchange.content_type:
            return Response(self._without_key(exchange.rest), media_type="application/json")
        await self._forward(exchange.rest if wants_usage else _without_usage(exchange.rest))
        await self._send({"type": "http.response.body"})
        return None

    def _turn_down(self, status: int, reason: str) -> Response:
        self._gateway.turn_down(reason)
        return _refusal(status, reason)

    async def _forward(self, events: bytes) -> None:
        if not self._is_streaming:
            self._is_streaming = True
            headers = [(b"content-type", b"text/event-stream")]
            await self._send({"type": "http.response.start", "status": 200, "headers": headers})
        await self._send({"type": "http.response.body", "body": self._without_key(events), "more_body": True})

    def _without_key(self, data: bytes) -> bytes:
        key = self._gateway.endpoint.key.encode()
        return data.replace(key, b"[redacted]") if len(key) >= SHORTEST_KEY else data


def _without_usage(events: bytes) -> bytes:
    """We asked for the last event, which has the usage and no choice. A client that did not may trip on it."""
    kept = (event for event in events.split(b"\n\n") if b'"choices":[]' not in event.replace(b" ", b""))
    return b"\n\n".join(kept)


def _refusal(status: int, message: str) -> Response:
    """In a shape that the clients of all three APIs can read."""
    return JSONResponse(
        {"type": "error", "error": {"type": "invalid_request_error", "message": message}}, status
    )
