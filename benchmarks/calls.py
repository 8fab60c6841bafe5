"""The cost of one tool call, and of a flood of output."""

import itertools
import os
import subprocess
import sys
import tracemalloc
from contextlib import AsyncExitStack
from functools import partial
from pathlib import Path

from fastmcp import Client
from fastmcp.client.transports import StdioTransport

from common import IMAGE, environments, fact, interleaved, row

PEERS = Path(__file__).parent.parent / ".ci/tools/bench/bin/python"
FLOOD = "yes 'a line of ordinary output' | head -c 500000000"
EMPTY_SERVER = """
from fastmcp import FastMCP
server = FastMCP()
@server.tool(output_schema=None)
async def bash(command: str) -> str:
    return "hi"
server.run(show_banner=False)
"""


async def in_process(project: Path, docker: bool) -> None:
    async with AsyncExitStack() as stack:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
        bash = stack.enter_context(subprocess.Popen(["bash"], **pipes))
        peers = stack.enter_context(
            subprocess.Popen([PEERS, Path(__file__).with_name("peer.py"), project], **pipes)
        )
        episodes = {
            name: await stack.enter_async_context(env.episode("task"))
            for name, env in environments(project, docker).items()
        }

        async def floor(command: str) -> None:
            bash.stdin.write(f"{command}; echo @END\n".encode())
            while not bash.stdout.read(1 << 16).endswith(b"@END\n"):
                pass

        async def peer(name: str) -> float:
            peers.stdin.write(f"{name}\n".encode())
            return float(peers.stdout.readline())

        async def ours(name: str, command: str) -> None:
            await episodes[name].call_tool("bash", command=command)

        def steps(command: str) -> dict:
            return {"bash on pipes": partial(floor, command)} | {
                name: partial(ours, name, command) for name in episodes
            }

        times = await interleaved(
            steps("echo hi") | {name: partial(peer, name) for name in ("mini-swe-agent", "SWE-ReX")}, 5, 20
        )
        for name in episodes:
            for other in ("bash on pipes", "mini-swe-agent", "SWE-ReX"):
                row(f"bash call, in process, {name}", times[name], other, times[other])
        times = await interleaved(steps(FLOOD), 3)
        for name in episodes:
            row(f"500 MB of output, {name}", times[name], "bash on pipes", times["bash on pipes"])
        tracemalloc.start()
        await ours("bwrap", FLOOD)
        fact("500 MB of output, peak allocation", f"{tracemalloc.get_traced_memory()[1] / 1e6:.1f} MB")
        tracemalloc.stop()


async def over_mcp(project: Path, docker: bool) -> None:
    async with AsyncExitStack() as stack:

        async def connect(*arguments: str) -> Client:
            variables = os.environ | {"TRIBRANCH_IMAGE": IMAGE}
            transport = StdioTransport(
                sys.executable, list(arguments), variables, str(project), False, Path(os.devnull)
            )
            return await stack.enter_async_context(Client(transport, mode="legacy"))

        async def call(client: Client, tool: str, arguments) -> None:
            result = await client.call_tool(tool, next(arguments))
            assert not result.content[0].text.startswith("Error")

        echo = itertools.repeat({"command": "echo hi"})
        file = "/home/ubuntu/project/p0/m0/f0.py"
        steps = {"an empty tool": partial(call, await connect("-c", EMPTY_SERVER), "bash", echo)}
        for name in ["bwrap", *["docker"] * docker]:
            client = await connect("-m", "tribranch", "serve", f"--sandbox={name}")
            await client.get_prompt("coding:task")
            await client.call_tool("bash", {"command": f"echo A >> {file}"})
            swaps = (
                {"command": "str_replace", "path": file, "old_str": old, "new_str": new}
                for old, new in itertools.cycle(["AB", "BA"])
            )
            steps[f"bash call over MCP, {name}"] = partial(call, client, "bash", echo)
            steps[f"editor view over MCP, {name}"] = partial(
                call, client, "editor", itertools.repeat({"command": "view", "path": file})
            )
            steps[f"editor edit over MCP, {name}"] = partial(call, client, "editor", swaps)
        times = await interleaved(steps, 10, 40)
    empty = times.pop("an empty tool")
    for what, seconds in times.items():
        row(what, seconds, "an empty tool", empty)
