"""One episode of a run, from its start to its result.json. Every error is recorded here."""

import time
from dataclasses import dataclass
from typing import Any

from tribranch.agents import Agent
from tribranch.agents.attempt import AgentConfig, Attempt
from tribranch.agents.retries import Refused
from tribranch.agents.trajectory import Usage
from tribranch.base.concurrency import in_thread
from tribranch.base.output import write
from tribranch.base.text import printable
from tribranch.episode.episode import Episode
from tribranch.errors import GraderError, SandboxError, TaskError, TribranchError, UsageError
from tribranch.project.environment import Environment
from tribranch.project.taskset import ScenarioCall
from tribranch.repo import patches
from tribranch.runs.records import EpisodeResult, Failure, Work
from tribranch.runs.store import AttemptFolder, write_record
from tribranch.workspace.submission import Submission

_FILE_TOOLS = ("bash", "editor")


@dataclass(frozen=True)
class Job:
    name: str
    task: ScenarioCall
    attempt: int
    config: AgentConfig


async def play(env: Environment, job: Job, agent: Agent | None, folder: AttemptFolder) -> EpisodeResult:
    """Grade the saved submission if there is one. Otherwise let the agent make one, and save it first."""
    folder.path.mkdir(parents=True, exist_ok=True)
    scenario = env.find(job.task.scenario)
    mode = scenario.accepted(validate_mode=job.config.name == "oracle" and "golden_pass")
    fields: dict[str, Any] = {
        "task": job.name,
        "attempt": job.attempt,
        "definition": scenario.digest,
        "reward": None,
    }
    work, fatal = folder.work(), None
    try:
        async with env.episode(scenario.name, **mode | job.task.args) as episode:
            fields |= {"trees": episode.trees, "sandbox": episode.sandbox_name}
            if work and (episode.trees or env.settings.redact(episode.prompt) == work.prompt):
                await _restore(episode, work, folder)
            elif agent:
                work = None
                work = await _let_work(episode, job, agent, folder)
            else:
                raise GraderError(
                    "The scenario has no repository and gives a new prompt, so it cannot be replayed."
                )
            fields |= dict(await episode.grade(work.answer)) | {"sandbox": episode.sandbox_name}
    except (TribranchError, OSError) as error:
        boundary = error.boundary if isinstance(error, TribranchError) else SandboxError.boundary
        fields["error"] = Failure(boundary=boundary, message=str(error))
        fatal = error if isinstance(error, Refused) else None
    result = await in_thread(_conclude, env, fields, work, folder)
    if fatal:
        raise fatal
    return result


async def _let_work(episode: Episode, job: Job, agent: Agent, folder: AttemptFolder) -> Work:
    redact, began = episode.settings.redact, time.monotonic()
    folder.keep("trajectory.json")
    for stale in ("submission.json", "trajectory.json"):
        (folder.path / stale).unlink(missing_ok=True)
    attempt = Attempt(
        episode, job.config, lambda steps: write_record(folder.path / "trajectory.json", steps, redact)
    )
    answer = await attempt.run(agent)
    submission = await episode.finish()
    work = Work(
        definition=episode.scenario.digest,
        prompt=episode.prompt,
        trees=episode.trees,
        answer=answer,
        stop_reason=attempt.stop_reason,
        steps=attempt.steps,
        usage=attempt.usage,
        seconds=round(time.monotonic() - began, 3),
        ignored=tuple(map(printable, submission.ignored[:100])),
        refused=submission.refused,
        omitted={printable(path): size for path, size in submission.omitted.items()},
    )

    def save() -> None:
        trees = episode.trees
        patch = patches.diff(episode.workspaces.mirror, trees.baseline, submission.changes) if trees else b""
        write(folder.path / "patch.diff", patch)
        write_record(folder.path / "submission.json", work, redact)

    await in_thread(save)
    return work


async def _restore(episode: Episode, work: Work, folder: AttemptFolder) -> None:
    """Bring a new episode to where the saved one ended. What no patch holds is replayed from the transcript."""
    trajectory = folder.trajectory()
    for step in trajectory.steps if trajectory else ():
        for call in step.tool_calls or ():
            if episode.trees is None or call.function_name not in _FILE_TOOLS:
                await episode.call_tool(call.function_name, call.arguments)
    if episode.trees:
        try:
            changes = await in_thread(
                patches.parse, episode.workspaces.mirror, episode.trees.baseline, folder.patch()
            )
        except UsageError as error:
            raise TaskError(f"The saved submission does not fit the task's baseline. {error}") from None
        await in_thread(episode.submit, Submission(changes, work.ignored, work.refused, work.omitted))


def _conclude(
    env: Environment, fields: dict[str, Any], work: Work | None, folder: AttemptFolder
) -> EpisodeResult:
    verdicts = fields.pop("verdicts", ())
    usage = folder.abandoned_usage()
    if work:
        fields |= {"stop_reason": work.stop_reason, "steps": work.steps, "seconds": work.seconds}
        usage += work.usage
    else:
        usage += trajectory.usage if (trajectory := folder.trajectory()) else Usage()
    result = EpisodeResult(
        **fields, usage=usage, verdicts=tuple(v.model_copy(update={"log": ""}) for v in verdicts)
    )
    folder.keep("result.json", "tests.log")
    log = env.settings.redact("\n".join(verdict.log for verdict in verdicts))
    write(folder.path / "tests.log", log.encode(errors="replace"), durable=False)
    write_record(folder.path / "result.json", result, env.settings.redact)
    return result
