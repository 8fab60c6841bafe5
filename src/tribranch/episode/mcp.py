"""An environment's tools as an MCP server, each call going to the episode that it belongs to."""

import logging
from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import Any

from fastmcp import FastMCP
from fastmcp.exceptions import ToolError
from fastmcp.tools import Tool, ToolResult
from pydantic import Field
from pydantic.json_schema import SkipJsonSchema

from tribranch import __version__
from tribranch.base.web import MAX_BODY_BYTES
from tribranch.episode.toolbox import ToolOutput
from tribranch.errors import TribranchError

CallTool = Callable[[str, Mapping[str, Any]], Awaitable[ToolOutput]]


class EpisodeTool(Tool):
    call: SkipJsonSchema[CallTool] = Field(exclude=True)

    async def run(self, arguments: dict[str, Any]) -> ToolResult:
        arguments = {name: value for name, value in arguments.items() if name != "_hud_trace_id"}
        try:
            return (await self.call(self.name, arguments)).result
        except TribranchError as error:
            raise ToolError(describe(error)) from None


def tool_server(name: str, tools: Iterable[Tool], call: CallTool, kind: type[FastMCP] = FastMCP) -> FastMCP:
    # FastMCP would log a traceback for each error that it also sends to the client.
    logging.getLogger("fastmcp").setLevel(logging.CRITICAL)
    server = kind(name, version=__version__)
    shown = {"name", "title", "description", "parameters", "annotations", "meta"}
    for tool in tools:
        server.add_tool(EpisodeTool(call=call, **{field: getattr(tool, field) for field in shown}))
    return server


def mcp_app(server: FastMCP, *, sessions: bool = False) -> Any:
    """Where the URL names the episode no session is kept, since it would outlive that episode."""
    return server.http_app(
        "/mcp",
        json_response=True,
        stateless_http=not sessions,
        host_origin_protection=False,
        max_request_body_size=MAX_BODY_BYTES,
    )


def describe(error: TribranchError) -> str:
    return f"{error.boundary} error: {error}"
