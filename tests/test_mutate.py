"""Injected bugs make ordinary, valid tasks, and nothing in the sandbox gives the place away."""

import ast
import difflib
import re
import textwrap
from pathlib import Path

import pytest

from making import mutate
from support import Project, read_json, repository
from tribranch import UsageError, languages
from tribranch.authoring.audit import audit
from tribranch.authoring.job import Job
from tribranch.authoring.sources.survey import Survey
from tribranch.authoring.validate import validate
from tribranch.languages.edits import apply
from tribranch.project.task_files import TaskFile
from tribranch.repo.tree import REGULAR, File

pytestmark = pytest.mark.anyio

STATS = '''import functools


def median(values):
    """The middle value, or the mean of the middle two."""
    ordered = sorted(values)
    middle = len(ordered) // 2
    if len(ordered) % 2 == 1:
        return ordered[middle]
    return (ordered[middle - 1] + ordered[middle]) / 2


def spread(values):
    return max(values)-min(values)   # kept as it is


@functools.cache
def unit():
    return 0 + 1


def untested(a, b):
    return a + b
'''
TESTS = """import unittest

from stats import median, spread, unit


def test_odd():
    assert median([9, 1, 4]) == 4 * unit()


def test_even():
    assert median([9, 1, 4, 2]) == 3 * unit()


class Spread(unittest.TestCase):
    def test_spread(self):
        self.assertEqual(spread([3, 9]), 6)


def test_never():
    assert 0
"""


@pytest.fixture
def repo(tmp_path):
    return repository(tmp_path / "repo", {"stats.py": STATS, "tests/test_stats.py": TESTS})


async def mutated(repo, name="project", at_once=2, **options):
    env = Project(repo.parent / name, repo=str(repo)).load()
    tally = await mutate(env, at_once, **options)
    env.reload_tasks()
    return env, tally.written


@pytest.mark.slow
async def test_a_fault_is_a_valid_task_whose_tests_are_hidden(repo):
    env, (path,) = await mutated(repo, limit=1, kinds=["fault"], paths=["stats.py"])
    task = TaskFile.read(path)
    assert task.ignore_tests == ("tests/test_stats.py::test_never",) and not re.search(
        r"\bstats.py", task.prompt
    )
    validation = await validate(env, env(path.stem))
    assert validation.problem is None and validation.golden.info["twins"]["run"]
    async with env.episode(path.stem) as episode:
        source, tests, log, compiled = [
            await episode.call_tool("bash", command=command)
            for command in (
                "cat stats.py",
                "cat tests/*.py",
                "git log --oneline; git status -s",
                "find ~ -name '*.pyc'",
            )
        ]
        assert "1 failed" in await episode.call_tool("bash", command="python -m pytest")  # test_never
    changed = [
        line for line in difflib.ndiff(STATS.splitlines(), source.splitlines()) if line.startswith("- ")
    ]
    assert 1 <= len(changed) <= 2 and len(log.splitlines()) == 1 and "stats" not in compiled
    assert all(test.rpartition("::")[2] not in tests for test in validation.golden.verdicts[0].fail_to_pass)
    assert "\n\n\n\n" not in tests and "pass" not in tests


@pytest.mark.slow
async def test_every_kind_is_valid_and_a_seed_decides_the_tasks(repo):
    _, written = await mutated(repo, limit=4, seed=3)
    places = {place for path in written for place in TaskFile.read(path).touches}
    assert places == {"stats.py::median", "stats.py::spread"}
    _, again = await mutated(repo, "other", at_once=1, limit=2, seed=3)
    assert [path.read_bytes() for path in again] == [path.read_bytes() for path in written[:2]]

    tasks = {}
    for kind in ("faults", "function"):
        env, (path,) = await mutated(repo, kind, limit=1, kinds=[kind])
        tasks[kind] = TaskFile.read(path)
        assert tasks[kind].kind == kind and (await audit(env, env(path.stem), 1)).findings == ()
    assert len(tasks["faults"].touches) == 2 and "`median`, in `stats.py`" in tasks["function"].prompt


@pytest.mark.slow
def test_the_command_with_unittest_and_an_export(repo):
    project = Project(repo.parent / "project", repo=str(repo))
    command = ("tribranch", "mutate", "--limit=1", "--test-command=python -m unittest discover -s tests")
    assert "New tasks in tasks/: 1." in project.cli(*command).stdout
    assert "Another 1 of this seed were there already" in project.cli(*command).stdout
    done = project.cli("tribranch", "export", "swe-bench", "--output=rows.json", "--kind=fault")
    assert (
        "still drafts" in done.stderr
        and "max(values)-min(values)" in read_json(project.path / "rows.json")[0]["patch"]
    )


CLOCKS = """import asyncio, time
from datetime import datetime

class Timer:
    read = time.monotonic

def test_quick():
    assert Timer().read() + 0.09 > time.monotonic()

def test_same_moment():
    assert (datetime.now() - datetime.now()).total_seconds() > -0.09

def test_time_passes():
    assert time.time() <= time.time() < datetime.now().timestamp() + 9
    asyncio.run(asyncio.wait_for(asyncio.sleep(0), 9))
"""


def test_a_test_that_races_the_clock_is_set_aside(tmp_path):
    repo = repository(tmp_path / "repo", {"stats.py": STATS, "tests/test_clocks.py": CLOCKS})
    survey = Survey(Job(Project(tmp_path / "project", repo=str(repo)).load()), "HEAD", "lines")
    assert survey.sound == {"tests/test_clocks.py::test_time_passes"}


async def test_a_repository_with_no_tests(tmp_path):
    with pytest.raises(UsageError, match="needs tests"):
        await mutated(repository(tmp_path / "repo", {"stats.py": STATS}))


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_every_fault_in_real_code_parses_and_changes_only_its_own_lines(ending):
    data = Path(textwrap.__file__).read_text().replace("\n", ending).encode()
    source = languages.parse("a.py", data)
    found = [fault for function in source.definitions() for fault in source.faults(function)]
    assert len({fault.operator for fault in found}) >= 8
    for fault in found[::3]:
        changed = apply(fault.edits, lambda _: File(REGULAR, data), 0)["a.py"].data
        assert changed != data and ast.parse(changed).body
        assert changed.count(b"\n") == changed.count(ending.encode()) and (ending * 4).encode() not in changed
