"""What every backend promises. tests/test_sandbox_contract.py holds each of them to it."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Protocol, runtime_checkable

from tribranch.settings import HOME
from tribranch.task.runtime import Limits, Runtime

if TYPE_CHECKING:
    from tribranch.sandbox.process import Process

AGENT_UID = 1000
SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
TOOLS = "/opt/tribranch"
"""Where a sandbox finds the Python that has pytest."""


@dataclass(frozen=True)
class Layout:
    """What a new sandbox holds."""

    workdir: str
    runtime: Runtime
    limits: Limits
    tree: Path | None = None
    """A host folder whose files the workspace starts with. The sandbox cannot change it."""
    dependencies: Path | None = None
    """What `Backend.install` made."""
    role: Literal["agent", "tests", "setup"] = "agent"
    stop: threading.Event = field(default_factory=threading.Event)
    """Once set, whatever waits on the sandbox raises Stopped. This is how a deadline reaches a thread."""


class Sandbox(Protocol):
    layout: Layout
    copy_on_write: bool
    """Whether untouched files are the very files of `layout.tree`, inode and times included."""

    def spawn(self, argv: Sequence[str]) -> Process:
        """Start a process in the workspace, as the sandbox's user."""

    def control(self, script: str) -> None:
        """Run bash builtins as the sandbox's user, free of its limits. Raises if the sandbox is dead."""

    def end_processes(self) -> None:
        """Kill every process. The files stay, and new processes can start."""


@dataclass(frozen=True)
class Abilities:
    """What callers need to know of a backend, so that none of them tests its name."""

    uses_image: bool = False
    """Whether its sandboxes start from the project's Docker image."""
    in_server: bool = False
    """Whether its sandboxes share the server's container. It then has one workspace, and the server's network."""


class Backend(Protocol):
    name: str
    abilities: Abilities
    identity: str
    """Changes whenever the software that a sandbox offers does."""

    def open(self, layout: Layout) -> AbstractContextManager[Sandbox]:
        """A new sandbox. Leaving the context ends all that runs in it."""


@runtime_checkable
class Installer(Protocol):
    """A backend that runs `setup` on first use. For the others it was run when the image was built."""

    def install(self, layout: Layout, destination: Path) -> None:
        """Run `setup` on `layout.tree`, and save what survives of it."""


def variables(layout: Layout, path: str) -> dict[str, str]:
    """The whole environment of a sandbox. Nothing in it comes from the server's own."""
    programs = {"node_modules": ".bin"}
    kept = [f"{layout.workdir}/{name}/{programs.get(name, 'bin')}" for name in layout.runtime.keep]
    installed = {} if layout.role == "setup" else {"UV_NO_SYNC": "1"}
    return {
        "PATH": ":".join([*kept, f"{HOME}/.local/bin", path]),
        "HOME": HOME,
        "USER": "ubuntu",
        "SHELL": "/bin/bash",
        "LANG": "C.UTF-8",
        "TERM": "dumb",
        "PAGER": "cat",
        "GIT_EDITOR": "true",
        "GIT_TERMINAL_PROMPT": "0",
        **installed,
        **layout.runtime.variables,
    }


def bounds(limits: Limits, *, processes: bool = True, container: bool = False) -> str:
    """Bash that bounds a process and its children, and offers them to the OOM killer first."""
    memory, file_size = limits.max_memory_mb << 10, limits.max_file_mb << 10
    flags = ["-c 0", f"-f {file_size}"]
    if not container:
        flags += [f"-d {memory}", *[f"-u {limits.max_processes}"] * processes]
    commands = [*(f"ulimit {flag}" for flag in flags), "echo 1000 >/proc/self/oom_score_adj"]
    return f"{{ {'; '.join(commands)}; }} 2>/dev/null"
