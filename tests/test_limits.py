"""Limits on a whole sandbox, the queue of test runs, and `doctor`."""

import asyncio
import os
import shutil

import pytest

from support import FIX, attempt, need, play_one, until
from tribranch.sandbox.quotas import cgroups, host_disk
from tribranch.settings import Settings
from tribranch.task.runtime import Limits

pytestmark = pytest.mark.anyio
HOG = "python -c 'import time; kept = b\"x\" * (130 << 20); time.sleep(60)'"


@pytest.mark.parametrize("place", ["/tmp", "~"])
@pytest.mark.slow
async def test_an_agent_past_its_disk_is_graded_on_what_it_left(project, backend, place):
    fill = f"for n in $(seq 60); do head -c 20M /dev/urandom >{place}/$n; done; echo all written"
    agent = f"async def work(attempt):\n    for command in [{FIX!r}, {fill!r}, 'rm shapes/plane.py']:\n        await attempt.call_tool('bash', command=command)\n"
    project.write({"agent.py": agent})
    result = await play_one(project, settings=backend | {"max_disk_mb": 50}, name="agent:work")
    assert (result.reward, result.stop_reason, result.steps, result.limits["disk"]) == (
        1,
        "disk",
        2,
        "watched",
    )


@pytest.mark.slow
async def test_running_out_on_a_disk_that_was_nearly_full_is_no_score(project, monkeypatch):
    monkeypatch.setattr(host_disk, "_free", lambda: 100 << 20)
    result = await play_one(project, name="command", command="head -c 200M /dev/urandom >/tmp/big; sleep 60")
    assert result.reward is None and "nearly full" in result.error.message


@pytest.mark.parametrize("means", ["cgroup", "watched"])
@pytest.mark.slow
async def test_a_program_past_its_memory_is_graded_on_what_it_left(project, monkeypatch, means):
    if means == "watched":
        monkeypatch.setattr(cgroups, "parents", dict)
    need(means == "watched" or "memory" in cgroups.parents(), "this user cannot make cgroups")
    command = f"{FIX}{HOG} & {HOG} & {HOG} & wait -n"
    result = await play_one(project, settings={"max_memory_mb": 300}, name="command", command=command)
    assert (result.reward, result.stop_reason, result.limits["memory"]) == (1, "memory", means)


async def test_processors_are_limited_and_no_cgroup_is_left(project):
    need("cpu" in cgroups.parents(), "this user cannot make cgroups")
    ours = f"tribranch-*-{os.getpid()}-*"
    async with project.load(max_processors=0.5).episode("shapes") as episode:
        (group,) = cgroups.parents()["cpu"].glob(ours)
        (quota,) = (file for file in (group / "cpu.max", group / "cpu.cfs_quota_us") if file.exists())
        assert quota.read_text().split()[0] == "50000" and (group / "cgroup.procs").read_text()
        assert episode.quotas.held["processors"] == "cgroup"
    assert not group.exists()


@pytest.mark.parametrize(("own_limit", "is_held"), [("max\n", True), ("1000000\n", False)])
def test_cgroups_of_version_2_go_beside_ours_unless_that_escapes_a_limit(
    tmp_path, monkeypatch, own_limit, is_held
):
    files = {
        "cgroup.controllers": "",
        "app/cgroup.procs": "",
        "app/cgroup.subtree_control": "cpu memory",
        "app/ours/memory.max": own_limit,
    }
    for name, text in (files | {"own": "0::/app/ours\n"}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    for name, value in {
        "MOUNT": tmp_path,
        "OWN": tmp_path / "own",
        "parents": cgroups.parents.__wrapped__,
    }.items():
        monkeypatch.setattr(cgroups, name, value)
    with cgroups.group(Limits.of(Settings(max_memory_mb=1, max_processors=2))) as group:
        written = {path.name: path.read_text() for path in tmp_path.glob("app/tribranch-*/*")}
        assert written == ({"memory.max": "1048576", "cpu.max": "200000 100000"} if is_held else {})
        assert [line.endswith("/cgroup.procs") for line in group.joining] == [True] * is_held


@pytest.mark.slow
async def test_a_burst_of_grades_waits_its_turn(project, monkeypatch):
    env, running, most = project.load(max_test_runs=1), set(), []
    backend = type(env.sandboxes.backend)
    opened = backend.open

    class Counted:
        def __init__(self, *arguments):
            self.inner, self.is_test = opened(*arguments), arguments[1].role != "agent"

        def __enter__(self):
            running.update([self] * self.is_test)
            most.append(len(running))
            return self.inner.__enter__()

        def __exit__(self, *error):
            running.discard(self)
            return self.inner.__exit__(*error)

    monkeypatch.setattr(backend, "open", lambda *arguments: Counted(*arguments))
    grades = await asyncio.gather(*(attempt(env, FIX, options={"twins": False}) for _ in range(3)))
    assert [grade.reward for grade in grades] == [1] * 3 and max(most) == 1


@pytest.mark.slow
async def test_calibration_runs_while_the_agent_works(project, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    project.write(
        {"tasks/file.toml": 'baseline = "main"\ntest = "test"\ngolden = "golden"\nprompt = "Mend it."'}
    )
    async with project.load().episode("file"):
        assert await asyncio.to_thread(
            until, lambda: list(tmp_path.glob("cache/tribranch/reports/*-baseline/report.json"))
        )


@pytest.mark.slow
def test_doctor_passes_where_all_is_well(project, backend):
    report = project.configure(**{key: value for key, value in backend.items() if value}).cli(
        "tribranch", "doctor", "--sandbox", backend["sandbox"]
    )
    assert all(
        f"{what} ok" in " ".join(report.stdout.split())
        for what in ("starts", "has no network", "grades", "limits disk")
    )


def test_doctor_says_how_to_mend_what_fails(project, tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/bwrap").write_text("#!/bin/sh\necho 'setting up uid map: Permission denied' >&2; exit 1")
    (tmp_path / "bin/bwrap").chmod(0o755)
    report = project.cli(
        shutil.which("tribranch"), "doctor", status=1, PATH=f"{tmp_path}/bin:{os.environ['PATH']}"
    )
    assert "FAILED" in report.stdout and "apparmor_parser" in report.stdout
