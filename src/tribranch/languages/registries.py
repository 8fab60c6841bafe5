"""Where this machine gets its packages, and its logins there. Only a sandbox that installs is told.

A sandbox has a HOME of its own, so it would pass over the user's settings and ask the public registries for the
names of private packages. They are read here, and written to files in its /tmp, which is not kept.
"""

import configparser
import functools
import netrc
import os
import re
import shlex
import sys
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self
from urllib.parse import unquote, urlsplit

import tomli_w
import uv

from tribranch.base.command import on_host
from tribranch.base.text import read_text, read_toml
from tribranch.errors import UsageError

FOLDER = "/tmp/.registries"
VARIABLES_FILE = f"{FOLDER}/variables"
_VARIABLE = re.compile(
    r"UV_(DEFAULT_INDEX|INDEX|INDEX_URL|EXTRA_INDEX_URL|INDEX_\w+_(USERNAME|PASSWORD)|INSECURE_HOST)"
    r"|UV_(HTTP_RETRIES|HTTP_TIMEOUT|PYTHON_DOWNLOADS|PYTHON_INSTALL_MIRROR)"
    r"|(?i:npm_config_(registry|fetch_retries))|YARN_NPM_REGISTRY_SERVER"
    r"|GO(PROXY|PRIVATE|NOPROXY|SUMDB|NOSUMDB|INSECURE)|CARGO_(REGISTRIES_\w+|NET_RETRY)"
)
_PIP_KEYS = ("index-url", "extra-index-url", "find-links", "no-index", "trusted-host")
_UV_KEYS = ("index", "index-url", "extra-index-url", "find-links", "no-index", "allow-insecure-host")
_URL = re.compile(r"https?://[^\s\"',|]+")
_LOGIN = re.compile(r"(https?://)[^/\s]+@")
_SHORTEST_TOKEN = 12
"""A shorter secret may be an ordinary word, so it is known only by its place in a URL."""


@dataclass(frozen=True)
class Registries:
    files: dict[str, str]
    """By their paths in the sandbox. Bash reads VARIABLES_FILE, which points each installer to the others."""
    folders: dict[str, Path]
    """The machine's own folders of wheels, to show in the same place."""
    secrets: tuple[str, ...]

    @classmethod
    def of_machine(cls) -> Self:
        pip = _pip_settings()
        variables = _variables(pip)
        uv = _uv_settings(pip, variables)
        npm = _npm_settings()
        logins = _logins(_URL.findall(f"{tomli_w.dumps(uv)} {' '.join(variables.values())}"))
        files = {}
        if uv:
            files[f"{FOLDER}/uv/uv.toml"] = tomli_w.dumps(uv)
            variables["XDG_CONFIG_DIRS"] = FOLDER
        if npm:
            files[f"{FOLDER}/npmrc"] = "".join(f"{key}={value}\n" for key, value in npm.items())
            variables["NPM_CONFIG_USERCONFIG"] = f"{FOLDER}/npmrc"
        if logins:
            lines = [
                f"machine {host} login {user} password {word}\n" for host, (user, word) in logins.items()
            ]
            files[f"{FOLDER}/netrc"] = "".join(lines)
            variables["NETRC"] = f"{FOLDER}/netrc"
        exports = [f"export {name}={shlex.quote(value)}\n" for name, value in variables.items()]
        files[VARIABLES_FILE] = "".join(exports)
        folders = {link: Path(link) for link in uv.get("find-links", ()) if _has_files(link)}
        return cls(files, folders, _secrets(files.values(), logins, variables | npm))

    def redacted(self, text: str) -> str:
        text = without_logins(text)
        for secret in self.secrets:
            text = text.replace(secret, "****")
        return text


def without_logins(text: str) -> str:
    """The user of `ssh://git@host` is part of the address, and stays."""
    return _LOGIN.sub(r"\1", text)


def is_public(url: str) -> bool:
    """Whether this is Python's own index. To name it is to ask for the default one, which may be a mirror."""
    with suppress(ValueError):
        return urlsplit(url).hostname == _public_host()
    return False


@functools.cache
def _public_host() -> str | None:
    """That of the index which uv asks by default."""
    told = on_host(uv.find_uv_bin(), "pip", "install", "--help").stdout
    default = re.search(r"--default-index.*?<(https://[^>]+)>", told, re.S)
    return urlsplit(default[1]).hostname if default else ""


def read_pip_configuration(text: str) -> dict[str, str]:
    """The keys on indexes, as `pip install` sees them. Raises configparser.Error."""
    parser = configparser.RawConfigParser(strict=False)
    parser.read_string(text)
    found = {}
    for section in filter(parser.has_section, ("global", "install")):
        for key, value in parser.items(section):
            found[key.removeprefix("--").replace("_", "-")] = value
    return {key: found[key] for key in _PIP_KEYS if found.get(key)}


def read_npm_configuration(text: str) -> dict[str, str]:
    found = {}
    for line in text.splitlines():
        key, is_setting, value = line.partition("=")
        if is_setting and not key.lstrip().startswith(("#", ";")):
            found[key.strip()] = value.strip().strip("\"'")
    return found


def _user_folder() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")


