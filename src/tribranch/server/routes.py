"""The HTTP routes. An episode's URL offers its tools and nothing else; all the rest needs the token."""

import base64
import secrets
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from typing import Any, TypeVar
from urllib.parse import urlsplit

from fastmcp import FastMCP
from fastmcp.server.dependencies import get_http_request
from fastmcp.server.middleware import CallNext, Middleware, MiddlewareContext
from fastmcp.tools import Tool
from pydantic import BaseModel, RootModel, ValidationError
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from tribranch.base.concurrency import in_thread
from tribranch.base.record import Record
from tribranch.base.web import body_of
from tribranch.episode.mcp import mcp_app, tool_server
from tribranch.episode.toolbox import ToolOutput
from tribranch.errors import TribranchError, UsageError, explain
from tribranch.project.taskset import ScenarioCall
from tribranch.server.hud5 import grade_json
from tribranch.server.pool import Full, Live, Pool

R = TypeVar("R", bound=BaseModel)
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


Arguments = RootModel[dict[str, Any]]


class Answer(Record):
    answer: str | None = None


class Routes:
    def __init__(self, pool: Pool, harness: FastMCP | None, token: str, hints: bool | int = False) -> None:
        """`harness` is the HUD 0.5 wire, at /mcp. The `hints` are for episodes that are started with no arguments."""
        self._hints = hints
        self._pool = pool
        self._token = token
        tools = tool_server(pool.env.name, pool.env.toolbox.tools.values(), _call_of_request)
        tools.add_middleware(_OfThisEpisode())
        self._tools = mcp_app(tools)
        self._harness = mcp_app(harness or FastMCP(), sessions=True)
        self._router = Starlette(
            routes=[
                Route("/scenarios", self._scenarios),
                Route("/episodes", self._start, methods=["POST"]),
                Route("/episodes/{id}/tools/{name}", self._call, methods=["POST"]),
                Route("/episodes/{id}/grade", self._grade, methods=["POST"]),
                Route("/episodes/{id}", self._close, methods=["DELETE"]),
                Route("/mcp", self._harness),
            ],
            exception_handlers={TribranchError: _error, HTTPException: _error},
        )

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        async with self._tools.lifespan(self._tools), self._harness.lifespan(self._harness):
            yield

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope)
        app: ASGIApp = self._router
        match scope["path"].strip("/").split("/"):
            case _ if not _is_local(request.headers.get("origin")):
                app = _refusal(403, "Requests from web pages are refused.")
            case ["episodes", name, "mcp"] if name in self._pool.live:
                app = self._tools
                scope = {**scope, "path": "/mcp", "live": self._pool.live[name]}
            case ["episodes", _, "mcp"]:
                app = _refusal(404, "There is no such episode. It was closed, or it expired.")
            case ["episodes", _, "tools", _]:
                pass
            case _ if not self._has_token(request):
                app = _refusal(401, "Send the server's token, as `Authorization: Bearer TOKEN`.")
        await app(scope, receive, send)

    def _has_token(self, request: Request) -> bool:
        given = request.headers.get("authorization", "").partition(" ")[2] or request.query_params.get(
            "token", ""
        )
        return secrets.compare_digest(given.encode(), self._token.encode())

    async def _scenarios(self, request: Request) -> Response:
        scenarios = self._pool.env.scenarios.values()
        return JSONResponse(
            [{"name": s.name, "description": s.description, "args": s.schema} for s in scenarios]
        )

    async def _start(self, request: Request) -> Response:
        task = await _body(request, ScenarioCall)
        self._pool.check(task.scenario, task.args)
        task = task if task.args else self._pool.env.hinted(task, self._hints)
        try:
            live = await self._pool.start(task.scenario, task.args)
        except Full:
            raise HTTPException(
                429, "Too many live episodes. Close one, or raise `max_episodes`.", {"Retry-After": "1"}
            ) from None
        url = f"{request.base_url}episodes/{live.id}/mcp"
        return JSONResponse(
            {"id": live.id, "mcp_url": url, "prompt": live.episode.prompt, "tools": live.episode.tools}, 201
        )

    async def _call(self, request: Request) -> Response:
        live = self._find(request)
        arguments = await _body(request, Arguments)
        return JSONResponse({"output": await live.call_tool(request.path_params["name"], arguments.root)})

    async def _grade(self, request: Request) -> Response:
        live = self._find(request)
        body = await _body(request, Answer)
        grade = grade_json(await live.grade(body.answer))
        with live.in_use() as episode:
            return JSONResponse(grade | _as_json(await in_thread(episode.patch)))

    async def _close(self, request: Request) -> Response:
        await self._pool.close(self._find(request))
        return Response(status_code=204)

    def _find(self, request: Request) -> Live:
        if live := self._pool.live.get(request.path_params["id"]):
            return live
        raise HTTPException(404, "There is no such episode. It was closed, or it expired.")


class _OfThisEpisode(Middleware):
    async def on_list_tools(
        self, context: MiddlewareContext[Any], call_next: CallNext[Any, Sequence[Tool]]
    ) -> Sequence[Tool]:
        episode = _live_of_request().episode
        return [tool for tool in await call_next(context) if episode.scenario.offers(tool.name)]


def _live_of_request() -> Live:
    live: Live = get_http_request().scope["live"]
    return live


async def _call_of_request(name: str, arguments: Mapping[str, Any]) -> ToolOutput:
    return await _live_of_request().call_tool(name, arguments)


def _as_json(patch: bytes) -> dict[str, str]:
    """JSON holds only text. A patch that is not UTF-8 comes in Base64 too, which keeps its bytes."""
    text = patch.decode(errors="replace")
    return {"patch": text} | (
        {} if text.encode() == patch else {"patch_base64": base64.b64encode(patch).decode()}
    )


def _is_local(origin: str | None) -> bool:
    try:
        return origin is None or urlsplit(origin).hostname in _LOOPBACK
    except ValueError:
        return False


async def _body(request: Request, kind: type[R]) -> R:
    try:
        return kind.model_validate_json(await body_of(request) or b"{}")
    except ValidationError as error:
        raise UsageError(explain(error, kind.model_fields)) from None


def _refusal(status: int, message: str, boundary: str = "usage", headers: Any = None) -> Response:
    return JSONResponse(
        {"reward": None, "error": {"boundary": boundary, "message": message}}, status, headers
    )


async def _error(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return _refusal(error.status_code, error.detail, headers=error.headers)
    assert isinstance(error, TribranchError)
    return _refusal(400 if isinstance(error, UsageError) else 500, str(error), error.boundary)
