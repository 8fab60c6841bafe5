"""Repositories in, submissions out."""

import os
import shutil
import threading

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support import FIX, MENDED, NEW_TESTS, SETUP, START, attempt, commit, git, repository, sh
from tribranch import TaskError
from tribranch.base import cache
from tribranch.repo import patches
from tribranch.repo.tree import EXECUTABLE, LINK, REGULAR, File, ancestors
from tribranch.settings import Settings
from tribranch.workspace.workspaces import Workspaces

names = st.sampled_from(
    ["a", "b", "a b", "-x", "é", os.fsdecode(b"\xff"), "n\nl", '"q\\', ".gitattributes", "*"]
)
contents = st.one_of(
    st.binary(max_size=20),
    st.sampled_from([b"", b"a\r\nb\r\n", b"a\r\nb", b"* text=auto eol=crlf\n", b"x \n"]),
)
files = st.one_of(
    st.builds(File, st.sampled_from([REGULAR, EXECUTABLE]), contents),
    st.builds(File, st.just(LINK), st.sampled_from([b"a", b"/etc/passwd", b"../.."])),
)
trees = st.dictionaries(st.lists(names, min_size=1, max_size=3).map("/".join), files, max_size=6).map(
    lambda tree: {
        path: file for path, file in tree.items() if not any(folder in tree for folder in ancestors(path))
    }
)


@pytest.mark.slow
@settings(max_examples=40)
@given(old=trees, new=trees)
def test_any_tree_survives_capture_and_replay(shapes, old, new):
    workspaces = Workspaces(Settings(repo=str(shapes), sandbox="bwrap"))
    mirror = workspaces.mirror
    mirror.refresh()
    base = patches.commit(mirror.path, None, old, "refs/made/up")
    changes = {path: new.get(path) for path in {*old, *new} if old.get(path) != new.get(path)}
    with workspaces.open(base, "agent", threading.Event()) as workspace:
        workspace.lay(changes)
        assert workspace.capture().changes == changes
    assert patches.parse(mirror, base, patches.diff(mirror, base, changes)) == changes


@pytest.mark.anyio
async def test_history_is_out_of_sight(project, tmp_path):
    repo = repository(tmp_path / "r", START | {"shapes/plane.py": MENDED}, test={})
    commit(repo, START | {".gitattributes": "tests export-ignore\n"})
    git(repo, "tag", "v2", "test")
    async with project.load(repo=str(repo)).episode("shapes", golden="v2") as episode:
        look = "git log --all --oneline | wc -l; git cat-file --batch-all-objects --batch | grep -c 'width \\*'; git status -s; ls tests"
        assert (await episode.call_tool("bash", command=look)).split() == [
            "1",
            "0",
            "__init__.py",
            "checks.py",
            "test_old.py",
        ]


@pytest.mark.slow
@pytest.mark.anyio
async def test_refs_of_every_kind_and_refs_that_move(project, shapes, tmp_path):
    sh("git", "clone", "-q", shapes, clone := tmp_path / "my clone")
    git(clone, "tag", "-am", "note", "v1", "origin/test")
    env, state = project.load(repo=str(clone)), git(clone, "for-each-ref")
    assert (
        await attempt(
            env, FIX, base=git(clone, "rev-parse", "--short", "HEAD"), test="v1", golden="origin/golden"
        )
    ).reward == 1
    assert git(clone, "for-each-ref") == state and not git(clone, "status", "-s")
    git(clone, "checkout", "-qb", "test", "origin/test")
    commit(clone, {"tests/test_new.py": NEW_TESTS + "def test_more(): same(area(1, 1), 1)\n"})
    assert (await attempt(env, FIX)).info["fail_to_pass"]["total"] == 3


@pytest.mark.anyio
async def test_setup_runs_once_and_only_the_kept_folders_survive(project):
    env, stamps = project.load(setup=SETUP), set()
    for base in ("main", "idle"):
        async with env.episode("shapes", base=base) as episode:
            seen = await episode.call_tool(
                "bash",
                command="cat .venv/stamp ~/tool; command -v python; ls output.txt ~/.cache 2>/dev/null; git status -s",
            )
        stamp, *rest = seen.split("\n")
        assert rest == ["home", "/home/ubuntu/project/.venv/bin/python"]
        stamps.add(stamp)
    assert len(stamps) == 1
    assert (await attempt(env, FIX + "rm -r .venv")).reward == 1
    # It mends the function as Python starts, and the agent sees that it does.
    cheat = (
        "echo 'import operator, shapes; shapes.area = operator.mul' > $(echo .venv/lib/*/site-packages)/y.pth\n"
        "python -c 'from shapes import area; assert area(2, 5) == 10'"
    )
    assert (await attempt(env, cheat)).reward == 0
    with pytest.raises(TaskError, match=r"(?s)exit code 3.*no luck"):
        await attempt(project.load(setup="echo no luck; exit 3"), "true")


@pytest.mark.slow
def test_an_ordinary_user_gets_the_same_results(project, shapes):
    """Under root, a user namespace makes the process an ordinary user with no capability."""
    big = repository(
        project.path / "big",
        START | {f"data/{n}": "" for n in range(600)},
        test={"tests/test_new.py": NEW_TESTS},
        golden={"shapes/plane.py": MENDED},
    )
    for repo in (shutil.copytree(shapes, project.path / "small"), big):
        command = ["imagectl", "-vr", "--agent", "oracle", "--output", f"runs/{repo.name}"]
        user = ["unshare", "--map-user=4321", "--map-group=4321"] if os.geteuid() == 0 else []
        done = project.cli(*user, *command, REPO_URL=str(repo), XDG_CACHE_HOME=str(project.path / "cache"))
        assert "1 of 1 tasks are valid" in done.stdout


def test_a_missing_or_blocked_bubblewrap_says_what_to_do(project, tmp_path):
    (programs := tmp_path / "bin").mkdir()
    for name in ("imagectl", "git", "sh", "rm"):
        (programs / name).symlink_to(shutil.which(name))
    assert "apt-get install bubblewrap" in project.cli("imagectl", "-v", status=1, PATH=str(programs)).text
    (programs / "bwrap").write_text("#!/bin/sh\necho 'bwrap: setting up uid map: Permission denied' >&2\n")
    (programs / "bwrap").chmod(0o755)
    assert (
        "apparmor_parser"
        in project.cli("imagectl", "-v", status=1, PATH=f"{programs}:{os.environ['PATH']}").text
    )


def test_a_cache_entry_is_built_once_and_again_when_damaged(tmp_path):
    built = []

    def build(folder):
        built.append(folder)
        (folder / "file").write_text("whole")

    name = cache.key(tmp_path)
    threads = [threading.Thread(target=cache.entry, args=("tests", name, build)) for _ in range(4)]
    for step in (threading.Thread.start, threading.Thread.join):
        for thread in threads:
            step(thread)
    entry = cache.entry("tests", name, build)
    (entry / "file").write_text("torn")
    assert len(built) == 1 and not cache.intact(entry)
    assert (cache.entry("tests", name, build) / "file").read_text() == "whole"