def _system_files(name: str) -> list[Path]:
    return [Path(folder, name) for folder in (os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(":")]


def _has_files(link: str) -> bool:
    return os.path.isabs(link) and any(Path(link).glob("*"))


def _pip_settings() -> dict[str, str]:
    """In pip's order: a later file covers an earlier, and variables cover all."""
    named = os.environ.get("PIP_CONFIG_FILE", "")
    home = Path.home()
    users = [
        home / ".pip/pip.conf",
        home / "Library/Application Support/pip/pip.conf",
        _user_folder() / "pip/pip.conf",
    ]
    paths = [*_system_files("pip/pip.conf"), Path("/etc/pip.conf"), *([] if os.path.exists(named) else users)]
    paths += [Path(sys.prefix, "pip.conf"), Path(named)]
    settings: dict[str, str] = {}
    for path in filter(os.path.isfile, [] if named == os.devnull else paths):
        try:
            settings |= read_pip_configuration(read_text(path))
        except configparser.Error:
            raise UsageError(
                f"{path} is not a valid configuration of pip, so its index is unknown."
            ) from None
    return settings | {key: value for key in _PIP_KEYS if (value := os.environ.get(_pip_variable(key)))}


def _pip_variable(key: str) -> str:
    return f"PIP_{key.upper().replace('-', '_')}"


def _variables(pip: dict[str, str]) -> dict[str, str]:
    go = Path(os.environ.get("GOENV") or _user_folder() / "go/env")
    written = read_text(go).splitlines() if os.path.isfile(go) else []
    given = dict(line.partition("=")[::2] for line in written)
    for name, value in os.environ.items():
        given[name.replace("POETRY_HTTP_BASIC_", "UV_INDEX_")] = value
    variables = {name: value for name, value in given.items() if value and _VARIABLE.fullmatch(name)}
    return variables | {_pip_variable(key): " ".join(value.split()) for key, value in pip.items()}


def _uv_settings(pip: dict[str, str], variables: dict[str, str]) -> dict[str, Any]:
    """uv's own settings, and pip's in uv's words. A file is the weakest setting, so a repository's own index wins.

    uv takes a package from the first index that has its name, and asks the default one last.
    """
    system = next(filter(os.path.isfile, [*_system_files("uv/uv.toml"), Path("/etc/uv/uv.toml")]), None)
    settings = read_toml(system) if system else {}
    if os.path.isfile(path := Path(os.environ.get("UV_CONFIG_FILE") or _user_folder() / "uv/uv.toml")):
        own = read_toml(path)
        own |= own.get("pip", {})
        settings |= {key: own[key] for key in _UV_KEYS if key in own}
    urls = [*pip.get("extra-index-url", "").split(), *pip.get("index-url", "").split()]
    first = [url for url in urls if not is_public(url)]
    has_default = (
        "index-url" in settings
        or any(index.get("default") for index in settings.get("index", ()))
        or variables.keys() & {"UV_DEFAULT_INDEX", "UV_INDEX_URL"}
    )
    if "index-url" in pip and first == urls and not has_default:
        settings["index-url"] = first.pop()
    links = [link.removeprefix("file://") for link in pip.get("find-links", "").split()]
    lists = {
        "extra-index-url": first,
        "find-links": [link for link in links if "://" in link or _has_files(link)],
        "allow-insecure-host": pip.get("trusted-host", "").split(),
    }
    settings |= {key: [*values, *settings.get(key, ())] for key, values in lists.items() if values}
    if pip.get("no-index", "").lower() in ("1", "true", "yes", "on"):
        settings["no-index"] = True
    return settings


def _npm_settings() -> dict[str, str]:
    """The registries that the user names, and the logins there. A token for any other is for publishing."""
    path = Path(os.environ.get("NPM_CONFIG_USERCONFIG") or Path.home() / ".npmrc")
    given = read_npm_configuration(os.path.expandvars(read_text(path))) if os.path.isfile(path) else {}
    registries = {key: url for key, url in given.items() if key.rpartition(":")[2] == "registry"}
    urls = [*registries.values(), os.environ.get("NPM_CONFIG_REGISTRY", "")]
    hosts = tuple(f"//{urlsplit(url).netloc}/" for url in urls)
    return registries | {key: value for key, value in given.items() if key.startswith(hosts)}


def _logins(urls: list[str]) -> dict[str, tuple[str, str]]:
    """By host. A repository can name any host, so ~/.netrc speaks only for those that the user has named."""
    stored = {}
    with suppress(OSError, netrc.NetrcParseError):
        stored = netrc.netrc(os.environ.get("NETRC") or Path.home() / ".netrc").hosts
    logins = {}
    for url in map(urlsplit, urls):
        host = url.hostname or ""
        if url.username and url.password:
            logins[host] = (unquote(url.username), unquote(url.password))
        elif host in stored:
            user, _, password = stored[host]
            logins.setdefault(host, (user, password or ""))
    return logins


def _secrets(
    texts: Iterable[str], logins: dict[str, tuple[str, str]], settings: dict[str, str]
) -> tuple[str, ...]:
    tokens = [password for _, password in logins.values()]
    tokens += [
        value for key, value in settings.items() if key.lower().endswith(("password", "token", "_auth"))
    ]
    in_urls = [found[0].removeprefix(found[1]) for found in _LOGIN.finditer("\n".join(texts))]
    return (
        *(f"://{login}" for login in in_urls),
        *(token for token in tokens if len(token) >= _SHORTEST_TOKEN),
    )
