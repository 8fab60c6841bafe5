"""Run by hud-python 0.5's own interpreter: SCENARIO COMMAND SERVER... Prints the reward."""

import asyncio
import json
import os
import sys

os.environ.update(
    HUD_TELEMETRY_ENABLED="false", HUD_SKIP_VERSION_CHECK="1", HUD_API_KEY="", FASTMCP_CHECK_FOR_UPDATES="off"
)


async def main(scenario, command, program, *arguments):
    import hud

    remote = hud.Environment("coding")
    remote.connect_mcp({"tribranch": {"command": program, "args": list(arguments), "env": dict(os.environ)}})
    async with hud.eval(remote(scenario), trace=False, quiet=True) as episode:
        await episode.call_tool("bash", command=command)
        await episode.submit("finished")
    print(json.dumps(episode.reward), flush=True)


asyncio.run(main(*sys.argv[1:]))
