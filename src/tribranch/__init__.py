"""Tribranch: a git repository as tasks for coding agents, with a reward that can be trusted.

These names are the public API. Each is imported on first use, so that `--help` stays quick.
"""

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import TYPE_CHECKING, Any, cast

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
_MOVED = {
    "custom_runner": "episode.custom_runner",
    "environment": "project.environment",
    "outcome": "episode.outcome",
    "scenario": "episode.scenario",
    "taskset": "project.taskset",
    "toolbox": "episode.toolbox",
    "verify.suite": "task.suite",
    "workspace.tree": "repo.tree",
}
"""Modules that defined the public names, or the types that those take, and where each now is."""


def __getattr__(name: str) -> Any:
    for module in _HOMES if name in __all__ else ():
        if found := getattr(import_module(f"tribranch.{module}"), name, None):
            globals()[name] = found
            return found
    raise AttributeError(f"module 'tribranch' has no attribute {name!r}")


class _MovedModules:
    """An import hook: `import tribranch.outcome` gives the very module `tribranch.episode.outcome`."""

    def find_spec(self, name: str, *_: Any) -> ModuleSpec | None:
        package, _dot, rest = name.partition(".")
        return ModuleSpec(name, cast(Any, self)) if package == __name__ and rest in _MOVED else None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = import_module(
            f"{__name__}.{_MOVED[module.__name__.partition('.')[2]]}"
        )


sys.meta_path.append(cast(Any, _MovedModules()))
