"""The versions of the compilers and other tools that a runtime names. Those that a sandbox lacks come from conda-forge.

They are one read-only folder, which every backend and every export has.
"""

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from packaging.specifiers import SpecifierSet

from tribranch.base import cache
from tribranch.errors import TaskError, suggest
from tribranch.languages.toolchains import TOOLS
from tribranch.runtime import conda
from tribranch.runtime.install import printed_by
from tribranch.sandbox.base import FETCHED_TOOLS, Backend, Layout

_VERSION = re.compile(r"\d+(\.\d+)*")
_versions: dict[tuple[str, str], str | None] = {}
"""Each backend is asked for each tool once in a process."""


def chosen(backend: Backend, layout: Layout, allowed: Mapping[str, str]) -> dict[str, str]:
    """The sandbox's own version of each tool if that is allowed, and else the lowest that is."""
    versions = {}
    for name, specifier in allowed.items():
        tool = TOOLS[name]
        own = _version(backend, layout, name)
        if own and own in SpecifierSet(specifier):
            versions[name] = ".".join(own.split(".")[: tool.precision])
        else:
            lowest = _VERSION.search(specifier)
            versions[name] = lowest[0] if lowest else tool.usual
    return versions


def with_tools(backend: Backend, layout: Layout) -> Layout:
    """They are fetched together or not at all, since one may be built for another."""
    if not (versions := layout.runtime.tools):
        return layout
    if unknown := sorted(versions.keys() - TOOLS.keys()):
        hint = suggest(unknown[0], TOOLS)
        raise TaskError(f"The runtime names the tool {unknown[0]!r}.{hint} The tools are {', '.join(TOOLS)}.")

    def provide(folder: Path) -> None:
        (folder / "root").mkdir()
        (folder / "root").chmod(0o755)
        if not all(_is_of(_version(backend, layout, name), versions[name]) for name in versions):
            wanted = [f"{package}={versions[name]}" for name in versions for package in TOOLS[name].packages]
            conda.fetch(backend, layout, wanted, folder / "root", FETCHED_TOOLS)

    # An image's identity covers its programs. The host's does not.
    own = [_version(backend, layout, name) for name in sorted(versions) if backend.abilities.shows_host]
    name = cache.key(backend.identity, FETCHED_TOOLS, sorted(versions.items()), own)
    return replace(
        layout, programs={**layout.programs, FETCHED_TOOLS: cache.entry("tools", name, provide) / "root"}
    )


def _is_of(version: str | None, series: str) -> bool:
    return version is not None and (series == "*" or f"{version}.".startswith(f"{series}."))


def _version(backend: Backend, layout: Layout, name: str) -> str | None:
    if (backend.identity, name) not in _versions:
        asking = TOOLS[name].asking
        found = _VERSION.search(printed_by(backend, layout, asking)) if asking else None
        _versions[backend.identity, name] = found[0] if found else None
    return _versions[backend.identity, name]
