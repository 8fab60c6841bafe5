"""One-off commands, for tools of your own."""

import os
from collections.abc import Callable

from anyio import to_thread

from tribranch import current_episode

MAX_CHARACTERS = 16_000


def maybe_truncate(content: str, truncate_after: int | None = MAX_CHARACTERS) -> str:
    """Cut the middle out of a long text."""
    if not truncate_after or len(content) <= truncate_after:
        return content
    head = content[: truncate_after // 2]
    tail = content[-(truncate_after - truncate_after // 2) :]
    return f"{head}\n[truncated: {len(content) - truncate_after:,} characters are left out]\n{tail}"


def demote() -> None:
    """Become the agent's user. For a `preexec_fn` of a process that a tool starts on the host."""
    if os.geteuid() == 0:
        os.setgroups([])
        os.setgid(1000)
        os.setuid(1000)


async def run(
    cmd: str,
    timeout: float | None = 120.0,
    truncate_after: int | None = MAX_CHARACTERS,
    preexec_fn: Callable[[], None] | None = demote,
) -> tuple[int, str, str]:
    """Run a command in the sandbox. It always runs as the agent's user, whatever `preexec_fn` is."""
    done = await to_thread.run_sync(current_episode().run, cmd, timeout or 86_400)
    if done.exit_code == 124:
        raise TimeoutError(f"The command timed out after {timeout} seconds.")
    return (
        done.exit_code,
        maybe_truncate(done.stdout, truncate_after),
        maybe_truncate(done.stderr, truncate_after),
    )
