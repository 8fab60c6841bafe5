"""Scenarios, their arguments and yields, the scoring layer, and settings."""

import asyncio
import threading

import pytest

from grading import Grade, Grader, SubGrade
from tribranch import Environment, GraderError, TaskError, UsageError, current_episode
from tribranch.settings import Settings

pytestmark = pytest.mark.anyio


@pytest.fixture
def bare(tmp_path):
    return Environment("My_Env 2!", tmp_path)


async def play(env, value, answer=None):
    @env.scenario(f"s{len(env.scenarios)}")
    async def scenario():
        yield ["one", {"text": "two"}]
        yield value

    async with env.episode(list(env.scenarios)[-1]) as episode:
        assert episode.prompt == "one\ntwo"
        return await episode.grade(answer)


async def test_what_a_scenario_may_yield(bare):
    assert bare.name == "my-env-2"
    assert (await play(bare, True)).reward == 1
    outcome = await play(
        bare, {"reward": 0.5, "info": {"set": {1}}, "subscores": [{"name": "a", "value": 0.5, "metadata": 1}]}
    )
    assert (outcome.reward, outcome.info, outcome.subscores[0].name) == (0.5, {"set": [1]}, "a")
    parts = [SubGrade(name="a", score=1, weight=0.25), SubGrade(name="a", score=0, weight=0.75)]
    outcome = await play(bare, Grade.from_subscores(parts))
    assert (outcome.reward, [part.name for part in outcome.subscores]) == (0.25, ["a-1", "a-2"])


@pytest.mark.parametrize(
    "value",
    [
        None,
        float("nan"),
        "good",
        {"score": 1},
        {"reward": 0, "isError": True},
        Grade(subscores={"a": 1}, weights={"a": 2}),
    ],
)
async def test_anything_else_is_no_score(bare, value):
    with pytest.raises((TaskError, GraderError)):
        await play(bare, value)


def test_arguments_are_checked_against_annotations(bare):
    @bare.scenario()
    async def typed(count: int, text: str = "", maybe: str | None = None, flag=False, items: list[int] = ()):
        yield ""

    bind = bare.find("my-env-2:typed").bind
    wire = {"count": "3", "text": "null", "maybe": "123", "flag": "false", "items": "[1]"}
    assert bind(wire) == {"count": 3, "text": "null", "maybe": "123", "flag": False, "items": [1]}
    assert bind({"count": 3, "maybe": "null"}) == {"count": 3, "maybe": None}
    for arguments, message in [
        ({}, "needs the argument 'count'"),
        ({"count": "x"}, "valid integer"),
        ({"cuont": 1}, "mean 'count'"),
    ]:
        with pytest.raises(TaskError, match=message):
            bind(arguments)


async def test_blocking_scenarios_run_side_by_side_each_with_its_own_episode(bare):
    together = threading.Barrier(50, timeout=60)

    @bare.scenario()
    async def blocking(number: int):
        together.wait()
        answer = yield "p"
        together.wait()
        yield current_episode().arguments["number"] + int(answer)

    async def one(number):
        async with bare.episode("blocking", number=number) as episode:
            return (await episode.grade("100")).reward

    assert await asyncio.gather(*map(one, range(50))) == list(range(100, 150))


NO_GIT = """
from env import env
from tools import run
from tribranch import current_episode

events = []
env.initialize(lambda ctx: events.append("up"))

@env.shutdown
async def down():
    events.append("down")

@env.tool()
async def shout(word: str) -> str:
    return (await run(f"echo {word} | tr a-z A-Z"))[1].strip()

@env.scenario("notes", exclude_tools=["editor"])
async def notes():
    await env.call_tool("bash", command="echo seed > note")
    try:
        yield "Add a line."
        yield current_episode().run("wc -l < note").stdout == "2\\n"
    finally:
        events.append("closed")
"""


async def test_a_scenario_with_no_git_its_own_tool_and_hooks(project):
    env = project.write({"tasks/nested/no_git.py": NO_GIT}).load()
    async with env.running(), env.episode("notes") as episode:
        assert [tool["name"] for tool in episode.tools] == ["bash", "shout"]
        assert await episode.call_tool("shout", word="hi") == "HI"
        assert (await episode.call_tool("editor", command="view", path="/")).startswith("Error: ")
        await episode.call_tool("bash", command="echo more >> note")
        assert (await episode.grade()).reward == 1
        assert await episode.call_tool("bash", command="true") == "Error: The episode is over."
    assert env.find("notes").function.__globals__["events"] == ["up", "closed", "down"]


def test_graders_combine():
    class Half(Grader):
        name = "Half"

        @classmethod
        def compute_score(cls, top):
            return top / 2, {"top": top}

    parts = [Half.grade(1, top=1), Half.grade(1, top=2)]
    best, worst = Half.any(0.1, parts), Half.all(0.9, parts)
    assert (best.name, best.score, worst.name, worst.score) == ("Half_any", 1, "Half_all", 0.5)
    assert best.metadata == {
        "subgrades": ["Half-1", "Half-2"],
        "subgrade_metadata": {"Half-1": {"top": 1}, "Half-2": {"top": 2}},
    }
    assert Grade.from_subscores([SubGrade(name="a", score=1, weight=0.1)] * 10).score == 1
    with pytest.raises(ValueError):
        SubGrade(name="not a name", score=1, weight=1)


def test_settings_come_from_three_places_as_people_save_them(tmp_path, monkeypatch):
    (tmp_path / "pyproject.toml").write_bytes(
        b'\xef\xbb\xbf[tool.hud]\r\nimage="i"\r\n[tool.tribranch]\r\nrepo="a"\r\nbash_timeout=1\r\n'
    )
    (tmp_path / ".env").write_bytes(
        b"\xef\xbb\xbfREPO_URL = b\r\n\r\ntribranch_keep=x, y/\r\nexport TRIBRANCH_BASH_TIMEOUT=2\r\n"
    )
    monkeypatch.setenv("TRIBRANCH_BASH_TIMEOUT", "3")
    found = Settings.load(tmp_path)
    assert (found.image, found.repo, found.keep, found.bash_timeout) == ("i", "b", ("x", "y"), 3)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("pyproject.toml", b"[tool.tribranch]\nsetpu = 'x'", "unknown key 'setpu'. Did you mean 'setup'"),
        ("pyproject.toml", b"[tool.tribranch]\nkeep = ['../x']", "inside the workspace"),
        ("pyproject.toml", b"[tool", "not valid TOML"),
        (".env", b"TRIBRANCH_SANDBX=docker", "unknown key 'sandbx'"),
        (".env", b"FOLDER_NAME=../x", "one folder"),
        (".env", "A=b".encode("utf-16"), "not UTF-8"),
    ],
)
def test_bad_settings_name_their_cause(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(UsageError, match=message):
        Settings.load(tmp_path)
