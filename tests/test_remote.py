"""A real Ray cluster of two nodes, each with a disk of its own, in a network namespace with only loopback."""

import asyncio
import importlib.util
import json
import os
import shutil
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest

from support import (
    FIX,
    MENDED,
    NEW_TESTS,
    OFFLINE,
    ROOT,
    START,
    need,
    read_json,
    repository,
    sh,
    write_files,
)
from test_harvest import harvested_in_spite_of_a_kill, listed, tasks_in
from tribranch.agents.config import AgentConfig
from tribranch.project.taskset import ScenarioCall
from tribranch.runs.play import EpisodeJob
from tribranch.runs.records import EpisodeResult
from tribranch.runs.store import Run
from tribranch.runs.worker import ChangedFiles, News

SECRET, SENT = "stays-on-the-driver", "goes-to-the-nodes"
# The agent runs on a node, and notes which of the two words that node holds. It has them in hex, or it would find itself.
AGENT = f"""
import json, os, pathlib, subprocess
def holds(word):
    on_disk = subprocess.run(["grep", "-rqsaF", "-D", "skip", "-f", "-", os.environ["HOME"]], input=word).returncode == 0
    return on_disk or any(word in value for value in os.environb.values())
async def work(attempt):
    node = pathlib.Path(os.environ["XDG_CACHE_HOME"]).name
    found = [holds(bytes.fromhex(word)) for word in {[word.encode().hex() for word in (SECRET, SENT)]}]
    pathlib.Path(os.environ["HOME"], node + ".json").write_text(json.dumps(found))
    if node == "doomed":
        await attempt.call_tool("bash", command="echo paid for")
        pathlib.Path(os.environ["HOME"], "busy").touch()
        await attempt.call_tool("bash", command="sleep 600")
    await attempt.call_tool("bash", command={FIX!r})
    return node
"""
OWN_REPO = 'repo = "other"\nbaseline = "main"\ntest = "hidden"\ngolden = "fixed"\nprompt = "Mend it."\n'


@pytest.mark.slow
def test_an_episode_whose_node_dies_runs_again_and_is_recorded_once(project, shapes):
    need(importlib.util.find_spec("ray"), "the ray extra is not installed")
    need(os.geteuid() == 0 and shutil.which("ip"), "a network namespace needs root and iproute2")
    # Its branches are its alone, and it lies in the project's folder, which the nodes cannot see.
    repository(
        project.path / "other",
        START,
        hidden={"tests/test_new.py": NEW_TESTS},
        fixed={"shapes/plane.py": MENDED},
    )
    keys = f"SOME_API_KEY={SECRET}\nANTHROPIC_API_KEY={SECRET}\n"
    project.write({"agent.py": AGENT, "tasks/other.toml": OWN_REPO, "notes.txt": SENT, ".env": keys})
    with tempfile.TemporaryDirectory(prefix="ray") as home:  # short, for the paths of its sockets
        listed(Path(home))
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
        assert tasks_in(Path(home, "harvest")) == harvested_in_spite_of_a_kill(Path(home))
        assert len(list(Path(home).glob("harvest/tasks/measured/*"))) >= 3
        for node in ("head", "doomed"):
            assert any(Path(home, node).glob("tribranch/reports/*")), node
            assert read_json(Path(home, f"{node}.json")) == [False, True], node
        assert sh("grep", "-rlaF", "-D", "skip", SECRET, home, check=False) == ""
    run = Run(project.path / "run")
    assert sorted(
        (result.task, result.attempt, result.reward, result.sandbox) for result in run.results()
    ) == [(task, n, 1, "bwrap") for task in ("other", "shapes") for n in (1, 2)]
    assert {folder.work().answer for _, _, folder in run.attempts()} == {"head"}
    assert len(list(run.path.glob("*/*/result*.json"))) == 4
    assert any("paid for" in path.read_text() for path in run.path.glob("*/*/trajectory.1.json"))
    assert json.loads((project.path / "set/runs/oracle/eval_results.json").read_text()) == {
        "repo.task-1:attempt_1": True
    }


@pytest.mark.anyio
async def test_a_worker_that_ran_out_of_memory_is_replaced_and_given_no_more(tmp_path, monkeypatch):
    """Ray's own exception, from a stand-in for its actors. It is no kind of RayActorError."""
    need(importlib.util.find_spec("ray"), "the ray extra is not installed")
    from tribranch.runs.remote import Cluster, ray

    hired, killed = [], []

    class Actor:
        def __init__(self):
            hired.append(self)
            self.ready = SimpleNamespace(remote=self.start)
            self.play = SimpleNamespace(remote=self.episode)

        async def start(self):
            while self is not hired[len(killed)]:  # The cluster has room for one.
                await asyncio.sleep(0.01)

        async def episode(self, shipment, mirrors, job, earlier):
            if self is hired[0]:
                yield asyncio.sleep(0, News({"notes": b"sent before the end"}))
                raise ray.exceptions.OutOfMemoryError("The node is low on memory.")
            result = EpisodeResult(task=job.name, attempt=job.attempt, reward=1, steps=len(earlier))
            yield asyncio.sleep(0, News({"result.json": result.model_dump_json().encode()}))

    monkeypatch.setattr(ray, "put", str)
    monkeypatch.setattr(ray, "kill", killed.append)
    monkeypatch.setattr(ray, "remote", lambda **_: lambda _: SimpleNamespace(remote=Actor))
    cluster = Cluster((None, []), False, str)
    jobs = [
        EpisodeJob("a", ScenarioCall(scenario="a"), number, AgentConfig(name="noop")) for number in range(6)
    ]
    results = await asyncio.gather(
        *(cluster.play(job, Run(tmp_path).attempt("a", job.attempt)) for job in jobs)
    )
    assert [result.reward for result in results] == [1] * 6
    assert (killed, sum(result.steps for result in results)) == (hired[:1], 2)


def test_a_worker_sends_only_what_changed(tmp_path):
    write_files(tmp_path, {"same": "a", "grows": "a", "goes": "a"})
    changes = ChangedFiles(tmp_path)
    write_files(tmp_path, {"grows": "ab", "goes": None, "new": "", ".partial": ""})
    assert changes.take() == {"grows": b"ab", "goes": None, "new": b""}
    assert changes.take() == {}
