"""The result of a command, wherever it ran, and running one on the host."""

import enum
import subprocess
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple, Self

from tribranch.base.text import tail
from tribranch.errors import SandboxError


class Exit(enum.IntEnum):
    TIMED_OUT = 124
    KILLED = 137


class Printed(str):
    """What a command printed, as text. `data` has the bytes that were kept, and `size` counts them all."""

    data: bytes
    size: int

    @classmethod
    def of(cls, data: bytes, size: int = 0) -> Self:
        text = data.decode(errors="replace")
        printed = cls(_cut(text, len(text), size) if size > len(data) else text)
        printed.data = data
        printed.size = size or len(data)
        return printed

    def text(self, limit: int | None = None) -> str:
        """If it is over `limit` characters, its head and its tail."""
        return str(self) if limit is None or len(self) <= limit else _cut(self, limit, self.size)


def _cut(text: str, limit: int, size: int) -> str:
    return f"{text[: limit // 2]}\n[output truncated: {size:,} bytes in all]\n{text[-(limit // 2) :]}"


class CommandResult(NamedTuple):
    """A failed command is a result. Only a dead sandbox is an exception."""

    exit_code: int
    """124 for a command that timed out."""
    stdout: Printed
    """What it printed, as text. `stdout.data` has the bytes."""
    stderr: Printed = Printed.of(b"")
    """The same for its errors."""

    @property
    def status(self) -> int | None:
        """The exit code, or None if we gave up waiting. That tells a timeout from a command's own 124."""
        return None if self.exit_code is Exit.TIMED_OUT else self.exit_code

    @property
    def output(self) -> Printed:
        """All that a shell's command printed, for there both streams are one."""
        return self.stdout


def on_host(*argv: str | Path, timeout: float = 900, check: bool = True, **options: Any) -> CommandResult:
    """Run one of the host's own tools. The options are those of `subprocess.run`."""
    try:
        done = subprocess.run(argv, capture_output=True, timeout=timeout, **{"input": b"", **options})
    except subprocess.TimeoutExpired:
        raise SandboxError(f"`{argv[0]}` did not finish on this machine within {timeout:g} s.") from None
    if done.returncode < 0 or done.returncode == Exit.KILLED:
        raise SandboxError(f"`{argv[0]}` was killed on this machine.")
    result = CommandResult(done.returncode, Printed.of(done.stdout), Printed.of(done.stderr))
    if check and result.exit_code:
        raise SandboxError(f"`{argv[0]}` failed on this machine: {tail(result.stderr, 2)}")
    return result


def each_after(flag: str, values: Iterable[str]) -> list[str]:
    """The arguments for a flag that is given once for each value."""
    words = []
    for value in values:
        words += [flag, value]
    return words
