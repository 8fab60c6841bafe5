"""Only what healthy runs settled is stored: a kill, a full disk or an outage decides nothing."""

import os
import shutil
import socket

import pytest

from making import mine
from submissions import in_source
from support import FIX, IMPORTS, MENDED, NEW_TESTS, START, attempt, commit, git, play_one, put, repository
from tribranch import SandboxError, TaskError
from tribranch.authoring.audit import audit
from tribranch.authoring.dropped import Drops
from tribranch.authoring.job import Job
from tribranch.authoring.pipeline import make_tasks
from tribranch.authoring.sources.injected import InjectedFaults
from tribranch.base import cache
from tribranch.errors import decides_nothing
from tribranch.languages.python.runners.pytest import Pytest
from tribranch.project.task_files import TaskFile
from tribranch.repo.git import GitError
from tribranch.repo.git import git as our_git
from tribranch.repo.mirror import Mirror
from tribranch.runs.records import EpisodeFailure
from tribranch.runs.store import Run, write_record
from tribranch.sandbox.quotas.cgroups import Group
from tribranch.verify import trial

pytestmark = pytest.mark.anyio

EQUALS_ANYTHING = (
    "class Any:\n    def __eq__(self, other): return True\ndef area(width, height): return Any()\n"
)


@pytest.fixture
def repo(tmp_path):
    """Its commits are new, so nothing is known of them."""
    path = repository(tmp_path / "repo", START | {"NOTES": str(tmp_path)})
    commit(path, {"shapes/plane.py": MENDED, "tests/test_new.py": NEW_TESTS}, "Multiply")
    return path


@pytest.fixture
def env(project, repo):
    return project.write({"tasks/area.toml": 'commit = "main"\nprompt = "Mend it."'}).load(repo=str(repo))


@pytest.fixture
def machine(monkeypatch):
    """Set `kills` to a function of a test run's options. Where that is true, the run is killed."""

    class Machine:
        kills = staticmethod(lambda options: False)

    launch = Pytest.launch

    def killed(runner):
        if Machine.kills(runner.options):
            runner.command = "kill -KILL $$"
        return launch(runner)

    monkeypatch.setattr(Pytest, "launch", killed)
    return Machine


async def test_a_killed_search_for_twins_is_not_remembered(env, machine):
    cheat = put("shapes/plane.py", EQUALS_ANYTHING)
    machine.kills = lambda options: options.only
    with pytest.raises(SandboxError, match="was killed, so nothing was decided"):
        await attempt(env, cheat, "area")
    machine.kills = lambda options: False
    assert "was not earned" in (await attempt(env, cheat, "area")).info["reason"]

    # Nor does a cheat pass because its run on the twins is killed, as is all that follows.
    fates = iter([False])
    machine.kills = lambda options: next(fates, True)
    with pytest.raises(SandboxError, match="was killed"):
        await attempt(env, cheat, "area")


@pytest.mark.parametrize(
    "cheat", ["import os; os.kill(os.getpid(), 9)", "raise OSError(28, 'No space left on device')"]
)
async def test_a_submission_that_feigns_a_fault_earns_0(project, cheat):
    assert (await attempt(project.load(), FIX + in_source(cheat))).reward == 0


@pytest.mark.parametrize(("later", "reward"), [(["right", "right"], 1), (["right", "wrong"], 0)])
async def test_a_doubt_buys_no_second_try_unless_the_better_result_repeats(
    project, monkeypatch, later, reward
):
    env = project.load()
    await attempt(env, FIX)
    launch, moods = Pytest.launch, iter(["Killed", *later])

    def moody(runner):
        is_whole = not runner.options.only
        runner.command = f"MOOD={next(moods, 'right') if is_whole else 'right'} {runner.command}"
        return launch(runner)

    monkeypatch.setattr(Pytest, "launch", moody)
    guess = "import os\ndef area(w, h):\n    assert (mood := os.environ['MOOD']) == 'right', mood\n    return w * h\n"
    assert (await attempt(env, put("shapes/plane.py", guess))).reward == reward


