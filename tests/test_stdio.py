"""`tribranch serve` on stdio: the HUD 0.5 wire, and what is left when it ends."""

import json
import os
import signal
import sys
import uuid

import anyio
import pytest
from fastmcp import Client
from fastmcp.client.transports import StdioTransport
from mcp import MCPError

from support import FIX, OFFLINE, ROOT, SHAPES_TASK, processes, sh, until


def connect(project, *command, mode="legacy"):
    program, *arguments = command or ("tribranch", "serve")
    return Client(
        StdioTransport(program, arguments, dict(os.environ), str(project.path), keep_alive=False), mode=mode
    )


@pytest.mark.anyio
@pytest.mark.parametrize(("mode", "command"), [("legacy", ()), ("auto", (sys.executable, "env.py"))])
async def test_an_episode_on_the_wire(project, mode, command):
    project.write({"tasks/__init__.py": "from . import shapes\n"})
    async with connect(project, *command, mode=mode) as client:
        assert [tool.name for tool in await client.list_tools()] == ["bash", "editor"]
        (prompt,), (resource,) = await client.list_prompts(), await client.list_resources()
        assert (prompt.name, prompt.description) == ("coding:shapes", "[Setup] Areas.")
        assert (str(resource.uri), resource.description) == ("coding:shapes", "[Evaluate] Areas.")
        assert (await client.call_tool("bash", {"command": "ls | wc -l"})).content[0].text == "0"
        with pytest.raises(MCPError, match="task error: Unknown ref 'tets'"):
            await client.get_prompt("coding:shapes", {"test": "tets"})
        assert (
            "Multiply"
            in (await client.get_prompt("coding:shapes", {"hints_enabled": "true"})).messages[0].content.text
        )
        await client.call_tool("bash", {"command": FIX})
        await client.call_tool("_hud_submit", {"scenario": "shapes", "answer": "done"})
        grade = json.loads((await client.read_resource("coding:shapes"))[0].text)
        assert (grade["reward"], grade["info"]["fail_to_pass"]) == (1, {"passed": 2, "total": 2})
        with pytest.raises(MCPError, match="No episode is running"):
            await client.read_resource("coding:shapes")


@pytest.mark.anyio
async def test_watch_reloads_tasks_and_survives_a_broken_one(project):
    async with connect(project, "tribranch", "serve", "--watch") as client:
        project.write({"tasks/shapes.py": "def broken(:"})
        await anyio.sleep(0.5)
        assert len(await client.list_prompts()) == 1
        with anyio.fail_after(60):
            while (await client.list_prompts())[0].name != "coding:forms":
                project.write(
                    {"tasks/shapes.py": SHAPES_TASK.replace('scenario("shapes")', 'scenario("forms")')}
                )
                await anyio.sleep(0.5)
        assert (await client.get_prompt("coding:forms")).messages


@pytest.mark.parametrize("ending", [None, signal.SIGTERM, signal.SIGKILL])
def test_nothing_outlives_the_server(project, ending):
    marker = f"sleep 9{uuid.uuid4().int % 10**8}"
    hook = "print('noise')\nfrom env import env\nenv.shutdown(lambda: open('ended', 'w').close())\n"
    with project.write({"tasks/hook.py": hook}).start("tribranch", "serve") as server:
        hello = {
            "protocolVersion": "2025-06-18",
            "capabilities": {},
            "clientInfo": {"name": "t", "version": "1"},
        }
        call = {"name": "bash", "arguments": {"command": f"setsid {marker} & {marker}"}}
        for number, (method, params) in enumerate(
            [("initialize", hello), ("prompts/get", {"name": "coding:shapes"}), ("tools/call", call)]
        ):
            print(
                json.dumps({"jsonrpc": "2.0", "id": number, "method": method, "params": params}),
                file=server.stdin,
                flush=True,
            )
            if params is not call:
                assert "result" in json.loads(server.stdout.readline())
        until(lambda: len(processes(marker)) == 2)
        server.send_signal(ending) if ending else server.stdin.close()
        assert server.wait(60) == (-9 if ending == signal.SIGKILL else 0)
    until(lambda: not processes(marker))
    assert (project.path / "ended").exists() == (ending != signal.SIGKILL)


def hud_reward(python, folder, command, *server):
    output = sh(
        *OFFLINE, python, ROOT / "tests/peers/hud5.py", "shapes", command, *server, cwd=folder, timeout=300
    )
    return json.loads(output.splitlines()[-1])


def test_the_real_hud_client(project, peer):
    assert [hud_reward(peer("hud5"), project.path, work, "tribranch", "serve") for work in ("true", FIX)] == [
        0,
        1,
    ]


def test_the_real_hud_client_on_the_image(project, peer, image):
    assert [
        hud_reward(peer("hud5"), project.path, work, "docker", "run", "--rm", "-i", image)
        for work in ("true", FIX)
    ] == [0, 1]


@pytest.mark.slow
def test_local_test_script(samples):
    assert samples.cli(sys.executable, "local_test.py").stdout.endswith("reward: 1.0\n")
