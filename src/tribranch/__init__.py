"""Tribranch: a git repository as tasks for coding agents, with a reward that can be trusted.

These names are the public API. Each is imported on first use, so that `--help` stays quick.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tribranch.base.command import CommandResult
    from tribranch.episode.custom_runner import BaseRunner
    from tribranch.episode.episode import Episode, current_episode
    from tribranch.episode.outcome import Outcome
    from tribranch.errors import GraderError, ModelError, SandboxError, TaskError, TribranchError, UsageError
    from tribranch.loading import load
    from tribranch.project.environment import Environment
    from tribranch.task.suite import Suite
    from tribranch.verify.verdict import Verdict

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
__version__ = "0.2.0"

_HOMES = ("errors", "task.suite", "verify.verdict", "episode", "project.environment", "loading")


def __getattr__(name: str) -> Any:
    for module in _HOMES if name in __all__ else ():
        if found := getattr(import_module(f"tribranch.{module}"), name, None):
            globals()[name] = found
            return found
    raise AttributeError(f"module 'tribranch' has no attribute {name!r}")
