"""One episode of a run, from its start to its result.json. Every error is recorded here."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass

from tribranch.agents import Agent
from tribranch.agents.config import AgentConfig
from tribranch.agents.retries import Refused
from tribranch.agents.trajectory import ToolCall
from tribranch.base.concurrency import in_thread
from tribranch.episode.episode import Episode
from tribranch.episode.outcome import Outcome
from tribranch.episode.toolbox import FILE_TOOLS
from tribranch.errors import GraderError, TaskError, TribranchError, UsageError
from tribranch.project.environment import Environment
from tribranch.project.taskset import ScenarioCall
from tribranch.repo import patches
from tribranch.runs.recording import Recording
from tribranch.runs.records import EpisodeResult, Work
from tribranch.runs.store import AttemptFolder
from tribranch.workspace.submission import Submission


@dataclass(frozen=True)
class EpisodeJob:
    name: str
    task: ScenarioCall
    attempt: int
    config: AgentConfig


async def play(
    env: Environment, job: EpisodeJob, agent: Agent | None, folder: AttemptFolder
) -> EpisodeResult:
    """Grade the saved submission if there is one. Otherwise let the agent make one, and save it first."""
    scenario = env.find(job.task.scenario)
    mode = scenario.accepted(validate_mode=job.config.name == "oracle" and "golden_pass")
    episode = env.episode(scenario.name, **mode | job.task.args)
    episode.workspaces = episode.workspaces.showing(getattr(agent, "mounts", {}))
    with closing(Recording(episode, folder, job.name, job.attempt)) as recording:
        try:
            async with episode:
                outcome = await _graded(episode, job, agent, folder, recording)
        except (TribranchError, OSError) as error:
            result = await recording.conclude(error)
            if isinstance(error, Refused):
                raise
            return result
        return await recording.conclude(outcome)


async def _graded(
    episode: Episode, job: EpisodeJob, agent: Agent | None, folder: AttemptFolder, recording: Recording
) -> Outcome:
    if (work := recording.work) and _can_replay(episode, work):
        await _restore(episode, work, folder)
        return await episode.grade(work.answer)
    if agent is None:
        raise GraderError(
            "The scenario has no repository, and gives a new prompt or was worked on with an agent's own tools. "
            "So it cannot be replayed."
        )
    seed = None if job.config.seed is None else job.config.seed + job.attempt - 1
    attempt = recording.begin(job.config.model_copy(update={"seed": seed}))
    answer = await attempt.run(agent)
    await recording.submit(attempt, answer)
    return await episode.grade(answer)


def _can_replay(episode: Episode, work: Work) -> bool:
    return bool(episode.trees) or (
        work.served is None and episode.settings.redact(episode.prompt) == work.prompt
    )


async def _restore(episode: Episode, work: Work, folder: AttemptFolder) -> None:
    """Bring a new episode to where the saved one ended. What no patch holds is replayed from the transcript."""
    calls: Sequence[ToolCall] | None = work.served
    if calls is None:
        trajectory = folder.trajectory()
        calls = trajectory.answered if trajectory else ()
    for call in calls:
        if episode.trees is None or call.function_name not in FILE_TOOLS:
            await episode.call_tool(call.function_name, call.arguments)
    if episode.trees:
        try:
            changes = await in_thread(
                patches.parse, episode.workspaces.mirror, episode.trees.baseline, folder.patch()
            )
        except UsageError as error:
            raise TaskError(f"The saved submission does not fit the task's baseline. {error}") from None
        await in_thread(episode.submit, Submission(changes, work.ignored, work.refused, work.omitted))
