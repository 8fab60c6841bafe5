"""The loop that makes tasks, with a source whose candidates do as each test says."""

import threading

import anyio
import pytest

from tribranch import SandboxError, TaskError
from tribranch.authoring.dropped import DELETED, EXISTS, REPEATED, Dropped, Drops
from tribranch.authoring.job import Candidate, Job
from tribranch.authoring.ledger import MadeBefore
from tribranch.authoring.pipeline import make_tasks
from tribranch.authoring.prompts import drafts
from tribranch.authoring.sources import Draft, NewTask
from tribranch.project.task_files import TaskFile

pytestmark = pytest.mark.anyio


class Letters:
    """Each word is a round, and each letter a candidate. A keyword gives what happens when one is screened."""

    skips_undecided = True
    stores_drops = True
    draft = None
    mark = None

    def __init__(self, words, **screens):
        self.words = words.split()
        self.screens = screens
        self.completed = []

    def rounds(self):
        for word in self.words:
            yield [Candidate(letter, letter) for letter in word]

    def screen(self, candidate):
        return self.screens.get(candidate.id, lambda: None)() or candidate.id

    def hear(self, candidate, reason):
        pass

    def complete(self, screened):
        self.completed.append(screened)
        file = TaskFile(commit="main", prompt="Mend it.")
        return NewTask(screened, file, draft=self.draft, marks={self.mark or screened})


def raising(error):
    def screen():
        raise error

    return screen


def written(job):
    return "".join(path.stem for path in job.tally.written)


@pytest.fixture
def env(project):
    return project.load()


@pytest.mark.parametrize(("first", "tasks"), [(lambda: None, "ab"), (raising(Dropped("is no good")), "bc")])
async def test_the_limit_takes_the_first_tasks_however_slow_and_completes_no_others(env, first, tasks):
    last_is_screened = threading.Event()

    def slow():
        assert last_is_screened.wait(60)
        first()

    job = Job(env, limit=2)
    source = Letters("abcd e", a=slow, d=last_is_screened.set, e=raising(AssertionError))
    await make_tasks(job, source, 4)
    assert written(job) == "".join(sorted(source.completed)) == tasks


async def test_tasks_that_were_made_before_count_towards_the_limit(env):
    job = Job(env, limit=3)
    path = job.folder / "a.toml"
    await make_tasks(job, Letters("ab cd", a=lambda: MadeBefore("a", path), b=lambda: MadeBefore("b", None)))
    assert (job.tally.existing, job.tally.deleted, written(job)) == ([path], 1, "c")


async def test_an_interruption_keeps_a_task_that_finished_before_an_earlier_one(env):
    job = Job(env, limit=2)
    source = Letters("ab", a=job.crew.stop.wait)
    with anyio.CancelScope() as scope:
        await make_tasks(job, source, 2, advance=lambda progress: scope.cancel())
    assert written(job) == "b" and (job.folder / "b.toml").exists()


async def test_an_interruption_in_the_models_turn_loses_only_the_polish(env, monkeypatch):
    async def interrupted(*_):
        scope.cancel()
        await anyio.sleep_forever()

    monkeypatch.setattr(drafts, "polished", interrupted)
    monkeypatch.setattr("tribranch.authoring.pipeline.finished", lambda task: task)
    job = Job(env)
    source = Letters("ab")
    source.draft = Draft(None, None)
    with anyio.CancelScope() as scope:
        await make_tasks(job, source)
    assert written(job) == "a" and TaskFile.read(job.folder / "a.toml").prompt == "Mend it."


async def test_a_drop_is_stored_and_a_fault_is_not(env):
    job = Job(env)
    await make_tasks(job, Letters("abc", a=raising(TaskError("No ref.")), b=raising(SandboxError("Killed."))))
    assert (written(job), job.tally.undecided) == ("c", {"b": "Killed."})
    stored = Drops.of(env.settings.root).commits
    assert {name: drop.reason for name, drop in stored.items()} == {"a": "cannot be set up"}


async def test_five_faults_in_a_row_end_the_job(env):
    job = Job(env)
    await make_tasks(job, Letters("abcdefghijk", **dict.fromkeys("abcdfghij", raising(OSError("Full.")))))
    assert (written(job), job.tally.tried) == ("e", 10)


async def test_where_a_fault_may_not_be_skipped_no_later_candidate_takes_its_place(env):
    job = Job(env, limit=1)
    source = Letters("ab", a=raising(SandboxError("Killed.")))
    source.skips_undecided = False
    with pytest.raises(SandboxError):
        await make_tasks(job, source, 2)
    assert not source.completed


async def test_no_task_is_written_twice_or_over_another(env):
    async def reasons(letters, mark):
        job = Job(env)
        source = Letters(letters)
        source.mark = mark
        await make_tasks(job, source)
        return {name: drop.reason for name, drop in job.tally.dropped.items()}

    assert await reasons("ab", "one") == {"b": REPEATED}
    assert await reasons("a", "two") == {"a": EXISTS}
    (env.settings.root / "tasks/a.toml").unlink()
    assert await reasons("c", "one") == {"c": DELETED}
