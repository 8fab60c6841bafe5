"""Nothing that is stored goes wrong in silence: the cache, a run's ids, and which attempts are pooled."""

import json
from types import SimpleNamespace

import pytest

from support import FIX, MENDED, NEW_TESTS, QUIET, SHAPES_TASK, START, attempt, git, read_json, repository
from tribranch import SandboxError
from tribranch.base import cache
from tribranch.runs.evaluate import regrade
from tribranch.runs.store import Run

pytestmark = pytest.mark.anyio
EVAL = ("tribranch", "eval", "--agent=agent:work", "--output=run")


def agent(then="pass"):
    return {
        "agent.py": f"import subprocess\nasync def work(attempt):\n    await attempt.call_tool('bash', command={FIX!r})\n    {then}\n"
    }


@pytest.fixture
def repo(project, tmp_path):
    repo = repository(
        tmp_path / "repo", START, test={"tests/test_new.py": NEW_TESTS}, golden={"shapes/plane.py": MENDED}
    )
    project.configure(repo=str(repo))
    return repo


@pytest.fixture
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.mark.slow
async def test_cleaning_the_cache_spares_what_an_episode_stands_on(own_cache, env):
    async with env.episode("shapes") as episode:
        await episode.call_tool("bash", command=FIX)
        cache.remove_unused(days=0)
        assert (await episode.grade()).reward == 1


@pytest.mark.slow
async def test_an_entry_that_another_process_builds_again_gives_no_zero(own_cache, project, env):
    async with env.episode("shapes") as episode:
        await episode.call_tool("bash", command=FIX)
        next(cache.folder("snapshots").glob("*/tree/shapes/__init__.py")).touch()
        project.cli("tribranch", "eval", "--agent=oracle")
        assert "import area" in await episode.call_tool("bash", command="cat shapes/__init__.py")
        with pytest.raises(SandboxError, match="damaged while in use"):
            await episode.grade()
    assert (await attempt(env, FIX)).reward == 1


@pytest.mark.slow
def test_a_damaged_mirror_is_not_taken_for_a_bad_patch(own_cache, project, repo):
    patch = git(repo, "diff", "main", "golden") + "\n"
    project.write({"p.jsonl": json.dumps({"instance_id": "shapes", "model_patch": patch})})
    grade = ("tribranch", "grade", "--predictions=p.jsonl")
    project.cli(*grade, "--output=before")
    blob = git(repo, "rev-parse", "main:shapes/plane.py")
    (stored,) = cache.folder("mirrors").glob(f"*/objects/{blob[:2]}/{blob[2:]}")
    data = stored.read_bytes()
    stored.unlink()
    stored.write_bytes(data[:-8])
    with project.start(*grade, "--output=after") as process:
        process.communicate()
    assert read_json(project.path / "after/shapes/attempt_1/result.json")["reward"] != 0
    project.cli(*grade, "--output=after")
    assert read_json(project.path / "after/summary.json")["mean_reward"] == 1


def test_a_secret_that_is_also_a_word_leaves_ids_alone(project):
    task = SHAPES_TASK.replace('scenario("shapes")', 'scenario("fix-password")')
    project.write(
        {".env": "DB_PASSWORD=password\n", "tasks/shapes.py": task, **agent("return 'the password'")}
    )
    project.cli(*EVAL)
    assert read_json(project.path / "run/summary.json")["graded"] == 1
    assert read_json(project.path / "run/fix-password/attempt_1/result.json")["task"] == "fix-password"
    assert "the password" not in (project.path / "run/fix-password/attempt_1/trajectory.json").read_text()


@pytest.mark.slow
def test_a_ref_that_moves_during_a_run_does_not_change_its_task(project, repo):
    project.write(
        agent(f"subprocess.run(['git', '-C', {str(repo)!r}, 'branch', '-f', 'test', 'main'], check=True)")
    )
    project.cli(*EVAL, "--group=2", "--max-parallel=1")
    first, second = map(read_json, project.path.glob("run/shapes/*/result.json"))
    assert first["trees"] == second["trees"] and first["reward"] == second["reward"] == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "named"),
    [
        (
            {"tasks/shapes.py": SHAPES_TASK.replace("Mend area().", "Multiply.")},
            "the prompt of task shapes changed",
        ),
        (agent("return 'another way'"), "the agent's code in agent changed"),
    ],
    ids=["prompt", "agent"],
)
def test_a_regrade_does_not_let_other_attempts_into_a_run(project, change, named):
    project.write(agent()).cli(*EVAL)
    project.write(change).cli("tribranch", "regrade", "run")
    assert named in project.cli(*EVAL, "--group=2", status=2).text


async def test_a_regrade_that_is_stopped_leaves_the_old_results(project):
    project.write(agent()).cli(*EVAL, "--group=2")
    project.write({"tasks/shapes.py": SHAPES_TASK.replace(".score", ".score / 2")})
    run = Run(project.path / "run")

    def stop(result):
        assert result.reward == 0.5
        raise InterruptedError

    with pytest.raises(InterruptedError):
        await regrade(project.load(), run, 1, SimpleNamespace(expect=int, finished=stop))
    assert [result.reward for result in run.results()] == [1, 1]
    assert read_json(run.path / "summary.json")["mean_reward"] == 1

    assert (await regrade(project.load(), run, 1, QUIET)).mean_reward == 0.5
    assert [read_json(path)["reward"] for path in run.path.glob("*/*/result.1.json")] == [1, 1]
    assert not [*run.path.glob("*/*/.*")]
