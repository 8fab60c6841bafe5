"""The user's settings for pip and uv. uv does the installing, so pip's are put in its words too."""

import configparser
import functools
import os
import re
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import tomli_w
import uv

from tribranch.base.command import on_host
from tribranch.base.text import read_text, read_toml
from tribranch.errors import UsageError
from tribranch.languages.registries import FOLDER, RegistrySettings, urls_in, user_folder, variables_named

_UV_VARIABLES = (
    r"UV_(DEFAULT_INDEX|INDEX|INDEX_URL|EXTRA_INDEX_URL|INDEX_\w+_(USERNAME|PASSWORD)|INSECURE_HOST"
    r"|HTTP_RETRIES|HTTP_TIMEOUT|PYTHON_DOWNLOADS|PYTHON_INSTALL_MIRROR)"
)
_PIP_KEYS = ("index-url", "extra-index-url", "find-links", "no-index", "trusted-host")
_UV_KEYS = ("index", "index-url", "extra-index-url", "find-links", "no-index", "allow-insecure-host")


def of_machine() -> RegistrySettings:
    pip = _pip_settings()
    given = {name.replace("POETRY_HTTP_BASIC_", "UV_INDEX_"): value for name, value in os.environ.items()}
    variables = variables_named(_UV_VARIABLES, given)
    variables |= {_pip_variable(key): " ".join(value.split()) for key, value in pip.items()}
    settings = _with_pips(_uv_settings(), pip, variables)
    if not settings:
        return RegistrySettings(variables)
    text = tomli_w.dumps(settings)
    return RegistrySettings(
        variables | {"XDG_CONFIG_DIRS": FOLDER},
        files={f"{FOLDER}/uv/uv.toml": text},
        folders=list(filter(_has_files, settings.get("find-links", ()))),
        urls=urls_in(text),
    )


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


def _system_files(name: str) -> list[Path]:
    return [Path(folder, name) for folder in (os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(":")]


def _has_files(link: str) -> bool:
    return os.path.isabs(link) and any(Path(link).glob("*"))


def _pip_files() -> list[Path]:
    """In pip's order, in which a later file covers an earlier."""
    named = os.environ.get("PIP_CONFIG_FILE", "")
    if named == os.devnull:
        return []
    paths = [*_system_files("pip/pip.conf"), Path("/etc/pip.conf")]
    if not os.path.exists(named):
        paths.append(Path.home() / ".pip/pip.conf")
        paths.append(Path.home() / "Library/Application Support/pip/pip.conf")
        paths.append(user_folder() / "pip/pip.conf")
    paths += [Path(sys.prefix, "pip.conf"), Path(named)]
    return list(filter(os.path.isfile, paths))


def _pip_settings() -> dict[str, str]:
    settings: dict[str, str] = {}
    for path in _pip_files():
        try:
            settings |= read_pip_configuration(read_text(path))
        except configparser.Error:
            raise UsageError(
                f"{path} is not a valid configuration of pip, so its index is unknown."
            ) from None
    return settings | {key: value for key in _PIP_KEYS if (value := os.environ.get(_pip_variable(key)))}


def _pip_variable(key: str) -> str:
    return f"PIP_{key.upper().replace('-', '_')}"


def _uv_settings() -> dict[str, Any]:
    system = next(filter(os.path.isfile, [*_system_files("uv/uv.toml"), Path("/etc/uv/uv.toml")]), None)
    settings = read_toml(system) if system else {}
    if os.path.isfile(path := Path(os.environ.get("UV_CONFIG_FILE") or user_folder() / "uv/uv.toml")):
        own = read_toml(path)
        own |= own.get("pip", {})
        settings |= {key: own[key] for key in _UV_KEYS if key in own}
    return settings


def _with_pips(settings: dict[str, Any], pip: dict[str, str], variables: dict[str, str]) -> dict[str, Any]:
    """uv's settings with pip's added. A file is the weakest setting, so a repository's own index wins.

    uv takes a package from the first index that has its name, and asks the default one last.
    """
    settings = dict(settings)
    urls = [*pip.get("extra-index-url", "").split(), *pip.get("index-url", "").split()]
    first = [url for url in urls if not is_public(url)]
    if "index-url" in pip and first == urls and not _has_default_index(settings, variables):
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


def _has_default_index(settings: dict[str, Any], variables: dict[str, str]) -> bool:
    if "index-url" in settings or variables.keys() & {"UV_DEFAULT_INDEX", "UV_INDEX_URL"}:
        return True
    return any(index.get("default") for index in settings.get("index", ()))
