"""An agent that is a program: it runs in the sandbox with its own tools, no network and no key."""

import math
import re
import signal
import threading
from contextlib import AsyncExitStack

import anyio

from tribranch.agents.attempt import Attempt
from tribranch.agents.gateway import Gateway
from tribranch.agents.gateway_server import Address, serve_gateway
from tribranch.agents.programs import Installed, Program
from tribranch.agents.providers import Endpoint
from tribranch.agents.wires import Reply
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
_WAIT_FOR_THE_GATEWAY = {
    "API_FORCE_IDLE_TIMEOUT": "0",
    "CLAUDE_STREAM_FIRST_BYTE_TIMEOUT_MS": "7200000",
    "CLAUDE_STREAM_IDLE_TIMEOUT_MS": "7200000",
}
"""Claude Code, under whatever command, would hang up on five minutes of silence. The gateway judges that."""
_SENT_BY_ANOTHER = (
    signal.SIGHUP,
    signal.SIGINT,
    signal.SIGQUIT,
    signal.SIGKILL,
    signal.SIGTERM,
    signal.SIGUSR1,
    signal.SIGUSR2,
)
_DESTRUCTIVE = re.compile(r"\b(p?kill|killall5?|killpg|rm|rmtree)\b")


class CommandAgent:
    def __init__(self, program: Program, installed: Installed, endpoint: Endpoint | None) -> None:
        self.mounts = installed.mounts
        self.digest = installed.digest
        self._command = installed.command
        self._program = program
        self._endpoint = endpoint

    async def __call__(self, attempt: Attempt) -> str | None:
        sandbox = await attempt.episode.in_turn(lambda workspace, _: workspace.sandbox)
        if attempt.episode.settings.network and not self._endpoint:
            attempt.spends_unseen()
        async with AsyncExitStack() as stack:
            gateway = None
            if self._endpoint:
                gateway = await stack.enter_async_context(Gateway(attempt, self._endpoint))
            address = await stack.enter_async_context(serve_gateway(attempt, gateway, tools=True))
            port = await stack.enter_async_context(tunnel(sandbox, address.port))
            done = await self._run(sandbox, self._variables(address, port), attempt.prompt)
            if gateway:
                await gateway.settle()
        await _note_stop_reason(attempt, sandbox, gateway, done.exit_code)
        was_never_asked = gateway and not attempt.steps
        if was_never_asked or (done.exit_code and attempt.stop_reason == "done"):
            when = "with no reply from the model" if was_never_asked else f"after {attempt.steps} steps"
            said = tail(f"{done.stdout}\n{done.stderr}".strip(), 12)
            raise ModelError(f"The agent's program ended with exit code {done.exit_code}, {when}:\n{said}")
        if gateway and gateway.last:
            return gateway.last.text
        return done.stdout.text(30_000).strip() or None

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
            **_WAIT_FOR_THE_GATEWAY,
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


async def _note_stop_reason(
    attempt: Attempt, sandbox: Sandbox, gateway: Gateway | None, exit_code: int
) -> None:
    if sandbox.quotas.is_disk_full:
        attempt.stop_reason = "disk"
    elif exit_code == Exit.KILLED and await in_thread(sandbox.quotas.ran_out_of_memory):
        attempt.stop_reason = "memory"
    elif gateway:
        gateway.conclude()
        if gateway.last and _was_ended_by_the_model(exit_code, attempt, gateway.last):
            attempt.stop_reason = "killed"


def _was_ended_by_the_model(exit_code: int, attempt: Attempt, last: Reply) -> bool:
    """Nothing else runs in the sandbox, so a signal from another process is the doing of the model's commands.

    Any other failure is the program's own, unless it came during a command that ends processes or removes files.
    """
    # A program that offers no tools finds its commands in the model's text.
    is_textual = not attempt.tools
    if exit_code - 128 in _SENT_BY_ANOTHER:
        return is_textual or attempt.has_called
    commands = [last.text] if is_textual else []
    for call in last.calls:
        commands += map(str, call.arguments.values())
    return bool(exit_code) and any(map(_DESTRUCTIVE.search, commands))
