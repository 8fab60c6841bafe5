"""`tribranch shell`: a person at the agent's own bash tool."""

import contextlib
import os
import sys

from anyio.from_thread import start_blocking_portal

from tribranch.base.command import on_host
from tribranch.cli.display import say
from tribranch.cli.reports import show_outcome
from tribranch.project.environment import Environment
from tribranch.project.taskset import ScenarioCall


def work_on(env: Environment, task: ScenarioCall) -> None:
    if sys.stdin.isatty():
        import readline  # noqa: F401  (importing it gives `input` history and line editing)

    with (
        start_blocking_portal() as portal,
        portal.wrap_async_context_manager(env.running()),
        portal.wrap_async_context_manager(env.episode(task.scenario, **task.args)) as episode,
    ):
        say(
            f"{episode.prompt}\nEach command goes to the agent's bash tool. `exit` or Ctrl-D grades your work."
        )
        while (command := _read_command()) is not None:
            call = portal.start_task_soon(episode.call_tool, "bash", {"command": command})
            try:
                if output := call.result():
                    say(output)
            except KeyboardInterrupt:
                call.cancel()
        show_outcome(portal.call(episode.grade))


def _read_command() -> str | None:
    """As many lines as bash needs. None means that the user is done."""
    lines: list[str] = []
    with contextlib.suppress(EOFError):
        while not lines or _is_unfinished("\n".join(lines)):
            prompt = "> " if lines else "$ "
            try:
                lines.append(input(prompt if sys.stdin.isatty() else ""))
            except KeyboardInterrupt:
                print()
                lines.clear()
    command = "\n".join(lines)
    return None if not lines or command.strip() == "exit" else command


def _is_unfinished(command: str) -> bool:
    """`bash -n` parses, and runs nothing."""
    parsed = on_host("bash", "-n", input=os.fsencode(f"{command}\n"), env={"LC_ALL": "C"}, check=False)
    return command.endswith("\\") or any(
        words in parsed.stderr for words in ("unexpected EOF", "end of file", "end-of-file")
    )
