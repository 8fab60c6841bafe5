"""The bash tool: how a command's output and status are shown to the agent."""

from tribranch import current_episode

from .base import CLIResult, ToolError, ToolResult

MAX_CHARACTERS = 30_000
MAX_COMMAND_CHARACTERS = 8_000_000


class BashTool:
    async def __call__(self, command: str | None = None, restart: bool = False) -> ToolResult:
        episode = current_episode()
        if restart:
            await episode.in_turn(lambda workspace, _: workspace.shell.restart())
            return ToolResult(system="The shell has been restarted.")
        if command is None:
            raise ToolError("No command was given.")
        if "\0" in command or len(command) > MAX_COMMAND_CHARACTERS:
            raise ToolError(
                f"A command has no NUL character, and at most {MAX_COMMAND_CHARACTERS:,} characters."
            )

        timeout = episode.settings.bash_timeout
        most_bytes = 4 * MAX_CHARACTERS
        reply = await episode.in_turn(
            lambda workspace, cancel: workspace.shell.run(command, timeout, most_bytes, cancel)
        )
        lines = [text.removesuffix("\n")] if (text := reply.output.text(MAX_CHARACTERS)) else []
        if reply.status is None:
            lines.append(f"[timed out after {timeout:g} s, and was ended; run long jobs in the background]")
        elif reply.status:
            lines.append(f"[exit code {reply.status}]")
        return CLIResult(output="\n".join(lines))
