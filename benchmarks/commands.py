"""How long people wait: for --help, for a history to be searched, for a large run's page."""

import shutil
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

from common import fact, interleaved, row, show, timed
from tribranch.agents.config import AgentConfig
from tribranch.authoring.sources.history import CommitFilter, candidates
from tribranch.project.taskset import ScenarioCall
from tribranch.repo.git import git, init
from tribranch.repo.mirror import Mirror
from tribranch.runs.records import EpisodeResult, Manifest
from tribranch.runs.store import Run

PROGRAMS = Path(sys.executable).parent


async def start_up() -> None:
    async def step(*argv: str | Path) -> float:
        return timed(*argv)

    commands = {
        f"{name} --help": partial(step, PROGRAMS / name, "--help") for name in ("tribranch", "imagectl")
    }
    times = await interleaved(
        commands | {"floor": partial(step, sys.executable, "-c", "from fastmcp import FastMCP")}, 7
    )
    for name in commands:
        row(name, times[name], "importing FastMCP", times["floor"])


def history(folder: Path) -> None:
    folder.mkdir()
    init(folder, "--initial-branch=main")
    change = "commit refs/heads/main\ncommitter a <a@b> {0} +0000\ndata 3\nFix\n"
    files = "".join(
        f"M 100644 inline {path}\ndata <<E\n{{0}}\nE\n" for path in ("src/m{1}.py", "tests/test_m{1}.py")
    )
    git(
        folder,
        "fast-import",
        "--quiet",
        stdin="".join((change + files).format(n, n % 500) for n in range(10_000)).encode(),
    )
    mirror = Mirror(str(folder))
    mirror.refresh()
    began = time.perf_counter()
    assert len(candidates(mirror, CommitFilter())[0]) == 9_999
    fact("choosing candidates from 10,000 commits", show(time.perf_counter() - began))


def viewer(folder: Path) -> None:
    from playwright.sync_api import sync_playwright

    run = Run(folder)
    tasks = {f"task-{n}": ScenarioCall(scenario=f"task-{n}") for n in range(1250)}
    folder.mkdir()
    manifest = Manifest(
        project="", environment_name="coding", agent=AgentConfig(), environment={}, tasks=tasks, group=8
    )
    (folder / "run.json").write_text(manifest.model_dump_json())
    for task, number, attempt in run.attempts():
        attempt.path.mkdir(parents=True)
        (attempt.path / "result.json").write_text(
            EpisodeResult(task=task, attempt=number, reward=number % 2).model_dump_json()
        )
    command = [PROGRAMS / "tribranch", "view", folder, "--port=0"]
    with (
        subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server,
        sync_playwright() as playwright,
    ):
        nowhere = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        page = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=[nowhere]).new_page()
        url = server.stdout.readline().split()[-1]
        began = time.perf_counter()
        page.goto(url)
        page.wait_for_selector("#grid a")
        fact("opening the overview of 10,000 episodes", show(time.perf_counter() - began))
        server.terminate()
