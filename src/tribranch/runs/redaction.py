"""Keeping keys out of a run's files. Only free text is touched: with DB_PASSWORD=password, a task keeps its id."""

from collections.abc import Callable
from typing import Any

from pydantic import BaseModel

Redact = Callable[[str], str]
_IDENTIFYING = {
    "task",
    "scenario",
    "project",
    "environment_name",
    "environment",
    "definition",
    "trees",
    "sandbox",
    "limits",
    "runner",
    "name",
    "model",
    "model_name",
    "version",
    "schema_version",
    "session_id",
    "timestamp",
    "source",
    "function_name",
    "tool_call_id",
    "source_call_id",
    "boundary",
    "status",
    "stop_reason",
    "test_files",
    "fail_to_pass",
    "pass_to_pass",
    "ignore_tests",
    "protect",
    "unprotect",
    "twinned",
    "discarded",
    "ignored",
    "args",
}
"""The fields of our own records whose strings are ids. A task's `args` are concealed apart, to be restored."""
_IDENTIFYING_INFO = ("trees", "twins", "discarded", "runners")


def redacted(value: Any, redact: Redact, *, is_id: bool = False) -> Any:
    """A copy of a record, or of a value in one. No key of a mapping changes."""
    if isinstance(value, BaseModel):
        fields = {name: redacted(part, redact, is_id=name in _IDENTIFYING) for name, part in value}
        if info := getattr(value, "info", None):
            fields["info"] |= {name: info[name] for name in _IDENTIFYING_INFO if name in info}
        return value.model_copy(update=fields)
    if isinstance(value, dict):
        return {key: redacted(part, redact, is_id=is_id) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(redacted(part, redact, is_id=is_id) for part in value)
    return redact(value) if isinstance(value, str) and not is_id else value
