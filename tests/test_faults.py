"""Each fault ends as the right score or a named error, never as a wrong score. Other episodes go on."""

import asyncio
import os
import signal
import socket
import uuid
from contextlib import suppress

import pytest

from submissions import in_source
from support import FIX, attempt, need, processes, read_json, sh, until
from tribranch import SandboxError, TribranchError
from tribranch.base import cache

pytestmark = pytest.mark.anyio


@pytest.fixture
def env(project, backend):
    return project.load(**backend, max_memory_mb=400, max_processes=80, max_file_mb=20)


def kill_sandbox_of(marker):
    """Kill process 1 of the sandbox in which this test's marked command runs."""
    pid = until(lambda: processes(marker))[0]
    namespace = os.readlink(f"/proc/{pid}/ns/pid")
    for other in processes("while IFS= read -rd '' job"):
        with suppress(FileNotFoundError):
            if os.readlink(f"/proc/{other}/ns/pid") == namespace:
                os.kill(other, signal.SIGKILL)


def sleeper():
    return f"sleep 7{uuid.uuid4().int % 10**8}"


async def test_a_sandbox_killed_in_mid_command(env):
    marker = sleeper()
    async with env.episode("shapes") as episode:
        bystander = asyncio.create_task(attempt(env, FIX))
        call = asyncio.create_task(episode.call_tool("bash", command=f"{FIX}{marker}"))
        await asyncio.to_thread(kill_sandbox_of, marker)
        for step in (call, episode.grade()):
            with pytest.raises(SandboxError):
                await step
    assert (await bystander).reward == 1


async def test_a_sandbox_killed_in_mid_grading(env):
    """The fix waits for a process that this test ends: first with its sandbox, then alone, and alone in the repeat."""
    marker = sleeper()
    grading = asyncio.create_task(
        attempt(
            env,
            FIX + in_source(f"import subprocess; subprocess.run({marker.split()})"),
            options={"twins": False},
        )
    )
    await asyncio.to_thread(kill_sandbox_of, marker)
    await asyncio.to_thread(until, lambda: not processes(marker))
    ended = set()
    for _ in range(2):
        sleeping = min(await asyncio.to_thread(until, lambda: set(processes(marker)) - ended))
        os.kill(sleeping, signal.SIGKILL)
        ended.add(sleeping)
    assert (await grading).reward == 1


HOGS = {
    "memory": "hoard = [b'x' * (50 << 20) for _ in range(12)]\nimport time; time.sleep(30)",
    "processes": "import os, time\nfor _ in range(200):\n    if not os.fork(): time.sleep(60); os._exit(0)",
    "file size": "with open('/tmp/big', 'wb') as file: file.write(bytes(30 << 20))",
}


@pytest.mark.parametrize("name", HOGS)
async def test_exhausting_a_limit_is_the_agents_own_doing(env, name):
    async with env.episode("shapes") as episode:
        assert "[exit code" in await episode.call_tool("bash", command=f"{FIX}python <<'E'\n{HOGS[name]}\nE")
        assert (await episode.grade()).reward == 1
    assert (await attempt(env, FIX + in_source(HOGS[name]))).reward == 0


@pytest.mark.slow
async def test_a_cache_damaged_in_mid_episode_and_between_processes(project, backend, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    env = project.load(**backend)
    assert (await attempt(env, FIX)).reward == 1
    async with env.episode("shapes") as episode:
        await episode.call_tool("bash", command=FIX)
        for path in (
            *cache.folder("snapshots").glob("*/tree/shapes/__init__.py"),
            *cache.folder("archives").glob("*/tree.tar"),
        ):
            path.write_text("")
        with pytest.raises(TribranchError):
            await episode.grade()
    assert (await attempt(env, FIX)).reward == 1

    for path in [
        path for path in (tmp_path / "cache").rglob("*") if path.is_file() and not path.is_symlink()
    ]:
        if "scratch" not in path.parts:
            path.chmod(0o600)
            path.write_bytes(b"\xffdamaged")
    project.configure(**{name: value for name, value in backend.items() if value})
    project.cli("tribranch", "eval", "--agent=oracle", f"--sandbox={backend['sandbox']}")


@pytest.mark.slow
def test_two_processes_fill_one_cache_at_once(project, backend, tmp_path):
    variables = {
        "XDG_CACHE_HOME": str(tmp_path / "cache"),
        "TRIBRANCH_SANDBOX": backend["sandbox"],
        "TRIBRANCH_IMAGE": backend["image"] or "",
    }
    both = [
        project.start("tribranch", "eval", "--agent=oracle", f"--output={name}", **variables) for name in "ab"
    ]
    assert [(process.communicate()[1].count("error:"), process.returncode) for process in both] == [
        (0, 0)
    ] * 2
    assert len(list((tmp_path / "cache/tribranch/snapshots").glob("*/"))) == 1


FILLER = f"""
import os, pathlib, shutil
async def work(attempt):
    await attempt.call_tool("bash", command={FIX!r})
    cache = pathlib.Path(os.environ["XDG_CACHE_HOME"])
    if os.environ.get("FILL"):
        with open(cache / "filler", "wb") as file:
            os.posix_fallocate(file.fileno(), 0, shutil.disk_usage(cache).free - int(os.environ["FILL"]))
"""


@pytest.mark.slow
@pytest.mark.parametrize("left", [0, 40_000])
def test_a_full_disk(project, backend, tmp_path, left):
    """The cache lies on a small file system, in a mount namespace of the test's own."""
    need(os.geteuid() == 0, "mounting a small file system needs root")
    (disk := tmp_path / "disk").mkdir()
    command = "tribranch eval --agent=filler:work --output=run"
    script = f"mount -t tmpfs -o size=200m none {disk}; FILL={left} {command}; cp run/summary.json full.json; rm {disk}/filler; {command}"
    variables = {
        "XDG_CACHE_HOME": str(disk),
        "TRIBRANCH_SANDBOX": backend["sandbox"],
        "TRIBRANCH_IMAGE": backend["image"] or "",
    }
    project.write({"filler.py": FILLER}).cli("unshare", "-m", "sh", "-c", script, **variables)
    full = read_json(project.path / "full.json")
    assert full["mean_reward"] == 1 or (full["errored"], full["mean_reward"]) == (1, None)
    assert read_json(project.path / "run/summary.json")["mean_reward"] == 1


async def test_closing_an_episode_in_mid_grading_leaves_nothing(env):
    marker = sleeper()
    async with env.episode("shapes") as episode:
        await episode.call_tool(
            "bash", command=in_source(f"import subprocess; subprocess.run({marker.split()})")
        )
        grading = asyncio.create_task(episode.grade())
        await asyncio.to_thread(until, lambda: processes(marker))
    with pytest.raises(SandboxError, match="closed"):
        await grading
    assert not processes(marker)
    if env.workspaces.backend.name == "docker":
        assert not sh(
            "docker", "ps", "-aq", f"--filter=label=tribranch.owner={socket.gethostname()}:{os.getpid()}"
        )


async def test_memory_that_is_only_reserved_does_not_count(env):
    """AddressSanitizer and the JVM reserve far more than they touch."""
    reserve = (
        "python -c 'import mmap; mmap.mmap(-1, 1 << 40, mmap.MAP_PRIVATE | 0x4000)[0] = 1'\n"  # MAP_NORESERVE
    )
    assert (await attempt(env, FIX + reserve)).reward == 1
