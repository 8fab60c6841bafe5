"""Running git, through GitPython, on repositories that Tribranch trusts. It never runs on an agent's `.git`."""

import os
import re
import signal
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from tribranch.base import cache
from tribranch.errors import SandboxError, TaskError

RAW_BYTES = "* -text -ident -filter -working-tree-encoding !diff\n"
"""For info/attributes, which outranks a tree's own: files are the bytes that were committed."""

LONG = 3600
"""Seconds after which any git command is given up."""
_REPOSITORY_VARIABLES = re.compile(
    r"GIT_(DIR|WORK_TREE|INDEX_FILE|COMMON_DIR|NAMESPACE|DIFF_OPTS|\w*OBJECT\w*)"
)
# A submission may hold names such as GIT~1, which are only special on Windows.
_CONFIGURATION = {"core.excludesFile": os.devnull, "core.protectNTFS": "false"}
_ISOLATED = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_CONFIG_COUNT": str(len(_CONFIGURATION)),
    **{f"GIT_CONFIG_KEY_{number}": key for number, key in enumerate(_CONFIGURATION)},
    **{f"GIT_CONFIG_VALUE_{number}": value for number, value in enumerate(_CONFIGURATION.values())},
    **{f"GIT_{who}_NAME": "Tribranch" for who in ("AUTHOR", "COMMITTER")},
    **{f"GIT_{who}_EMAIL": "tribranch@localhost" for who in ("AUTHOR", "COMMITTER")},
    **{f"GIT_{who}_DATE": "946684800 +0000" for who in ("AUTHOR", "COMMITTER")},
}
_KILLED = ("died of signal 9", "died of signal 15")
_NO_ANSWER = re.compile(
    r"(?i)could not resolve|failed to connect|unable to (connect|look up)|connection (refused|reset|closed|timed out)"
    r"|network is unreachable|empty reply|early EOF|RPC failed|too slow|returned error: (5\d\d|429|408)"
)


class GitError(TaskError):
    """git refused. The message is git's own."""


class Unreachable(GitError):
    """A server gave no answer, as opposed to a refusal."""

    may_pass = True


class GitTimeout(Unreachable):
    """git was still at work, or still waiting, when its time was up."""


def git(
    folder: Path,
    *arguments: str | Path,
    stdin: bytes = b"",
    variables: Mapping[str, str] | None = None,
    as_user: bool = False,
    allow: int = 0,
    timeout: float | None = None,
) -> bytes:
    """Run git, blind to the user's configuration unless `as_user`. The status `allow` is no failure.

    With a `timeout` it has no terminal to ask questions on, and its transport ends when it does.
    """
    try:
        from git import Git
    except ImportError:  # which is how GitPython says that it found no git
        raise TaskError("git is not installed. Install it with your system's package manager.") from None
    own = {**({} if as_user else _ISOLATED), "GIT_TERMINAL_PROMPT": "0", **(variables or {})}
    # Inside a git hook, GIT_DIR and its like name the user's repository. GitPython can only add variables.
    inherited = filter(_REPOSITORY_VARIABLES.fullmatch, os.environ)
    command = ["git", "-C", *map(str, (folder, *arguments))]
    if unset := [f"-u{name}" for name in inherited if name not in own]:
        command = ["env", *unset, *command]
    process = Git().execute(
        command, istream=subprocess.PIPE, as_process=True, env=own, start_new_session=bool(timeout)
    )
    try:
        output, errors = process.communicate(stdin, timeout=timeout or LONG)
    except subprocess.TimeoutExpired:
        raise GitTimeout(f"git did not finish within {timeout or LONG:g} s.") from None
    finally:
        if process.returncode is None:
            with suppress(ProcessLookupError):
                (os.killpg if timeout else os.kill)(process.pid, signal.SIGKILL)
    if process.returncode not in (0, allow):
        raise _error(process.returncode, without_credentials(errors.decode(errors="replace").strip())[-2000:])
    return bytes(output)


def _error(status: int, message: str) -> GitError | SandboxError:
    """Callers take a GitError for an answer, such as "no such commit". A fault of the machine is none."""
    if status < 0 or any(line.endswith(_KILLED) for line in message.splitlines()):
        return SandboxError("git was killed on this machine. Try again.")
    if message.endswith("No space left on device") or cache.is_disk_full():
        return SandboxError(f"git found the disk full. Make room on it.\n{message}")
    return Unreachable(message) if _NO_ANSWER.search(message) else GitError(message)


def init(folder: Path, *options: str, like: str = "") -> None:
    """A new repository, whose object format is that of the object id `like`."""
    algorithm = "sha256" if len(like) == 64 else "sha1"
    git(folder, "init", "-q", "--template=", f"--object-format={algorithm}", *options)
    info = folder / ("info" if "--bare" in options else ".git/info")
    info.mkdir()
    (info / "attributes").write_text(RAW_BYTES)


def without_credentials(text: str) -> str:
    return re.sub(r"(?<=://)[^/@\s]+@", "", text)


def read_config(folder: Path, *where: str | Path) -> dict[str, str]:
    """The values in a `--file` or a `--blob`, or none if it is malformed. Its includes are not followed."""
    try:
        items = split(git(folder, "config", "--no-includes", "--list", "-z", *where))
    except GitError:
        return {}
    entries = (item.partition("\n") for item in items)
    return {key: value for key, _, value in entries}


def split(output: bytes) -> list[str]:
    """The fields of git's `-z` output."""
    return os.fsdecode(output).split("\0")[:-1]


def join(paths: list[str]) -> bytes:
    return os.fsencode("".join(f"{path}\0" for path in paths))
