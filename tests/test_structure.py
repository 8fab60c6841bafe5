"""Projects keep to their own code, a task is a value, and what the commands do can be done from Python."""

import asyncio
import dataclasses
import functools
import json
import shutil
import sys

import pytest
from pydantic import ValidationError

import tribranch
from making import mine
from support import (
    FIX,
    MENDED,
    NEW_TESTS,
    ROOT,
    START,
    Project,
    attempt,
    commit,
    git,
    read_json,
    repository,
    shapes_repository,
)
from tribranch import TaskError, UsageError
from tribranch.authoring.audit import audit
from tribranch.authoring.validate import validate
from tribranch.formats.export import export_run, export_tasks
from tribranch.project.learning import task_of
from tribranch.runs.store import Run
from tribranch.task.task import Task
from tribranch.workspace.workspaces import Workspaces

pytestmark = pytest.mark.anyio

TASK_FILE = 'baseline = "main"\ntest = "test"\ngolden = "golden"\nprompt = "Mend it."\nhints = "Multiply."\n'
LATE_IMPORTS = """
from env import env

def words():
    import checks.word, env, grading.word, helper
    from . import word
    return " ".join(module.WORD for module in (env, grading.word, helper, checks.word, word))

@env.scenario("words")
async def scenario():
    answer = yield words()
    yield float(answer == words())
"""
RUNNER = """
from tribranch import BaseRunner

class GradingRunner(BaseRunner):
    def run_tests(self):
        return "*" in open("shapes/plane.py").read(), {"runner": "WORD"}
"""


def words_of(word):
    """Modules of every kind that a project has, each holding the word."""
    paths = ("grading/word.py", "helper.py", "checks/word.py", "tasks/word.py")
    return {"checks/__init__.py": "", **dict.fromkeys(paths, f"WORD = {word!r}\n")}


def worded(tmp_path, word, **settings):
    project = Project(tmp_path / word, **settings)
    source = (
        (project.path / "env.py")
        .read_text()
        .replace("env.load_tasks()", f"WORD = {word!r}\nenv.load_tasks()")
    )
    return project.write({"env.py": source, "tasks/late.py": LATE_IMPORTS, **words_of(word)})


async def prompt(env, scenario="words"):
    async with env.episode(scenario) as episode:
        return episode.prompt


async def test_two_projects_keep_their_own_modules(tmp_path):
    one = worded(tmp_path, "one").write({"tasks/first.toml": TASK_FILE}).load()
    two = worded(tmp_path, "two").write({"tasks/second.toml": TASK_FILE}).load()
    assert ({*one.scenarios}, {*two.scenarios}) == ({"words", "first"}, {"words", "second"})
    for env, word in ((one, "one"), (two, "two"), (one, "one")):
        assert (await prompt(env)).split() == [word] * 5


async def test_episodes_of_two_projects_import_at_once(tmp_path):
    busy = LATE_IMPORTS.replace("yield words()", "yield ' '.join(words() for _ in range(20))")
    envs = {word: worded(tmp_path, word).write({"tasks/late.py": busy}).load() for word in ("one", "two")}

    async def play(word):
        async with envs[word].episode("words") as episode:
            return {*episode.prompt.split()}, (await episode.grade(" ".join([word] * 5))).reward

    order = ["one", "two"] * 4
    assert await asyncio.gather(*map(play, order)) == [({word}, 1) for word in order]


@pytest.mark.parametrize("module", ["only_here", "tasks.only_here"])
async def test_a_project_cannot_import_what_only_another_has(tmp_path, module):
    task = (
        f"from env import env\n@env.scenario('s')\nasync def s():\n    import {module}\n    yield 'found'\n"
    )
    files = {"tasks/s.py": task}
    has = Project(tmp_path / "has").write(files | {"only_here.py": "", "tasks/only_here.py": ""}).load()
    lacks = Project(tmp_path / "lacks").write(files).load()
    for _ in range(2):
        with pytest.raises(TaskError, match="ModuleNotFoundError"):
            await prompt(lacks, "s")
        assert await prompt(has, "s") == "found"


