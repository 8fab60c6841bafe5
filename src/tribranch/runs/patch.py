"""Grading work that comes as a patch."""

from tribranch.agents.attempt import Attempt
from tribranch.base.concurrency import in_thread
from tribranch.episode.episode import Episode
from tribranch.episode.outcome import Outcome
from tribranch.errors import UsageError
from tribranch.project.environment import Environment
from tribranch.repo import patches
from tribranch.workspace.submission import Submission


def apply_patch(episode: Episode, patch: bytes) -> None:
    mirror = episode.workspaces.mirror
    episode.apply(patches.parse(mirror, episode.task().baseline, patches.as_written(patch), rough=True))


async def grade_patch(env: Environment, scenario: str, patch: bytes) -> Outcome:
    async with env.running(), env.episode(scenario) as episode:
        await in_thread(apply_patch, episode, patch)
        return await episode.grade()


class Predictions:
    """An agent that submits patches made elsewhere. One that does not apply is the model's failure, and scores 0."""

    def __init__(self, by_scenario: dict[str, str]) -> None:
        self._patches = by_scenario

    async def __call__(self, attempt: Attempt) -> None:
        episode = attempt.episode
        patch = self._patches[episode.scenario.name].encode(errors="replace")
        try:
            await in_thread(apply_patch, episode, patch)
        except UsageError as error:
            await in_thread(episode.submit, Submission(refused=str(error)))
