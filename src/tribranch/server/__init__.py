"""An environment on the wire."""

from __future__ import annotations

import asyncio
from typing import TYPE_CHECKING, Any

from tribranch.errors import UsageError

if TYPE_CHECKING:
    from tribranch.project.environment import Environment


def serve(env: Environment, transport: str, *, watch: bool = False, **options: Any) -> None:
    if transport == "stdio":
        from tribranch.server import stdio

        asyncio.run(stdio.serve(env, watch=watch))
    elif transport in ("http", "streamable-http"):
        from tribranch.server import http

        asyncio.run(http.serve(env, watch=watch, **options))
    elif transport == "hud-0.6":
        from tribranch.server import hud6

        asyncio.run(hud6.serve(env, watch=watch, **options))
    else:
        raise UsageError(f"Unknown transport {transport!r}. Use 'stdio', 'http' or 'hud-0.6'.")