@pytest.mark.slow
async def test_two_projects_grade_at_once_each_with_its_own_runner(project, tmp_path):
    other = shutil.copytree(project.path, tmp_path / "other")
    envs = []
    for path in (project.path, other):
        (path / "grading/runner.py").write_text(RUNNER.replace("WORD", path.name))
        envs.append(tribranch.load(path))
    outcomes = await asyncio.gather(*(attempt(env, FIX) for env in envs))
    assert [(outcome.reward, outcome.verdicts[0].log.strip()) for outcome in outcomes] == [
        (1, "runner: project"),
        (1, "runner: other"),
    ]


async def test_an_edit_in_mid_episode_changes_neither_grade_nor_digest(project):
    project.write({"grading/runner.py": RUNNER})
    digest, env = project.load().find("shapes").digest, project.load()
    task = (project.path / "tasks/shapes.py").read_text()
    async with env.episode("shapes") as episode:
        await episode.call_tool("bash", command=FIX)
        edited = "\n\n" + RUNNER.replace("WORD", "edited").replace('"*" in', '"*" not in')
        project.write({"grading/runner.py": edited, "tasks/shapes.py": task.replace("Mend", "Repair")})
        assert project.load().find("shapes").digest != digest
        outcome = await episode.grade()
    assert (outcome.reward, outcome.verdicts[0].log.strip()) == (1, "runner: WORD")
    assert env.find("shapes").digest == digest


async def test_a_module_that_is_imported_late_is_as_it_was_at_loading(tmp_path):
    project = worded(tmp_path, "old")
    env = project.load()
    project.write(words_of("new"))
    assert (await prompt(env)).split() == ["old"] * 5


async def test_a_reload_leaves_a_running_episode_on_its_old_code(tmp_path):
    project = worded(tmp_path, "old")
    env = project.load()
    async with env.episode("words") as episode:
        project.write(words_of("new")).write({"tasks/late.py": LATE_IMPORTS.replace("==", "!=")})
        env.reload_tasks()
        assert await prompt(env) == "old new old old new"
        assert (await episode.grade("old old old old old")).reward == 1


PLAY = f"""
import asyncio, pathlib

async def main():
    async with env.episode("shapes") as episode:
        await episode.call_tool("bash", command={FIX!r})
        runner = pathlib.Path(env.settings.root, "grading/runner.py")
        runner.write_text(runner.read_text().replace("WORD", "edited"))
        outcome = await episode.grade()
    print(*sorted(env.scenarios), outcome.reward, outcome.verdicts[0].log)

asyncio.run(main())
"""


@pytest.mark.slow
@pytest.mark.parametrize("script", ["env.py", "script.py"])
def test_a_project_works_without_our_loader(project, script):
    source = (project.path / "env.py").read_text()
    assert "env.run()" in source
    files = {
        "env.py": source.replace("env.run()", f"exec({PLAY!r})"),
        "script.py": f"from env import env\n{PLAY}",
    }
    project.write({"grading/runner.py": RUNNER, "tasks/area.toml": TASK_FILE, **files})
    assert project.cli(sys.executable, script).stdout.strip() == "area shapes 1.0 runner: WORD"


@pytest.fixture
def run(tmp_path):
    return Run(shutil.copytree(ROOT / "tests/released/project/run", tmp_path / "run"))


def test_a_stored_run_opens_with_keys_that_we_do_not_know(run):
    ((_, _, folder),) = run.attempts()
    before = run.manifest, folder.trajectory(), folder.result(), folder.work()
    for path in (run.path / "run.json", *folder.path.glob("*.json")):
        stored = read_json(path) | {"novel": 1}
        if path.name == "trajectory.json":
            stored["steps"][-1]["metrics"] = {"prompt_tokens": 7, "logprobs": [-0.5]}
        if path.name == "result.json":
            stored["verdicts"][0]["suite"]["novel"] = stored["trees"]["novel"] = 1
        path.write_text(json.dumps(stored))
    assert (run.manifest, folder.result(), folder.work()) == (before[0], *before[2:])
    assert folder.trajectory().steps[:-1] == before[1].steps[:-1]
    assert folder.trajectory().steps[-1].metrics.prompt_tokens == 7


