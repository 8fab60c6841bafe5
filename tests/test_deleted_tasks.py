"""A task is written once. One that was deleted stays away until it is asked for."""

import pytest

from making import mine, mutate
from support import MENDED, NEW_TESTS, START, commit, git, repository
from tribranch import languages
from tribranch.authoring.dropped import DELETED
from tribranch.authoring.ledger import NAME, Ledger
from tribranch.authoring.sources.mutants import mark_of

pytestmark = pytest.mark.anyio
FIX = {"shapes/plane.py": MENDED, "tests/test_new.py": NEW_TESTS}


@pytest.fixture
def repo(tmp_path):
    path = repository(tmp_path / "repo", START)
    commit(path, FIX, "Multiply")
    return path


async def test_a_mined_task_and_its_backport_stay_away(project, repo):
    env = project.load(repo=str(repo))
    (path,) = (await mine(env)).written
    (project.path / NAME).unlink()
    await mine(env)  # A task that is older than the ledger gets its line.
    path.unlink()
    git(repo, "checkout", "-qb", "old", "main^")
    commit(repo, {"VERSION": "1"})
    commit(repo, FIX | {"tests/test_new.py": NEW_TESTS + "def test_more(): pass\n"}, "A backport")
    again = await mine(env)
    assert not again.written
    assert {drop.subject for drop in again.dropped.values() if drop.reason == DELETED} == {
        "Multiply",
        "A backport",
    }
    assert len((await mine(env, restore=True)).written) == 1


@pytest.mark.slow
async def test_an_injected_bug_is_the_same_on_a_later_commit(project, repo):
    env = project.load(repo=str(repo))
    (path,) = (await mutate(env, limit=1)).written
    (project.path / NAME).unlink()
    commit(repo, {"shapes/plane.py": '"""Flat shapes."""\n\n\n' + MENDED})
    again = await mutate(env, limit=1)
    assert (again.written, again.existing) == ([], [path])
    path.unlink()
    again = await mutate(env, limit=1)
    assert (again.written, again.deleted) == ([], 1)
    assert len((await mutate(env, limit=1, restore=True)).written) == 1


def test_the_same_change_in_another_function_is_another_bug():
    sound = b"def a(x):\n    return x + 1\ndef b(x):\n    return x + 1\n"
    first, second = sound.replace(b"+", b"-", 1), sound[:-4] + b"- 1\n"
    assert mark_of("fault", languages.parse("a.py", sound), first) != mark_of(
        "fault", languages.parse("a.py", sound), second
    )


def test_a_ledger_as_people_save_it(tmp_path):
    (tmp_path / NAME).write_bytes(
        b"\xef\xbb\xbf# A note\r\n\r\n  my task\tAB12,cd34 \r\n=======\r\nother ef56"
    )
    Ledger(tmp_path).add("new", ["0a"])
    assert Ledger(tmp_path).marks == {"my task": {"ab12", "cd34"}, "other": {"ef56"}, "new": {"0a"}}
