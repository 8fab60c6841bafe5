"""Where this machine gets its packages, and its logins there. Only a sandbox that installs is told.

A sandbox has a HOME of its own, so it would pass over the user's settings and ask the public registries for the
names of private packages. Each language reads its own, and they are written to the sandbox's /tmp, which is not kept.
"""

import netrc
import os
import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Self
from urllib.parse import unquote, urlsplit

FOLDER = "/tmp/.registries"
VARIABLES_FILE = f"{FOLDER}/variables"
_URL = re.compile(r"https?://[^\s\"',|]+")
_LOGIN = re.compile(r"(https?://)[^/\s]+@")
_SHORTEST_TOKEN = 12
"""A shorter secret may be an ordinary word, so it is known only by its place in a URL."""


@dataclass(frozen=True)
class RegistrySettings:
    """What one language's installers are told."""

    variables: Mapping[str, str] = field(default_factory=dict)
    files: Mapping[str, str] = field(default_factory=dict)
    """By their paths in the sandbox, under FOLDER."""
    folders: Sequence[str] = ()
    """The machine's own folders of packages, to show in the same place."""
    urls: Sequence[str] = ()
    """Those in the files whose logins the installer seeks in ~/.netrc. Those in the variables always count."""
    tokens: Sequence[str] = ()
    """The secrets in the files. Those in the variables are known by their names."""


class _Login(NamedTuple):
    user: str
    password: str


@dataclass(frozen=True)
class Registries:
    files: dict[str, str]
    """By their paths in the sandbox. Bash reads VARIABLES_FILE, which points each installer to the others."""
    folders: dict[str, Path]
    secrets: tuple[str, ...]

    @classmethod
    def of(cls, languages: Iterable[RegistrySettings]) -> Self:
        variables: dict[str, str] = {}
        files: dict[str, str] = {}
        folders: dict[str, Path] = {}
        urls: list[str] = []
        tokens: list[str] = []
        for settings in languages:
            variables |= settings.variables
            files |= settings.files
            folders |= {folder: Path(folder) for folder in settings.folders}
            urls += settings.urls
            tokens += settings.tokens
        if logins := _logins(urls + urls_in(" ".join(variables.values()))):
            files[f"{FOLDER}/netrc"] = _as_netrc(logins)
            variables["NETRC"] = f"{FOLDER}/netrc"
        exports = [f"export {name}={shlex.quote(value)}\n" for name, value in variables.items()]
        files[VARIABLES_FILE] = "".join(exports)
        tokens += [login.password for login in logins.values()]
        tokens += tokens_in(variables)
        return cls(files, folders, _secrets(files.values(), tokens))

    def redacted(self, text: str) -> str:
        text = without_logins(text)
        for secret in self.secrets:
            text = text.replace(secret, "****")
        return text


def without_logins(text: str) -> str:
    """The user of `ssh://git@host` is part of the address, and stays."""
    return _LOGIN.sub(r"\1", text)


def urls_in(text: str) -> list[str]:
    return _URL.findall(text)


def tokens_in(settings: Mapping[str, str]) -> list[str]:
    return [value for key, value in settings.items() if key.lower().endswith(("password", "token", "_auth"))]


def variables_named(pattern: str, given: Mapping[str, str]) -> dict[str, str]:
    """Those that are set, and whose whole name matches."""
    named = {name: value for name, value in given.items() if re.fullmatch(pattern, name)}
    return {name: value for name, value in named.items() if value}


def user_folder() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")


def _logins(urls: list[str]) -> dict[str, _Login]:
    """By host. A repository can name any host, so ~/.netrc speaks only for those that the user has named."""
    stored = {}
    with suppress(OSError, netrc.NetrcParseError):
        stored = netrc.netrc(os.environ.get("NETRC") or Path.home() / ".netrc").hosts
    logins = {}
    for url in map(urlsplit, urls):
        host = url.hostname or ""
        if url.username and url.password:
            logins[host] = _Login(unquote(url.username), unquote(url.password))
        elif host in stored:
            user, _, password = stored[host]
            logins.setdefault(host, _Login(user, password or ""))
    return logins


def _as_netrc(logins: dict[str, _Login]) -> str:
    lines = [f"machine {host} login {user} password {word}\n" for host, (user, word) in logins.items()]
    return "".join(lines)


def _secrets(texts: Iterable[str], tokens: list[str]) -> tuple[str, ...]:
    in_urls = ["://" + found[0].removeprefix(found[1]) for found in _LOGIN.finditer("\n".join(texts))]
    long_tokens = [token for token in tokens if len(token) >= _SHORTEST_TOKEN]
    return (*in_urls, *long_tokens)
