"""Grading work that comes as a patch."""

from tribranch.concurrency import in_thread
from tribranch.environment import Environment
from tribranch.episode import Episode
from tribranch.outcome import Outcome
from tribranch.workspace import patches


def apply_patch(episode: Episode, patch: bytes) -> None:
    episode.apply(patches.parse(episode.workspaces.mirror, episode.task().baseline, patch))


async def grade_patch(env: Environment, scenario: str, patch: bytes) -> Outcome:
    async with env.running(), env.episode(scenario) as episode:
        await in_thread(apply_patch, episode, patch)
        return await episode.grade()
