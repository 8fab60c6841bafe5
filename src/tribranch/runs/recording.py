"""Writing one episode down as it goes: its transcript, then its submission, then its result."""

import time
from typing import Any

from tribranch.agents.attempt import Attempt
from tribranch.agents.config import AgentConfig
from tribranch.agents.trajectory import ModelUsage
from tribranch.base import cache
from tribranch.base.concurrency import in_thread
from tribranch.base.output import write
from tribranch.base.text import printable
from tribranch.episode.episode import Episode
from tribranch.episode.outcome import Outcome
from tribranch.errors import SandboxError, TribranchError
from tribranch.runs.calls import CallLog
from tribranch.runs.records import EpisodeFailure, EpisodeResult, Work
from tribranch.runs.store import AttemptFolder, write_record
from tribranch.runs.transcript import TranscriptFile


class Recording:
    def __init__(self, episode: Episode, folder: AttemptFolder, task: str, number: int) -> None:
        folder.path.mkdir(parents=True, exist_ok=True)
        self.work = folder.work()
        """Once there is one, the agent is not asked again."""
        self._episode = episode
        self._folder = folder
        self._redact = episode.settings.redact
        self._about: dict[str, Any] = {"task": task, "attempt": number, "definition": episode.scenario.digest}
        self._transcript = TranscriptFile(folder.path / "trajectory.json", self._redact)
        self._began: float | None = None

    def begin(self, config: AgentConfig) -> Attempt:
        """Start the agent's turn. What an earlier try left is kept under another name."""
        path = self._folder.path
        self.work = None
        self._began = time.monotonic()
        self._folder.keep("trajectory.json", "calls.jsonl")
        for stale in ("submission.json", "trajectory.json", "calls.jsonl"):
            (path / stale).unlink(missing_ok=True)
        return Attempt(
            self._episode, config, self._transcript.save, CallLog(path / "calls.jsonl", self._redact).add
        )

    async def submit(self, attempt: Attempt, answer: str | None) -> None:
        """End the agent's turn, and save what it left."""
        episode = self._episode
        submission = await episode.finish()
        work = Work(
            definition=episode.scenario.digest,
            prompt=episode.prompt,
            trees=episode.trees,
            answer=answer,
            stop_reason=attempt.stop_reason,
            steps=attempt.steps,
            usage=attempt.usage,
            seconds=self._seconds(),
            ignored=tuple(map(printable, submission.ignored[:100])),
            refused=submission.refused,
            is_checked=True,
            omitted={printable(path): size for path, size in submission.omitted.items()},
            served=None if attempt.served is None else tuple(attempt.served),
        )

        def save() -> None:
            write(self._folder.path / "patch.diff", episode.patch())
            write_record(self._folder.path / "submission.json", work, self._redact)

        await in_thread(save)
        self.work = work

    async def conclude(self, ending: Outcome | TribranchError | OSError) -> EpisodeResult:
        if isinstance(ending, cache.Damaged) and self._began is not None:
            # The agent worked on the damaged files too, so it is owed another turn.
            (self._folder.path / "submission.json").unlink(missing_ok=True)
        if isinstance(ending, Outcome):
            return await in_thread(self._write, dict(ending))
        boundary = ending.boundary if isinstance(ending, TribranchError) else SandboxError.boundary
        return await in_thread(
            self._write, {"reward": None, "error": EpisodeFailure(boundary=boundary, message=str(ending))}
        )

    def close(self) -> None:
        self._transcript.close()

    def _seconds(self) -> float:
        return 0 if self._began is None else round(time.monotonic() - self._began, 3)

    def _write(self, fields: dict[str, Any]) -> EpisodeResult:
        folder = self._folder
        work = self.work
        episode = self._episode
        verdicts = fields.pop("verdicts", ())
        trajectory = folder.trajectory()
        spent = trajectory.usage if trajectory else ModelUsage()
        steps = sum(step.source == "agent" for step in trajectory.steps) if trajectory else 0
        result = EpisodeResult(
            **self._about | fields,
            trees=episode.trees,
            sandbox=episode.sandbox_name,
            limits=episode.quotas.held,
            stop_reason=work.stop_reason if work else None,
            steps=work.steps if work else steps,
            tool_calls=len(trajectory.calls) if trajectory else None,
            seconds=work.seconds if work else self._seconds(),
            usage=folder.abandoned_usage() + (work.usage if work else spent),
            verdicts=tuple(verdict.model_copy(update={"log": ""}) for verdict in verdicts),
        )
        log = self._redact("\n".join(verdict.log for verdict in verdicts))
        folder.conclude(result, log.encode(errors="replace"), self._redact)
        return result
