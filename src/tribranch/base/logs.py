"""Logs go to stderr: stdout carries tables, or the MCP wire."""

import sys
from typing import Any

import structlog
from structlog.typing import EventDict, FilteringBoundLogger

from tribranch.base.text import printable


class _Stderr:
    """Looks the stream up for each line, because a progress display swaps it."""

    def info(self, line: str) -> None:
        print(line, file=sys.stderr, flush=True)

    warning = error = info


def _render(_logger: Any, level: str, event: EventDict) -> str:
    message = event.pop("event")
    trace = event.pop("exception", "")
    fields = "".join(f"  {key}={value}" for key, value in event.items())
    return printable(f"{level}: {message}{fields}\n{trace}".rstrip())


# Wrapped here and not configured globally, so that a host program's own logging stays as it is.
log: FilteringBoundLogger = structlog.wrap_logger(
    _Stderr(),
    processors=[structlog.processors.format_exc_info, _render],
    wrapper_class=structlog.make_filtering_bound_logger("info"),
)
