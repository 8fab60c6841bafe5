"""The agent's tools. They act in the sandbox of the episode that calls them."""

from .base import CLIResult, ToolError, ToolFailure, ToolResult
from .bash import BashTool
from .editor import EditTool
from .run import demote, maybe_truncate, run

__all__ = [
    "BashTool",
    "CLIResult",
    "EditTool",
    "ToolError",
    "ToolFailure",
    "ToolResult",
    "demote",
    "maybe_truncate",
    "run",
]
