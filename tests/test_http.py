"""`tribranch serve --http`, for trainers and for one agent."""

import json
import re
import signal
import sys
import time
from contextlib import contextmanager

import httpx
import pytest
from fastmcp import Client

from support import FIX, ROOT, read_json, until

HELLO = {
    "jsonrpc": "2.0",
    "id": 1,
    "method": "initialize",
    "params": {
        "protocolVersion": "2025-06-18",
        "capabilities": {},
        "clientInfo": {"name": "t", "version": "1"},
    },
}


@contextmanager
def server(project, *flags, **variables):
    with project.start("tribranch", "serve", "--http", "--port", "0", *flags, **variables) as process:
        try:
            url, token = process.stdout.readline().split()[-1], process.stdout.readline().split()[-1]
            with httpx.Client(
                base_url=url, headers={"Authorization": f"Bearer {token}"}, timeout=120
            ) as harness:
                yield harness, token
        finally:
            process.terminate()
        assert process.wait(60) == 0


def start(harness, **arguments):
    return harness.post("/episodes", json={"scenario": "shapes", "args": arguments})


@pytest.mark.slow
def test_the_servers_hints_go_to_a_trainer_that_gives_no_arguments(project):
    with server(project, "--hints") as (harness, _):
        assert "Multiply." in start(harness).json()["prompt"]
        assert "Multiply." not in start(harness, hints_enabled=False).json()["prompt"]


@pytest.mark.slow
@pytest.mark.anyio
async def test_episodes_are_private_and_offer_tools_only(project):
    with server(project) as (harness, token):
        for mode, work, reward in (("legacy", FIX, 1), ("auto", "true", 0)):
            episode = start(harness).json()
            async with Client(episode["mcp_url"], mode=mode) as agent:
                assert [tool.name for tool in await agent.list_tools()] == [
                    tool["name"] for tool in episode["tools"]
                ]
                assert not await agent.list_prompts() and not await agent.list_resources()
                await agent.call_tool("bash", {"command": work})
            assert httpx.post(f"{harness.base_url}/episodes/{episode['id']}/grade").status_code == 401
            assert (
                httpx.post(episode["mcp_url"], headers={"Origin": "https://elsewhere.example"}).status_code
                == 403
            )
            assert [harness.post(f"/episodes/{episode['id']}/grade").json()["reward"] for _ in range(2)] == [
                reward
            ] * 2
            assert harness.delete(f"/episodes/{episode['id']}").status_code == 204
            assert httpx.post(episode["mcp_url"]).status_code == 404

            async with Client(f"{harness.base_url}/mcp", auth=token, mode=mode) as hud:
                await hud.get_prompt("coding:shapes", {"validate_mode": "golden_pass"})
                assert json.loads((await hud.read_resource("coding:shapes"))[0].text)["reward"] == 1
        assert httpx.post(f"{harness.base_url}/mcp").status_code == 401
        assert harness.get("/scenarios").json()[0]["name"] == "shapes"
        assert (start(harness, nope=1).status_code, harness.post("/episodes", content="{").status_code) == (
            400,
            400,
        )
        broken = harness.post(f"/episodes/{start(harness, golden='idle').json()['id']}/grade")
        assert (broken.status_code, broken.json()["reward"], broken.json()["error"]["boundary"]) == (
            500,
            None,
            "task",
        )


@pytest.mark.slow
def test_the_limit_gives_429_and_idle_episodes_expire(project):
    with server(project, TRIBRANCH_MAX_EPISODES="1", TRIBRANCH_IDLE_TIMEOUT="3") as (harness, _):
        first = start(harness).json()
        assert start(harness).status_code == 429
        until(lambda: time.sleep(0.3) or start(harness).status_code == 201)
        assert harness.post(f"/episodes/{first['id']}/grade").status_code == 404


@pytest.mark.slow
@pytest.mark.anyio
async def test_one_scenario_is_presented_and_graded_at_the_end(project):
    with project.start("tribranch", "serve", "--http", "--port", "0", "--scenario", "shapes") as process:
        shown = "".join(iter(process.stdout.readline, "}\n"))
        assert "Mend area()" in shown
        async with Client(re.search(r'"url": "(.*)"', shown)[1]) as agent:
            await agent.call_tool("bash", {"command": FIX})
        process.send_signal(signal.SIGINT)
        assert process.stdout.read().endswith("reward: 1\n")


@pytest.mark.slow
def test_the_training_example(samples):
    assert (
        "advantages: [0.5, -0.5, 0.5, -0.5]"
        in samples.cli(sys.executable, ROOT / "docs/examples/rollouts.py").stdout
    )


@pytest.mark.slow
def test_plain_http_gives_tools_and_the_patch_and_keeps_a_run(project):
    def play(harness, work, **arguments):
        episode = f"{harness.base_url}/episodes/{start(harness, **arguments).json()['id']}"
        assert httpx.post(f"{episode}/tools/bash", json={"command": f"{work}echo hi"}).json() == {
            "output": "hi"
        }
        return episode

    with server(project, "--output", "run") as (harness, _):
        episode = play(harness, FIX + "printf '\\351' >latin;")
        assert httpx.post(f"{episode}/tools/bahs").json()["output"].startswith("Error: There is no tool")
        assert httpx.post(f"{episode}/tools/bash", json=[]).status_code == 400
        assert (
            "mcp-session-id"
            not in httpx.post(f"{episode}/mcp", json=HELLO, headers={"Accept": "*/*"})
            .raise_for_status()
            .headers
        )
        grade = harness.post(f"{episode}/grade", json={"answer": "Done."}).json()
        assert grade["reward"] == 1 and "+    return width * height" in grade["patch"]
        harness.delete(play(harness, "", hints_enabled=True))
        assert httpx.post(f"{harness.base_url}/episodes/none/tools/bash").status_code == 404
    with server(project, "--output", "run") as (harness, _):
        assert harness.post(play(harness, "") + "/grade").json()["patch"] == ""
    summary = read_json(project.path / "run/summary.json")
    assert (summary["graded"], summary["errored"], summary["mean_reward"]) == (2, 1, 0.5)
    assert read_json(project.path / "run/shapes/attempt_1/trajectory.json")["steps"][-1]["message"] == "Done."
    assert "rewards that changed: 0" in project.cli("tribranch", "regrade", "run", status=1).text