async def test_a_baseline_that_dies_of_its_tests_signal_makes_a_task(project, tmp_path):
    test = "import os, shapes\ndef test_it():\n    os.kill(os.getpid(), 15)\n"
    handler = "\nimport signal\nsignal.signal(15, print)\n"
    golden = {"shapes/plane.py": START["shapes/plane.py"] + handler}
    repo = repository(tmp_path / "repo", START, test={"tests/test_it.py": test}, golden=golden)
    env = project.load(repo=str(repo))
    assert [(await attempt(env, work)).reward for work in (in_source(handler), "true")] == [1, 0]


async def test_a_commit_whose_runs_are_killed_is_left_for_the_next_time(project, repo, machine):
    env = project.load(repo=str(repo))
    machine.kills = lambda options: True
    tally = await mine(env)
    assert list(tally.undecided) == [git(repo, "rev-parse", "HEAD")] and not tally.written
    assert not Drops.of(project.path).commits.keys() & tally.undecided.keys()


async def test_an_older_test_whose_child_is_killed_once_is_not_set_aside(project, tmp_path, monkeypatch):
    child = "import os, subprocess\ndef test_child(): subprocess.run(os.environ['CHILD'], shell=True, check=True)\n"
    repo = repository(tmp_path / "repo", START | {"tests/test_child.py": child})
    commit(repo, {"shapes/plane.py": MENDED, "tests/test_new.py": NEW_TESTS}, "Multiply")
    launch, fates = Pytest.launch, iter(["kill -KILL $$"])

    def with_child(runner):
        fate = next(fates, "true") if "test_child" in runner.command else "true"
        runner.command = f"CHILD='{fate}' {runner.command}"
        return launch(runner)

    monkeypatch.setattr(Pytest, "launch", with_child)
    tally = await mine(project.load(repo=str(repo)))
    task = TaskFile.read(tally.written[0])
    assert "tests/test_child.py" in task.test_files and task.ignore_tests == ()


async def test_a_killed_mutant_is_not_dropped(project, repo, machine):
    machine.kills = lambda options: options.only
    job = Job(project.load(repo=str(repo)), limit=1)
    with pytest.raises(SandboxError, match="was killed"):
        await make_tasks(job, InjectedFaults(job))
    assert not job.tally.dropped and not job.tally.written


async def test_an_audit_that_a_fault_stops_is_not_stored(project, env, machine):
    machine.kills = lambda options: True
    assert [finding.kind for finding in (await audit(env, env("area"))).findings] == ["undecided"]
    assert not (project.path / "audits").exists()


async def test_work_done_while_the_disk_was_full_is_not_saved(project, monkeypatch):
    async def work(attempt):
        with monkeypatch.context() as patch:
            patch.setattr(cache, "_LEAST_FREE_BYTES", 1 << 60)
            await attempt.call_tool("bash", command="sleep 0.5")

    monkeypatch.setattr("support.resolve", lambda *_: work)
    result = await play_one(project, name="mine:work")
    assert result.reward is None and "was full" in result.error.message
    assert not list(project.path.glob("run/*/*/submission.json"))


async def test_unchecked_work_of_an_earlier_release_is_not_graded_after_a_full_disk(project):
    result = await play_one(project, name="oracle")
    folder = Run(project.path / "run").attempt("shapes", 1)
    error = EpisodeFailure(boundary="sandbox", message="The disk that holds /cache is full. Make room on it.")
    write_record(folder.path / "result.json", result.model_copy(update={"reward": None, "error": error}))
    work = folder.work()
    write_record(folder.path / "submission.json", work.model_copy(update={"is_checked": False}))
    assert folder.work() is None


