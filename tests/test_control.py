"""A 0 stands only if golden has just passed the same tests."""

import asyncio
import itertools

import pytest

from support import FIX, MENDED, START, attempt, repository
from tribranch import GraderError
from tribranch.verify import control
from tribranch.verify.trial import Trial

pytestmark = pytest.mark.anyio


@pytest.fixture
def outside(tmp_path):
    """A file of the host that the tests can read, and that changes as the date does."""
    (tmp_path / "outside").mkdir(mode=0o755)
    (tmp_path / "outside/today").write_text("monday")
    return tmp_path / "outside/today"


def load(project, outside, test):
    hidden = {"tests/test_it.py": f"import pytest, shapes\nTODAY = open({str(outside)!r}).read()\n{test}"}
    repo = repository(outside.parent.parent / "repo", START, test=hidden, golden={"shapes/plane.py": MENDED})
    return project.load(repo=str(repo), toolchains=[str(outside.parent)])


async def test_a_fixture_that_expires_is_an_error(project, outside, monkeypatch):
    env = load(project, outside, "def test_it(): assert TODAY == 'monday' and shapes.area(2, 5) == 10\n")
    assert (await attempt(env, FIX)).reward == 1
    outside.write_text("tuesday")
    monkeypatch.setattr(control, "FRESH_SECONDS", 0)
    with pytest.raises(GraderError, match=r"control failed too.*no longer passes tests/test_it.py::test_it"):
        await attempt(env, FIX)


@pytest.mark.slow
async def test_an_id_that_moves_with_the_date_is_measured_again(project, outside):
    test = "@pytest.mark.parametrize('day', [TODAY])\ndef test_it(day): assert shapes.area(2, 5) == 10\n"
    env = load(project, outside, test)
    assert (await attempt(env, FIX)).reward == 1
    outside.write_text("tuesday")
    control._known.clear()  # as in the next day's process
    with pytest.raises(GraderError, match="control failed too"):
        await attempt(env, FIX)
    assert list((await attempt(env, FIX)).verdicts[0].fail_to_pass) == ["tests/test_it.py::test_it[tuesday]"]


@pytest.mark.slow
async def test_a_limit_that_golden_cannot_meet_is_an_error(project, outside):
    env = load(
        project,
        outside,
        "def test_it():\n    with open('/tmp/f', 'wb') as f: f.write(bytes(3 << 20))\n    assert shapes.area(2, 5) == 10\n",
    )
    assert (await attempt(env, FIX)).reward == 1
    lowered = project.load(repo=env.settings.repo, toolchains=[str(outside.parent)], max_file_mb=2)
    with pytest.raises(GraderError, match="control failed too"):
        await attempt(lowered, FIX)


async def test_ids_in_the_order_of_a_set_are_the_same_in_every_run(project, outside):
    test = "@pytest.mark.parametrize('n, x', list(enumerate(set('abcdefgh'))))\ndef test_it(n, x): assert shapes.area(2, 5) == 10\n"
    assert (await attempt(load(project, outside, test), FIX)).reward == 1


async def test_a_group_of_failures_shares_one_control_of_the_failed_tests(env, monkeypatch):
    await attempt(env, "true")
    control._known.clear()
    controls, run = [], Trial.run

    def counted(self, submitted, seen=None, options=None, **others):
        if submitted is self.golden.changes:
            controls.append(options.only)
        return run(self, submitted, seen, options, **others)

    monkeypatch.setattr(Trial, "run", counted)
    outcomes = await asyncio.gather(*(attempt(env, "true") for _ in range(4)))
    assert [outcome.reward for outcome in outcomes] == [0] * 4
    assert controls == [("tests/test_new.py::test_oblong", "tests/test_new.py::Flat::test_line")]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fails_in", "reward"), [({1}, 1), ({1, 2}, 0), ({1, 3}, 0)], ids=["once", "again", "among others"]
)
async def test_an_older_test_that_fails_by_chance_gets_a_second_run(
    project, outside, monkeypatch, fails_in, reward
):
    env = load(
        project,
        outside,
        "def test_it(): assert shapes.area(2, 5) == 10\ndef test_quick(): assert TODAY != 'busy'\n",
    )
    await attempt(env, FIX)
    numbers, run = itertools.count(1), Trial.run

    def on_a_busy_machine(self, *arguments, **options):
        outside.write_text("busy" if next(numbers) in fails_in else "quiet")
        return run(self, *arguments, **options)

    monkeypatch.setattr(Trial, "run", on_a_busy_machine)
    assert (await attempt(env, FIX)).reward == reward
