"""What a tool returns or raises."""

import dataclasses
from dataclasses import dataclass
from typing import Any, Self


@dataclass(frozen=True, kw_only=True)
class ToolResult:
    output: str | None = None
    error: str | None = None
    base64_image: str | None = None
    system: str | None = None

    def __bool__(self) -> bool:
        return any(vars(self).values())

    def __str__(self) -> str:
        return "\n".join(text for text in (self.output, self.error, self.system) if text)

    def __add__(self, other: "ToolResult") -> "ToolResult":
        if self.base64_image and other.base64_image:
            raise ValueError("A result holds one image at most.")
        joined = {}
        for name, ours in vars(self).items():
            theirs = getattr(other, name)
            joined[name] = ours + theirs if ours and theirs else ours or theirs
        return ToolResult(**joined)

    def replace(self, **changes: Any) -> Self:
        return dataclasses.replace(self, **changes)


class CLIResult(ToolResult):
    """The output of a command."""


class ToolFailure(ToolResult):
    """A failure that is returned, not raised."""


class ToolError(Exception):
    """A refusal. The agent gets its message, and carries on."""

    def __init__(self, message: str) -> None:
        super().__init__(message)
        self.message = message
