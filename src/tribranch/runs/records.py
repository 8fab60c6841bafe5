"""What a run directory holds. docs/evaluating.md describes each file."""

from typing import Any, Literal

from pydantic import Field, field_validator

from tribranch.agents.attempt import StopReason
from tribranch.agents.config import AgentConfig
from tribranch.agents.trajectory import ModelUsage, ToolCall
from tribranch.base.record import Record
from tribranch.episode.outcome import Subscore
from tribranch.project.taskset import ScenarioCall
from tribranch.sandbox.pins import Pin
from tribranch.task.task import Trees
from tribranch.verify.verdict import Verdict

FORMAT = 1


class Stored(Record):
    format: Literal[1] = 1


class Manifest(Stored):
    """run.json: what was asked for, and what every episode of the run has in common."""

    project: str
    environment_name: str
    agent: AgentConfig
    environment: dict[str, str]
    tasks: dict[str, ScenarioCall]
    """By the name of each one's folder."""
    group: int
    images: dict[str, Pin] = Field(default_factory=dict)
    """What each image's name meant when the run first used it."""

    @field_validator("environment")
    @classmethod
    def _sandbox_apart(cls, parts: dict[str, str]) -> dict[str, str]:
        """Early runs hold "NAME DIGEST". Only Docker's digest, which is its image's, can still be compared."""
        name, _, digest = parts.get("the sandbox", "").partition(" ")
        software = {"the sandbox's software": digest} if name == "docker" else {}
        return parts | {"the sandbox": name} | software if digest else parts


class Work(Stored):
    """submission.json: all that grading needs beside patch.diff. Once it is written, the agent is not asked again."""

    definition: str
    prompt: str
    trees: Trees | None
    answer: str | None
    stop_reason: StopReason
    steps: int
    usage: ModelUsage
    seconds: float
    ignored: tuple[str, ...] = ()
    refused: str | None = None
    is_checked: bool = False
    """Whether the disk and the cache were watched during the agent's turn. The first releases did not."""
    omitted: dict[str, int] = Field(default_factory=dict)
    """The size of each file that was too large to save."""
    served: tuple[ToolCall, ...] | None = None
    """For an agent with tools of its own: its calls of the project's, which are all that can be replayed."""


class EpisodeFailure(Record):
    boundary: str
    message: str


class ShortResult(Stored):
    """As much of result.json as a summary needs."""

    task: str
    attempt: int
    reward: float | None
    """None if the episode erred."""
    error: EpisodeFailure | None = None
    sandbox: str | None = None
    limits: dict[str, str] = Field(default_factory=dict)
    """Those that held on the agent's sandbox, each with the means."""
    definition: str = ""
    """A digest of the scenario that graded it."""
    trees: Trees | None = None
    stop_reason: StopReason | None = None
    steps: int = 0
    tool_calls: int | None = None
    seconds: float = 0
    usage: ModelUsage = ModelUsage()
    """Of this attempt, and of any earlier tries at it that were cut short."""
    info: dict[str, Any] = Field(default_factory=dict)


class EpisodeResult(ShortResult):
    """result.json."""

    subscores: tuple[Subscore, ...] = ()
    content: str | None = None
    verdicts: tuple[Verdict, ...] = ()


Interval = tuple[float, float]


class TaskSummary(Record):
    mean_reward: float | None
    passed: int
    graded: int
    errored: int
    weaker: bool


class Summary(Stored):
    """summary.json."""

    tasks: int
    graded: int
    errored: int
    pending: int
    mean_reward: float | None
    mean_reward_interval: Interval | None
    pass_at_k: dict[int, float | None]
    pass_at_k_interval: dict[int, Interval | None]
    errors: dict[str, int]
    """By boundary."""
    weaker: int
    """Episodes graded by less than a report of each test."""
    usage: ModelUsage
    toolless: int = 0
    """Graded episodes in which a model replied and never called a tool."""
    by_task: dict[str, TaskSummary] = Field(default_factory=dict)
    failures: dict[str, EpisodeFailure] = Field(default_factory=dict)
    """The first few different errors, each by a task that had it."""
