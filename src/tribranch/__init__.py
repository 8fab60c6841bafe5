"""Tribranch: a git repository as tasks for coding agents, with a reward that can be trusted.

These names are the public API. Each is imported on first use, so that `--help` stays quick.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tribranch.custom_runner import BaseRunner
    from tribranch.environment import Environment
    from tribranch.episode import CommandResult, Episode, current_episode
    from tribranch.errors import GraderError, ModelError, SandboxError, TaskError, TribranchError, UsageError
    from tribranch.loading import load
    from tribranch.outcome import Outcome
    from tribranch.verify.report import Verdict
    from tribranch.verify.suite import Suite

__all__ = [
    "BaseRunner",
    "CommandResult",
    "Environment",
    "Episode",
    "GraderError",
    "ModelError",
    "Outcome",
    "SandboxError",
    "Suite",
    "TaskError",
    "TribranchError",
    "UsageError",
    "Verdict",
    "current_episode",
    "load",
]
__version__ = "0.1.0"

_MODULES = (
    "errors",
    "verify.suite",
    "verify.report",
    "outcome",
    "episode",
    "custom_runner",
    "environment",
    "loading",
)


def __getattr__(name: str) -> Any:
    if name in __all__:
        for module in _MODULES:
            if found := getattr(import_module(f"tribranch.{module}"), name, None):
                globals()[name] = found
                return found
    raise AttributeError(f"module 'tribranch' has no attribute {name!r}")
