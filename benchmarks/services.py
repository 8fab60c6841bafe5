"""What a database costs an episode, and whether many episodes keep theirs apart."""

import asyncio
from contextlib import AsyncExitStack
from functools import partial
from pathlib import Path

import tribranch
from common import TASK, fact, interleaved, project, repository, row
from episodes import start

CROWD = 50
BARE = """
data=~/.services/postgres TIMEFORMAT=%R
pg_ctl -s -D $data stop && time pg_ctl -s -D $data -l /dev/null -o '-k /tmp' start
"""


async def measure(folder: Path) -> None:
    folder.mkdir()
    repo = repository(folder / "repo", 50)
    plain = _with_runtime(project(folder / "plain", repo), "")
    served = _with_runtime(project(folder / "served", repo), "[services.postgres]\n")

    async def bare() -> float:
        async with served.episode("task") as episode:
            return float(await episode.call_tool("bash", command=BARE))

    steps = {"plain": partial(start, plain), "served": partial(start, served), "bare": bare}
    times = await interleaved(steps, 9)
    row("what PostgreSQL adds to a start", times["served"] - times["plain"], "pg_ctl start", times["bare"])
    await _crowd(served)


def _with_runtime(path: Path, runtime: str) -> tribranch.Environment:
    (path / "runtimes").mkdir(exist_ok=True)
    (path / "runtimes/own.toml").write_text(runtime)
    (path / "tasks/task.toml").write_text(f'{TASK}runtime = "own"\n')
    return tribranch.load(path, sandbox="bwrap")


async def _crowd(env: tribranch.Environment) -> None:
    before = _servers()
    async with AsyncExitStack() as stack:
        episodes = [await stack.enter_async_context(env.episode("task")) for _ in range(CROWD)]
        for number, episode in enumerate(episodes):
            await episode.call_tool("bash", command=f"psql -c 'create table own as select {number}'")
        reading = (episode.call_tool("bash", command="psql -Atc 'table own'") for episode in episodes)
        alone = sum(seen == str(number) for number, seen in enumerate(await asyncio.gather(*reading)))
    fact(
        f"{CROWD} live episodes with PostgreSQL",
        f"{alone} see only their own data; {len(_servers() - before)} processes are left",
    )


def _servers() -> set[Path]:
    return {path for path in Path("/proc").glob("*/comm") if path.read_text() == "postgres\n"}