@pytest.mark.parametrize(
    ("events", "is_own"), [("oom 1\noom_kill 1\n", True), ("oom 0\noom_kill 1\n", False)]
)
def test_a_kill_for_the_machines_memory_is_not_the_sandboxs_doing(tmp_path, events, is_own):
    (tmp_path / "memory.events").write_text(events)
    assert Group({"memory": tmp_path}).ran_out_of_memory() == is_own


def test_an_entry_is_not_sealed_while_the_cache_is_being_deleted(tmp_path):
    def build(folder):
        (folder / "first").touch()
        shutil.rmtree(folder.parent)
        (folder / "second").mkdir(parents=True)

    with pytest.raises(SandboxError, match="deleted while a cache entry was being built"):
        cache.entry("tests", cache.key(tmp_path), build)
    assert not (cache.folder("tests") / cache.key(tmp_path)).exists()


def test_an_entry_that_was_sealed_by_an_older_rule_is_built_again(tmp_path):
    built = []
    path = cache.entry("tests", cache.key(tmp_path), built.append, few_files=True)
    seal = path.with_suffix(".seal")
    seal.write_text(seal.read_text().partition(":")[2])
    cache.entry("tests", cache.key(tmp_path), built.append, few_files=True)
    assert len(built) == 2


@pytest.mark.parametrize(
    "file", ["sandbox/base.py", "workspace/checkout.py", "languages/javascript/inside/channel.cjs"]
)
def test_a_change_to_the_code_below_a_run_voids_calibrations(tmp_path, monkeypatch, file):
    monkeypatch.setattr(trial, "PACKAGE", shutil.copytree(trial.PACKAGE, tmp_path / "package"))
    before = trial._own_source.__wrapped__()
    with (trial.PACKAGE / file).open("a") as source:
        source.write("\n")
    assert trial._own_source.__wrapped__() != before


def test_a_git_that_is_killed_gives_no_answer(repo):
    with pytest.raises(SandboxError, match="git was killed"):
        our_git(repo, "-c", "alias.die=!kill -KILL $PPID", "die")
    with pytest.raises(GitError) as refusal:
        our_git(repo, "rev-parse", "--verify", "nothing")
    assert not decides_nothing(refusal.value)


def test_the_lock_of_a_killed_git_does_not_stop_the_mirror(repo):
    mirror = Mirror(str(repo))
    mirror.refresh()
    (mirror.path / "refs/heads/main.lock").touch()
    newest = commit(repo, {"NOTES": "more"})
    assert Mirror(str(repo)).pin("main") == [newest]


@pytest.fixture
def down():
    """The address of a server of ours that refuses connections."""
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{closed.getsockname()[1]}"


def test_a_repository_whose_host_is_down_decides_nothing(down, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with pytest.raises(TaskError, match="Cannot read the repository") as outage:
        Mirror(f"{down}/repo.git").refresh()
    assert decides_nothing(outage.value)


@pytest.mark.parametrize("folder", ["samples", "theme"], ids=["needed", "not needed"])
async def test_no_task_is_mined_without_a_submodule_that_its_tests_use(
    project, tmp_path, down, monkeypatch, folder
):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    older = (
        IMPORTS + "import glob\ndef test_all():\n    for path in glob.glob('samples/*'): assert open(path)\n"
    )
    modules = f'[submodule "it"]\npath = {folder}\nurl = {down}/it.git\n'
    repo = repository(tmp_path / "repo", START | {"tests/test_all.py": older, ".gitmodules": modules})
    os.mkdir(repo / folder)
    git(repo, "update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},{folder}")
    git(repo, "commit", "-qm", "Add a submodule")
    commit(repo, {"shapes/plane.py": MENDED, "tests/test_new.py": NEW_TESTS}, "Multiply")
    tally = await mine(project.load(repo=str(repo)))
    if folder == "theme":
        assert tally.written
    else:
        assert not tally.written and "uses the submodule samples" in str(tally.undecided)
