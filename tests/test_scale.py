"""Costs that must not grow faster than the job, counted in bytes and in sandboxes."""

import os
import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import BROKEN, MENDED, NEW_TESTS, START, Project, commit, repository, sh
from tribranch.base import cache

pytestmark = pytest.mark.anyio
PLAIN = """
from env import env, setup_task
@env.scenario("plain")
async def plain():
    setup_task("plain", "main", "main", "main")
    yield "Rest."
    yield 0
"""


@pytest.fixture
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache/tribranch"


@pytest.fixture
def history(tmp_path):
    """A project with three tasks on a tree of 6 MB that does not compress."""
    chance = random.Random(0)
    repo = repository(tmp_path / "repo", START | {f"data/{n}": chance.randbytes(100_000) for n in range(60)})
    project = Project(tmp_path / "project", repo=str(repo))
    for number in range(3):
        commit(repo, {"shapes/plane.py": BROKEN + f"# secret of task {number}\n"})
        fix = commit(repo, {"shapes/plane.py": MENDED, "tests/test_new.py": NEW_TESTS + f"# {number}\n"})
        project.write({f"tasks/t{number}.toml": f'commit = "{fix}"\nprompt = "Mend it."\ntwins = false'})
    return project


def megabytes(folder):
    return int(sh("du", "-sm", folder).split()[0])


async def test_baselines_share_their_files_and_nothing_else(history, own_cache):
    env = history.load()
    async with env.episode("t0") as first:
        for name in ("t2", "t1"):
            async with env.episode(name) as episode:
                look = "git fsck --no-progress; git status --short; git cat-file --batch-all-objects --batch | grep -ao 'secret of.*'"
                assert await episode.call_tool("bash", command=look) == f"secret of task {name[1]}"
                times = "git ls-files | xargs stat -c %Y | sort -u | wc -l; echo more >>data/0"
                assert await episode.call_tool("bash", command=times) == "1"
        await first.call_tool(
            "bash", command="touch -r data/1 /tmp/was; printf x 1<>data/1; touch -r /tmp/was data/1"
        )
        assert list((await first.finish()).changes) == ["data/1"]
    assert megabytes(own_cache / "snapshots") < 19


def test_baselines_that_are_unpacked_at_once_share_too(history, own_cache):
    workspaces = history.load().workspaces
    snapshots = list(map(workspaces.snapshot, workspaces.mirror.pin("main~1", "main~3", "main~5")))
    with ThreadPoolExecutor(3) as threads:
        files = threads.map(lambda snapshot: (snapshot.tree / "data/0").stat().st_ino, snapshots)
    assert len(set(files)) == 1


async def test_an_injected_bug_shares_no_file(history, own_cache):
    patch = "--- a/tests/checks.py\n+++ b/tests/checks.py\n@@ -1,2 +1,2 @@\n-def same(got, wanted):\n+def same(got, wanted):  # {}\n     assert got == wanted\n"
    for name in "ab":
        task = f'baseline = "main"\nbaseline_patch = "{name}.patch"\ntest = "main"\ngolden = "main"\nprompt = "-"\ntest_files = "tests"'
        history.write({f"tasks/{name}.toml": task, f"tasks/{name}.patch": patch.format(name)})
    env = history.load()
    async with env.episode("a"), env.episode("b") as episode:
        assert await episode.call_tool("bash", command="find . -type f -links +1 | wc -l") == "0"


def test_removing_a_named_pipe_does_not_wait_for_a_writer(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    cache.remove(tmp_path / "pipe")
    assert not list(tmp_path.iterdir())


def test_the_cache_keeps_to_its_limit_and_spares_what_is_held(own_cache, monkeypatch):
    monkeypatch.setattr(cache, "_GRACE_SECONDS", 0)
    monkeypatch.setattr(cache._budget, "most", 7 << 19)

    def entry(name):
        return cache.entry("things", name, lambda folder: (folder / "file").write_bytes(bytes(1 << 20)))

    held = cache.Held(entry("held"))
    for time, name in enumerate(("old", "reused"), 1):
        os.utime(f"{entry(name)}.lock", (time, time))
    for name in ("reused", "new"):
        entry(name)
    assert sorted(path.name for path in own_cache.glob("things/*/")) == ["held", "new", "reused"]
    os.utime(f"{held.path}.lock", (1, 1))
    assert entry("newest").exists() and held.is_current() and len(list(own_cache.glob("things/*/"))) == 3


@pytest.mark.slow
def test_resuming_and_exporting_what_is_done_start_no_sandbox(history, tmp_path):
    history.write({"tasks/plain.py": PLAIN})
    history.cli("tribranch", "eval", "--agent", "noop", "--output", "run")
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/bwrap").write_text("#!/bin/sh\nexit 1")
    (tmp_path / "bin/bwrap").chmod(0o755)
    without = {"PATH": f"{tmp_path}/bin:{os.environ['PATH']}"}
    assert (
        "4 graded" in history.cli("tribranch", "eval", "--agent", "noop", "--output", "run", **without).stdout
    )
    for format, output in (("swe-bench", "rows.jsonl"), ("harbor", "out")):
        done = history.cli("tribranch", "export", format, "--output", output, "--ids", "t0", "t1", **without)
        assert f"{output}: 2." in done.stdout
