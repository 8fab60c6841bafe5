"""The one value for a task. Task files, datasets, imported rows and mining all produce it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import Field

from tribranch.base.record import Record
from tribranch.task.runtime import Runtime
from tribranch.task.suite import Guard, Suite


@dataclass(frozen=True)
class Trees:
    """A task's three commits, pinned by hash."""

    baseline: str
    test: str
    golden: str


class Task(Record):
    format: Literal[1] = 1
    id: str
    prompt: str
    """The problem itself, without what the project's `make_prompt` puts round it."""
    hints: tuple[str, ...] = ()
    repo: str | None = None
    """A URL or a path. None is the project's own repository."""
    trees: Trees
    suites: tuple[Suite, ...]
    guards: tuple[Guard, ...] = ()
    runtime: Runtime
    before: str = ""
    """A command for the agent's sandbox, before the agent starts."""
    measured: Path | None = Field(default=None, exclude=True)
    """Where what was measured of it is kept."""

    def statement(self, hints_enabled: bool = False, hints_up_to: int | None = None) -> str:
        shown = self.hints[:hints_up_to] if hints_enabled or hints_up_to else ()
        listed = "".join(f"\n- {hint}" for hint in shown)
        return self.prompt.strip() + (f"\n\nHints:{listed}" if listed else "")
