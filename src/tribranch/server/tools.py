"""An environment's tools as an MCP server, each call going to the episode that it belongs to."""

import logging
from collections.abc import Awaitable, Callable
from typing import Any

from fastmcp import FastMCP
from fastmcp.exceptions import ToolError
from fastmcp.tools import Tool, ToolResult
from pydantic import Field
from pydantic.json_schema import SkipJsonSchema

from tribranch import __version__
from tribranch.episode.episode import Episode
from tribranch.errors import TribranchError
from tribranch.project.environment import Environment

FindEpisode = Callable[[], Awaitable[Episode]]


class EpisodeTool(Tool):
    find: SkipJsonSchema[FindEpisode] = Field(exclude=True)

    async def run(self, arguments: dict[str, Any]) -> ToolResult:
        arguments = {name: value for name, value in arguments.items() if name != "_hud_trace_id"}
        try:
            return (await (await self.find()).call_tool(self.name, arguments)).result
        except TribranchError as error:
            raise ToolError(describe(error)) from None


def tool_server(env: Environment, find: FindEpisode, kind: type[FastMCP] = FastMCP) -> FastMCP:
    # FastMCP would log a traceback for each error that it also sends to the client.
    logging.getLogger("fastmcp").setLevel(logging.CRITICAL)
    server = kind(env.name, version=__version__)
    shown = {"name", "title", "description", "parameters", "annotations", "meta"}
    for tool in env.toolbox.tools.values():
        server.add_tool(EpisodeTool(find=find, **{name: getattr(tool, name) for name in shown}))
    return server


def describe(error: TribranchError) -> str:
    return f"{error.boundary} error: {error}"
