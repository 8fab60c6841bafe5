"""A real Ray cluster of two nodes, each with a disk of its own, in a network namespace with only loopback."""

import importlib.util
import json
import os
import shutil
import sys
import tempfile

from support import FIX, OFFLINE, ROOT, need, sh
from tribranch.runs.store import Run

AGENT = f"""
import os, pathlib
async def work(attempt):
    node = pathlib.Path(os.environ["XDG_CACHE_HOME"]).name
    if node == "doomed":
        pathlib.Path(os.environ["HOME"], "busy").touch()
        await attempt.call_tool("bash", command="sleep 600")
    await attempt.call_tool("bash", command={FIX!r})
    return node
"""


def test_an_episode_whose_node_dies_runs_again_and_is_recorded_once(project, shapes):
    need(importlib.util.find_spec("ray"), "the ray extra is not installed")
    need(os.geteuid() == 0 and shutil.which("ip"), "a network namespace needs root and iproute2")
    project.write({"agent.py": AGENT, ".env": "SOME_API_KEY=stays-on-the-driver"})
    with tempfile.TemporaryDirectory(prefix="ray") as home:  # short, for the paths of its sockets
        confined = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc", *OFFLINE]
        sh(
            *confined,
            sys.executable,
            ROOT / "tests/peers/cluster.py",
            home,
            project.path,
            shapes,
            timeout=600,
        )
    run = Run(project.path / "run")
    assert [(result.attempt, result.reward, result.sandbox) for result in run.results()] == [
        (n, 1, "bwrap") for n in range(1, 5)
    ]
    assert {folder.work().answer for _, _, folder in run.attempts()} == {"head"}
    assert len(list(run.path.glob("*/*/result*.json"))) == 4
    assert json.loads((project.path / "set/runs/oracle/eval_results.json").read_text()) == {
        "repo.task-1:attempt_1": True
    }
