"""Run by hud 0.6's own interpreter: COMMAND SERVER... Starts the server, plays `shapes`, and prints the reward."""

import asyncio
import json
import os
import subprocess
import sys

os.environ.update(
    HUD_TELEMETRY_ENABLED="false",
    HUD_SKIP_VERSION_CHECK="1",
    HUD_CLI_ANALYTICS_ENABLED="false",
    HUD_API_KEY="",
)
os.environ.update(FASTMCP_CHECK_FOR_UPDATES="off")


async def main(command, *server):
    from hud import Runtime, Task
    from hud.agents.base import Agent

    class Scripted(Agent):
        async def __call__(self, run):
            await (await run.client.open("mcp")).call_tool("bash", {"command": command})

    with open("remote_tasks.json") as taskset:
        task = Task(**json.load(taskset)[0])
    with subprocess.Popen(server, stdout=subprocess.PIPE, text=True) as process:
        try:
            port = process.stdout.readline().strip().removeprefix("HUD_SERVE_PORT=")
            job = await task.run(Scripted(), runtime=Runtime(f"tcp://127.0.0.1:{port}"))
        finally:
            process.terminate()
    print(json.dumps(job.reward))


asyncio.run(main(*sys.argv[1:]))
