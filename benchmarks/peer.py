"""Run by the peers' own interpreter. For each name read, it makes one call and prints the seconds that it took."""

import asyncio
import os
import sys
import time

os.environ.update(
    MSWEA_SILENT_STARTUP="1", MSWEA_GLOBAL_CONFIG_DIR=sys.argv[1], SWE_REX_LOG_STREAM_LEVEL="ERROR"
)


async def main():
    from minisweagent.environments.local import LocalEnvironment
    from swerex.runtime.abstract import BashAction, CreateBashSessionRequest
    from swerex.runtime.local import LocalRuntime

    mini = LocalEnvironment()
    rex = LocalRuntime()
    await rex.create_session(CreateBashSessionRequest())
    for name in sys.stdin:
        began = time.perf_counter()
        if name.strip() == "mini-swe-agent":
            mini.execute({"command": "echo hi"})
        else:
            await rex.run_in_session(BashAction(command="echo hi"))
        print(time.perf_counter() - began, flush=True)
    await rex.close()


asyncio.run(main())
