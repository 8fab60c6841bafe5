"""A group of rollouts on one task, in one process. Run it in a project that has the samples."""

import asyncio
from statistics import fmean

import tribranch

FIX = "sed -i 's/str(content)/json.dumps(content)/; s/^import sys/import json, sys/' server.py"


async def policy(seed: int, prompt: str, tools: list[dict]) -> tuple[str, dict]:
    """Stands in for the model in training: every other rollout finds the fix."""
    return "bash", {"command": "ls" if seed % 2 else FIX}


async def rollout(env: tribranch.Environment, seed: int) -> float | None:
    try:
        async with env.episode("sample-json-bug") as episode:
            name, arguments = await policy(seed, episode.prompt, episode.tools)
            await episode.call_tool(name, arguments)
            return (await episode.grade()).reward
    except tribranch.TribranchError as error:
        print(f"dropped, for a {error.boundary} error: {error}")
        return None


async def main() -> None:
    env = tribranch.load(".")
    async with env.running():
        group = await asyncio.gather(*(rollout(env, seed) for seed in range(4)))
    rewards = [reward for reward in group if reward is not None]
    print("advantages:", [reward - fmean(rewards) for reward in rewards])


asyncio.run(main())
