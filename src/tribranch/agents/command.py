"""An agent that is a program: it runs in the sandbox with its own tools, no network and no key."""

import math
import threading
from contextlib import AsyncExitStack

import anyio

from tribranch.agents.attempt import Attempt
from tribranch.agents.door import Address, door
from tribranch.agents.gateway import Gateway
from tribranch.agents.programs import Installed, Program
from tribranch.agents.providers import Endpoint
from tribranch.base.command import CommandResult, Exit
from tribranch.base.concurrency import in_thread
from tribranch.base.text import tail
from tribranch.errors import ModelError
from tribranch.sandbox.base import Sandbox
from tribranch.sandbox.process import run
from tribranch.sandbox.tunnel import tunnel

_PROMPT_FILE = "/tmp/prompt.txt"
_START = f'cat >{_PROMPT_FILE} && exec /bin/bash -c "$1" <{_PROMPT_FILE}'
_DUMMY_KEY = "no-key-is-needed"


class CommandAgent:
    def __init__(self, program: Program, installed: Installed, endpoint: Endpoint | None) -> None:
        self.mounts, self.digest = installed.mounts, installed.digest
        self._command, self._program, self._endpoint = installed.command, program, endpoint

    async def __call__(self, attempt: Attempt) -> str | None:
        sandbox = await attempt.episode.in_turn(lambda workspace, _: workspace.sandbox)
        async with AsyncExitStack() as stack:
            gateway = (
                await stack.enter_async_context(Gateway(attempt, self._endpoint)) if self._endpoint else None
            )
            address = await stack.enter_async_context(door(attempt, gateway, tools=True))
            port = await stack.enter_async_context(tunnel(sandbox, address.port))
            try:
                done = await self._run(sandbox, self._variables(address, port), attempt.prompt)
            finally:
                if self._program.api and attempt.is_overdue and not attempt.steps:
                    attempt.stop(
                        ModelError("The agent's program used up its time before the model had replied once.")
                    )
        if sandbox.quotas.is_disk_full:
            attempt.stop_reason = "disk"
        elif done.exit_code == Exit.KILLED and await in_thread(sandbox.quotas.ran_out_of_memory):
            attempt.stop_reason = "memory"
        elif gateway:
            gateway.conclude()
        is_idle = self._program.api and not attempt.steps
        if (done.exit_code or is_idle) and attempt.stop_reason == "done":
            said = tail(f"{done.stdout}\n{done.stderr}".strip(), 12)
            raise ModelError(
                f"The agent's program ended with exit code {done.exit_code}, after {attempt.steps} steps:\n{said}"
            )
        return gateway.last.text if gateway and gateway.last else done.stdout.text(30_000).strip() or None

    def _variables(self, address: Address, port: int) -> dict[str, str]:
        url = address.url(port)
        return {
            "ANTHROPIC_BASE_URL": url,
            "ANTHROPIC_API_KEY": _DUMMY_KEY,
            "OPENAI_BASE_URL": f"{url}/v1",
            "OPENAI_API_BASE": f"{url}/v1",
            "OPENAI_API_KEY": _DUMMY_KEY,
            "TRIBRANCH_MODEL": self._endpoint.model if self._endpoint else "",
            "TRIBRANCH_MCP_URL": f"{url}/mcp" if address.has_tools else "",
            "TRIBRANCH_PROMPT_FILE": _PROMPT_FILE,
            **self._program.variables,
        }

    async def _run(self, sandbox: Sandbox, variables: dict[str, str], prompt: str) -> CommandResult:
        """It runs outside the episode's queue, where its calls of the project's tools will wait their turn."""
        settings = [f"{name}={value}" for name, value in variables.items()]
        argv = ["/usr/bin/env", *settings, "/bin/bash", "-c", _START, "agent", self._command]
        cancel = threading.Event()
        try:
            return await in_thread(
                lambda: run(
                    sandbox, argv, timeout=math.inf, stdin=prompt.encode(errors="replace"), cancel=cancel
                )
            )
        except anyio.get_cancelled_exc_class():
            cancel.set()
            with anyio.CancelScope(shield=True):
                await in_thread(sandbox.end_processes)
            raise
