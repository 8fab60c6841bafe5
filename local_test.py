#!/usr/bin/env python3
"""Try the environment as an MCP client would: list its tools, run a command, play a scenario to its grade.

    python local_test.py                                    a local server
    python local_test.py --image IMAGE                      the image on its own
    python local_test.py --url http://127.0.0.1:8765/mcp    a running `tribranch serve --http`, with TRIBRANCH_TOKEN

Edit `work` to try a solution of your own.
"""

import argparse
import asyncio
import json
import os
import sys
from pathlib import Path
from typing import Any

from fastmcp import Client
from fastmcp.client.transports import StdioTransport
from mcp import MCPError

FIX_THE_SAMPLE = "sed -i 's/str(content)/json.dumps(content)/; s/^import sys/import json, sys/' server.py"


async def work(client: Client[Any], scenario: str) -> None:
    """What the agent does."""
    await bash(client, "ls")
    if scenario == "coding:sample-json-bug":
        await bash(client, FIX_THE_SAMPLE)


async def bash(client: Client[Any], command: str) -> None:
    result = await client.call_tool("bash", {"command": command})
    print(f"$ {command}\n{text(result.content[0])}")


async def play(client: Client[Any], name: str | None) -> None:
    async with client:
        print("tools:", ", ".join(tool.name for tool in await client.list_tools()))
        scenarios = [prompt.name for prompt in await client.list_prompts()]
        print("scenarios:", ", ".join(scenarios))
        if not scenarios:
            return
        scenario = f"coding:{name.removeprefix('coding:')}" if name else scenarios[0]
        print(f"\n{text((await client.get_prompt(scenario)).messages[0].content)}")
        await work(client, scenario)
        grade = json.loads(text((await client.read_resource(scenario))[0]))
        print(grade["info"].get("reason", ""), f"reward: {grade['reward']}", sep="\n")


def text(block: Any) -> str:
    return str(block.text)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--scenario", help="by default, the first")
    parser.add_argument("--image")
    parser.add_argument("--url")
    parser.add_argument("--token", default=os.environ.get("TRIBRANCH_TOKEN"))
    options = parser.parse_args()

    command = (
        ["docker", "run", "--rm", "-i", options.image]
        if options.image
        else [sys.executable, "-m", "tribranch", "serve"]
    )
    server = StdioTransport(
        command[0], command[1:], dict(os.environ), str(Path(__file__).parent), keep_alive=False
    )
    try:
        asyncio.run(
            play(Client(options.url, auth=options.token) if options.url else Client(server), options.scenario)
        )
    except (MCPError, RuntimeError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
