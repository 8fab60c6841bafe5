"""The cost of an episode, and of many at once."""

import asyncio
import os
import statistics
import sys
import time
from contextlib import AsyncExitStack
from functools import partial
from pathlib import Path

import tribranch
from common import FIX, environments, fact, interleaved, project, repository, row, show, timed
from tribranch.base import cache

ONE_GIGABYTE = "mkdir .venv && cd .venv && head -c 1000M /dev/zero | split -a 4 -b 50k"


async def start(env: tribranch.Environment) -> float:
    began = time.perf_counter()
    async with env.episode("task") as episode:
        await episode.call_tool("bash", command="true")
        return time.perf_counter() - began


async def whole(env: tribranch.Environment, work: str = FIX) -> None:
    async with env.episode("task") as episode:
        await episode.call_tool("bash", command=work)
        assert (await episode.grade()).reward == (work == FIX)


async def measure(
    folder: Path, files: int, docker: bool, rounds: int, **settings: object
) -> dict[str, float]:
    folder.mkdir()
    repo = repository(folder / "repo", files)
    envs = environments(project(folder / "project", repo), docker, **settings)
    timed("git", "worktree", "add", "-q", folder / "solved", "test", cwd=repo)
    timed("sh", "-c", FIX, cwd=folder / "solved")

    async def copy() -> float:
        seconds = timed("cp", "-a", folder / "solved", folder / "copy")
        timed("rm", "-rf", folder / "copy")
        return seconds

    async def bare() -> float:
        python = cache.folder("python").glob("*/bin/python")
        return timed(
            next(python, Path(sys.executable)), "-m", "pytest", "tests/test_it.py", cwd=folder / "solved"
        )

    steps = {}
    for name, env in envs.items():
        steps |= {
            f"start {name}": partial(start, env),
            f"whole {name}": partial(whole, env),
            f"zero {name}": partial(whole, env, "true"),
        }
    times = await interleaved(steps | {"copy": copy, "bare": bare}, rounds)
    return {
        name: seconds - times["bare"] * name.startswith(("whole", "zero")) for name, seconds in times.items()
    }


async def workspaces(folder: Path, docker: bool) -> None:
    small = await measure(folder / "7k", 7_000, docker, 7)
    for name in ["bwrap", *["docker"] * docker]:
        row(f"start, 7,000 files, {name}", small[f"start {name}"], "cp -a", small["copy"])
        row(f"episode less its tests, reward 1, {name}", small[f"whole {name}"], "cp -a", small["copy"])
        row(f"episode less its tests, reward 0, {name}", small[f"zero {name}"], "cp -a", small["copy"])
    large = await measure(folder / "70k", 70_000, False, 3)
    heavy = await measure(folder / "kept", 7_000, False, 3, setup=ONE_GIGABYTE)
    for step, title in {"start": "start", "whole": "episode, reward 1", "zero": "episode, reward 0"}.items():
        key = f"{step} bwrap"
        row(f"{title}, 70,000 files", large[key], "7,000 files", small[key])
        row(f"{title}, 1 GB kept in 20,480 more files", heavy[key], "7,000 files", small[key])


def memory_mb() -> float:
    """The proportional set size of this process and all below it."""

    def below(pid: int) -> list[int]:
        children = [
            int(n) for path in Path(f"/proc/{pid}/task").glob("*/children") for n in path.read_text().split()
        ]
        return [pid, *(found for child in children for found in below(child))]

    texts = (Path(f"/proc/{pid}/smaps_rollup").read_text() for pid in below(os.getpid()))
    return (
        sum(int(line.split()[1]) for text in texts for line in text.splitlines() if line.startswith("Pss:"))
        / 1024
    )


async def crowd(path: Path) -> None:
    env = environments(path, False)["bwrap"]
    await whole(env)
    before = memory_mb()
    async with AsyncExitStack() as stack:
        episodes = [await stack.enter_async_context(env.episode("task")) for _ in range(200)]
        for episode in episodes:
            await episode.call_tool("bash", command=FIX)
            await episode.call_tool("editor", command="view", path="/home/ubuntu/project/value.py")
        each = (memory_mb() - before) / 200
        fact("200 live episodes, memory of each", f"{each:.1f} MB")
        grading = asyncio.gather(*(episode.grade() for episode in episodes[:20]))
        delays = []
        while not grading.done():
            began = time.perf_counter()
            await episodes[20 + len(delays) % 180].call_tool("bash", command="echo hi")
            delays.append(time.perf_counter() - began)
            await asyncio.sleep(0.005)
        assert all(outcome.reward == 1 for outcome in await grading)
        slow = statistics.quantiles(delays, n=100)[-1]
        fact(
            "bash call while 20 of them are graded",
            f"{show(statistics.median(delays))}; 99th percentile {show(slow)}",
        )
