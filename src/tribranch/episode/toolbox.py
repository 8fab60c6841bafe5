"""An environment's tools. FastMCP describes them and checks their arguments, once it is needed."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import ValidationError

from tribranch.base.logs import log
from tribranch.errors import TaskError, TribranchError, explain, origin, suggest

if TYPE_CHECKING:
    from fastmcp.tools import Tool, ToolResult

FILE_TOOLS = ("bash", "editor")
"""The two that every project starts with. All others are its custom tools."""


class ToolOutput(str):
    """What a tool returned, as text. `content` has its MCP blocks, images included."""

    result: ToolResult

    @classmethod
    def of(cls, result: ToolResult) -> ToolOutput:
        output = cls("\n".join(block.text for block in result.content if block.type == "text"))
        output.result = result
        return output

    @property
    def content(self) -> list[Any]:
        return list(self.result.content)


class Toolbox:
    def __init__(self) -> None:
        self._declared: dict[str, tuple[Callable[..., Any], dict[str, Any]]] = {}
        self._built: dict[str, Tool] = {}

    def add(self, function: Callable[..., Any], name: str, options: dict[str, Any]) -> None:
        if name in self._declared and self._declared[name][0].__module__ != function.__module__:
            raise TaskError(f"Two tools are named {name!r}.")
        self._declared[name] = (function, options)
        self._built = {}

    @property
    def names(self) -> list[str]:
        return list(self._declared)

    @property
    def tools(self) -> dict[str, Tool]:
        if not self._built:
            from fastmcp.tools import Tool

            self._built = {
                name: Tool.from_function(function, name=name, **{"output_schema": None, **options})
                for name, (function, options) in self._declared.items()
            }
        return self._built

    async def call(self, name: str, arguments: Mapping[str, Any]) -> ToolOutput:
        """A mistake of the caller's, or a tool's own failure, is a result that starts `Error: `."""
        if name not in self.tools:
            return refusal(f"There is no tool {name!r}.{suggest(name, self.tools)}")
        try:
            return ToolOutput.of(await self.tools[name].run(dict(arguments)))
        except TribranchError:
            raise
        except Exception as error:
            # An agent can provoke a failure, so this is no fault. A mistake in the tool must be seen, though.
            if isinstance(error, NameError | AttributeError | ImportError | TypeError):
                log.warning(f"The tool {name!r} raised {origin(error, Path.cwd())}")
            cause = error if isinstance(error, ValidationError) else error.__cause__
            return refusal(
                explain(cause) if isinstance(cause, ValidationError) else str(error) or repr(error)
            )


def refusal(message: str) -> ToolOutput:
    from fastmcp.tools import ToolResult

    return ToolOutput.of(ToolResult(content=f"Error: {message}"))
