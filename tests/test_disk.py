"""A disk that a sandbox filled gives a grade, and one that something else filled gives an error."""

import os
import tempfile
from types import SimpleNamespace

import pytest

from support import FIX, need, play_one, read_json
from tribranch.sandbox.backends.container import Containers
from tribranch.sandbox.base import Layout, Quotas
from tribranch.sandbox.quotas import host_disk, remote_disk
from tribranch.settings import Settings
from tribranch.task.runtime import Limits, Runtime

MB, GB = 1 << 20, 1 << 30


def test_a_deleted_file_counts_once_while_it_is_open(tmp_path):
    before = host_disk._deleted_but_open([os.getpid()])
    with tempfile.TemporaryFile(dir=tmp_path) as file, open(os.dup(file.fileno())):
        os.posix_fallocate(file.fileno(), 0, 4 * MB)
        assert (host_disk._deleted_but_open([os.getpid()]) - before) // MB == 4


@pytest.mark.parametrize(
    ("running", "ended", "outcome"),
    [
        pytest.param((GB, 90 * GB), None, "goes on", id="within its quota"),
        pytest.param((21 * GB, 90 * GB), (21 * GB, 90 * GB), "graded", id="past its quota"),
        pytest.param((8 * GB, 0), (8 * GB, 0), "graded", id="it filled a small disk"),
        pytest.param((MB, 0), (MB, 8 * GB), "graded", id="it hid what it held open"),
        pytest.param((MB, 0), (MB, 0), "error", id="something else filled it"),
        pytest.param((90 * MB, 20 * MB), (90 * MB, 20 * MB), "error", id="it had little room"),
    ],
)
def test_whose_doing_a_full_disk_is(monkeypatch, running, ended, outcome):
    measures, scripts = [running, ended], []

    def inside(sandbox, what, script, stdout=None):
        scripts.append(what)
        if stdout:
            written, free = measures.pop(0)
            stdout.write(f"{free} 1\n1:1 {written // 512}\n".encode())

    monkeypatch.setattr("tribranch.sandbox.quotas.disk.housekeep", inside)
    quotas, layout = Quotas(), Layout("/work", Runtime(), Limits.of(Settings()))
    with remote_disk.RemoteDisk(SimpleNamespace(layout=layout, quotas=quotas, end_processes=list)).watching():
        quotas.look_at_disk()
    assert ("error" if quotas.fault else "graded" if quotas.is_disk_full else "goes on") == outcome
    assert ("make room on the disk" in scripts) == (outcome == "graded" and ended[1] == 0)


@pytest.mark.slow
def test_an_agent_that_fills_the_whole_disk_at_once_is_graded(project, tmp_path):
    """The cache lies on a small file system, in a mount namespace of the test's own."""
    need(os.geteuid() == 0, "mounting a small file system needs root")
    (disk := tmp_path / "disk").mkdir()
    fill = FIX + "fallocate -l $(($(stat -fc '%a * %S' /tmp) - 20000)) /tmp/big"
    project.write(
        {"filler.py": f"async def work(attempt): await attempt.call_tool('bash', command={fill!r})"}
    )
    script = f"mount -t tmpfs -o size=300m none {disk} && tribranch eval --agent=filler:work --output=run"
    project.cli("unshare", "-m", "sh", "-c", script, XDG_CACHE_HOME=str(disk), TRIBRANCH_MAX_DISK_MB="50")
    assert read_json(project.path / "run/summary.json")["mean_reward"] == 1


@pytest.mark.anyio
async def test_docker_holds_the_disk_where_it_shares_no_folder(project, image, monkeypatch):
    monkeypatch.setattr(Containers, "_shares_folders", lambda *_: False)
    monkeypatch.setattr(remote_disk, "SECONDS", 0.1)
    settings = {"sandbox": "docker", "image": image, "max_disk_mb": 5}
    command = f"{FIX}exec 7>big; rm big; head -c 9M /dev/urandom >&7; sleep 600"
    result = await play_one(project, settings=settings, name="command", command=command)
    assert (result.reward, result.stop_reason, result.limits["disk"]) == (1, "disk", "watched")
