"""`make soak`: plays many episodes in one process, and counts what is left. Usage: soak.py [EPISODES [BACKEND]]"""

import asyncio
import gc
import os
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

import tribranch
from common import FIX, IMAGE, TASK, project, repository
from episodes import memory_mb
from tribranch.base import cache
from tribranch.base.concurrency import each
from tribranch.sandbox.backends.engine import owner

WORK = [FIX, "true", f"setsid sleep 600 & {FIX}; exit 1", f"{FIX}; chmod 0 . tests; kill -9 -1"]


def held(backend: str) -> dict[str, int]:
    gc.collect()
    listing = ["docker", "ps", "-aq", f"--filter=label=tribranch.owner={owner()}"]
    return {
        "containers": len(subprocess.check_output(listing).split()) if backend == "docker" else 0,
        "processes": sum(
            len(path.read_text().split()) for path in Path("/proc/self/task").glob("*/children")
        ),
        "threads": threading.active_count(),
        "descriptors": len(os.listdir("/proc/self/fd")),
        "mounts": len(Path("/proc/self/mounts").read_text().splitlines()),
        "temporary files": len(list(cache.folder("scratch").glob("*/*"))),
        "MB": round(memory_mb()),
    }


async def soak(env: tribranch.Environment, total: int, backend: str) -> None:
    async def one(number: int) -> None:
        async with env.episode("task") as episode:
            await episode.call_tool("editor", command="view", path="/home/ubuntu/project/value.py")
            await episode.call_tool("bash", command=WORK[number % len(WORK)])
            if number % 5:
                assert (await episode.grade()).reward == (FIX in WORK[number % len(WORK)])

    for done in range(total // 10, total + 1, total // 10):
        await each(range(total // 10), one, 4)
        await asyncio.sleep(1)
        print(done, held(backend), flush=True)


if __name__ == "__main__":
    episodes, backend = [*sys.argv[1:], *["2000", "bwrap"][len(sys.argv) - 1 :]]
    with tempfile.TemporaryDirectory() as name:
        os.environ["XDG_CACHE_HOME"] = f"{name}/cache"
        path = project(Path(name, "project"), repository(Path(name, "repo"), 50))
        # The quickest of test commands, since it is the sandboxes that are being soaked.
        (path / "tasks/task.toml").write_text(TASK + 'test_command = "grep -q 2 value.py"\n')
        asyncio.run(soak(tribranch.load(path, sandbox=backend, image=IMAGE), int(episodes), backend))
