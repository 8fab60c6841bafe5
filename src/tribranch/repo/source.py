"""Reaching a user's repository, and deciding who gets the token."""

import re
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from tribranch.base import cache
from tribranch.base.command import each_after
from tribranch.repo.git import GitTimeout, git

TOKEN = "CODING_GITHUB_TOKEN"
PATIENCE = 15.0
"""Seconds to wait for a first answer from a server that a task can do without, such as a submodule's."""
_SILENT_FOR = 600
_HELPER = f'!f() {{ echo username=x-access-token; echo "password=${TOKEN}"; }}; f'
_SERVER = re.compile(r"(?:([\w+.-]+)://(?:[^/?#]*@)?|[\w.-]+@)(\[[\da-fA-F:.]+\]|[\w.-]+)(:\d+)?")


def is_url(source: str) -> bool:
    return bool(re.match(r"[\w+.-]+://|[\w.-]+@[\w.-]+:", source))


def is_remote(source: str) -> bool:
    return is_url(source) and not source.startswith("file://")


def absolute(source: str, folder: Path) -> str:
    """A URL as it is, and a path as seen from `folder`."""
    return source if is_url(source) else str((folder / Path(source).expanduser()).resolve())


@dataclass(frozen=True)
class Token:
    value: str | None = field(repr=False)
    own: str
    """The project's own repository. The token is for its host and for github.com."""

    @property
    def options(self) -> list[str]:
        """git matches the hosts itself, so the rule also holds after a redirect or an `insteadOf`.

        The empty helper turns off the user's own, one of which might store the token.
        """
        if not self.value:
            return []
        hosts = ["https://github.com"]
        if own := _SERVER.match(self.own):
            scheme, host, port = own.groups("")
            hosts.append(f"{scheme}://{host}{port}" if scheme in ("http", "https") else f"https://{host}")
        settings = []
        for host in hosts:
            settings += [f"credential.{host}.helper=", f"credential.{host}.helper={_HELPER}"]
        return each_after("-c", settings)


def ask_source(
    folder: Path,
    command: Iterable[str],
    source: str,
    rest: Iterable[str],
    token: Token,
    *,
    stdin: bytes = b"",
    variables: Mapping[str, str] | None = None,
    timeout: float | None = None,
) -> bytes:
    """Run git on a user's repository. The token goes by variable, so it is in no argument and no configuration."""
    own = {**(variables or {}), TOKEN: token.value or ""}
    words = [*token.options, *command, "--", source, *rest]
    return git(folder, *words, stdin=stdin, variables=own, as_user=True, timeout=timeout)


def check_answers(folder: Path, url: str, token: Token, variables: Mapping[str, str] | None = None) -> None:
    """Raise unless the repository answers soon. A silent host is remembered, so no other process waits for it."""
    server = _SERVER.match(url)
    mark = cache.folder("silent") / cache.key(server.groups()[1:] if server else url)
    if mark.exists() and 0 <= time.time() - mark.stat().st_mtime < _SILENT_FOR:
        raise GitTimeout("Its host did not answer a few minutes ago.")
    try:
        ask_source(folder, ["ls-remote", "--heads"], url, [], token, variables=variables, timeout=PATIENCE)
    except GitTimeout:
        mark.touch()
        raise GitTimeout(f"Its host did not answer within {PATIENCE:g} s.") from None


def forget_silence() -> None:
    """A task cannot do without a host that was silent, so the next process waits for it again."""
    for mark in cache.folder("silent").iterdir():
        mark.unlink(missing_ok=True)
