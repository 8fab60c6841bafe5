"""Reaching a user's repository, and deciding who gets the token."""

import re
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urljoin

from tribranch.base import cache
from tribranch.repo.git import GitError, GitTimeout, git

TOKEN = "CODING_GITHUB_TOKEN"
PATIENCE = 15.0
"""Seconds in which a server that a task can do without must begin to answer."""
_SILENT_FOR = 600
_HELPER = f'!f() {{ echo username=x-access-token; echo "password=${TOKEN}"; }}; f'
_SERVER = re.compile(r"(?:([\w+.-]+)://(?:[^/?#]*@)?|[\w.-]+@)(\[[\da-fA-F:.]+\]|[\w.-]+)(:\d+)?")
_TRACE = {"GIT_TRACE_CURL": "1", "GIT_TRACE_CURL_NO_DATA": "1", "GIT_TRACE_REDACT": "1"}
_MAX_REDIRECTS = 5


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
    def settings(self) -> list[str]:
        """For these hosts ours replaces the user's helpers, one of which might store the token."""
        hosts = ["https://github.com"]
        if own := _SERVER.match(self.own):
            scheme, host, port = own.groups("")
            hosts.append(f"{scheme}://{host}{port}" if scheme in ("http", "https") else f"https://{host}")
        return [f"credential.{host}.helper={helper}" for host in hosts for helper in ("", _HELPER)]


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
    """Run git on a user's repository. The token goes by variable, so it is in no argument and no configuration.

    Once git has sent a password, it offers it to wherever it is then redirected. So with a token it
    may follow no redirect, and is started again on the new address.
    """

    def run(url: str, words: Iterable[str], more: Mapping[str, str]) -> bytes:
        # The setting that names the URL outranks any of the user's.
        settings = [*token.settings, "http.followRedirects=false"] if token.value else []
        if token.value and re.fullmatch(r"https?://[^=]+", url):
            settings.append(f"http.{url}.followRedirects=false")
        options = [word for setting in settings for word in ("-c", setting)]
        own = {**(variables or {}), **more, TOKEN: token.value or ""}
        return git(folder, *options, *words, stdin=stdin, variables=own, as_user=True, timeout=timeout)

    def moved(url: str) -> str | None:
        try:
            run(url, ["ls-remote", "--heads", "--", url], _TRACE)
        except GitError as error:
            if found := re.search(r"(?i)Recv header: location: *(\S*)/info/refs\?", error.stderr):
                return (
                    new if re.match(r"https?://", new := urljoin(f"{url}/info/", found[1] or "/")) else None
                )
        return None

    for _ in range(_MAX_REDIRECTS):
        try:
            return run(source, [*command, "--", source, *rest], {})
        except GitError as error:
            if not (token.value and re.search(r"error: 30\d", error.stderr) and (new := moved(source))):
                raise
            source = new
    raise GitError("The server redirects without end.")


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