def test_a_task_file_with_a_key_that_we_do_not_know_is_refused(project):
    with pytest.raises(UsageError, match="unknown key 'logprobs'"):
        project.write({"tasks/area.toml": TASK_FILE + "logprobs = true\n"}).load()


@pytest.mark.parametrize("scenario", ["area", "shapes"])
async def test_a_task_is_a_frozen_value(project, shapes, scenario):
    env = project.write({"tasks/area.toml": TASK_FILE}).load()
    task, losses = await task_of(env, env(scenario))
    assert (task.id, task.trees.baseline, losses) == (scenario, git(shapes, "rev-parse", "main"), [])
    assert Task.model_validate_json(task.model_dump_json()) == task.model_copy(update={"measured": None})
    for part, field in (
        (task, "prompt"),
        (task.trees, "golden"),
        (task.suites[0], "timeout"),
        (task.runtime, "keep"),
    ):
        with pytest.raises((ValidationError, dataclasses.FrozenInstanceError), match=r"frozen|cannot assign"):
            setattr(part, field, getattr(part, field))


async def test_a_task_file_gives_its_task_without_a_sandbox(project, monkeypatch):
    env = project.write({"tasks/area.toml": TASK_FILE}).load()
    monkeypatch.setattr(Workspaces, "backend", property(lambda _: pytest.fail("a sandbox was asked for")))
    task, _ = await task_of(env, env("area", hints_enabled=True))
    assert (task.prompt, task.suites[0].test_files) == (
        "Mend it.\n\nHints:\n- Multiply.",
        ("tests/test_new.py",),
    )


@pytest.mark.slow
async def test_tasks_are_mined_validated_audited_and_exported_from_python(tmp_path):
    repo = repository(tmp_path / "repo", START)
    commit(repo, {"shapes/plane.py": MENDED, "tests/test_new.py": NEW_TESTS}, "Multiply the sides")
    env = Project(tmp_path / "project", repo=str(repo)).load()
    tally = await mine(env)
    (name,) = (path.stem for path in tally.written)
    env.reload_tasks()

    heard = []
    (validation,) = await env.each(validate, finished=heard.append)
    assert (validation.task, validation.problem, validation.golden.reward) == (name, None, 1)
    assert heard == [validation]

    (audited,) = await env.each(functools.partial(audit, repeat=1))
    assert (audited.task, [f for f in audited.findings if f.severity == "error"]) == (name, [])

    export = await export_tasks("swe-bench", env, env.tasks(), tmp_path / "rows.json")
    (row,) = read_json(tmp_path / "rows.json")
    assert (export.written, row["instance_id"]) == (1, name) and "width * height" in row["patch"]


def test_a_run_is_exported_from_python(run, tmp_path):
    assert export_run("swe-bench", run, tmp_path / "predictions.json").written == 1
    assert "width * height" in read_json(tmp_path / "predictions.json")[0]["model_patch"]


async def test_git_variables_of_a_hook_do_not_lead_git_astray(project, tmp_path, monkeypatch):
    own, other = shapes_repository(tmp_path / "own"), repository(tmp_path / "other", {"file": "-"})
    before = {path: path.read_bytes() for path in other.rglob("*") if path.is_file()}
    for name, path in (("DIR", ".git"), ("WORK_TREE", "."), ("INDEX_FILE", ".git/index")):
        monkeypatch.setenv(f"GIT_{name}", str(other / path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    outcome = await attempt(
        project.load(repo=str(own)), FIX + "git diff --name-only | grep -x shapes/plane.py"
    )
    assert outcome.reward == 1
    assert {path: path.read_bytes() for path in other.rglob("*") if path.is_file()} == before
