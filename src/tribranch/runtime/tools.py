"""The versions of the compilers and other tools that a runtime names. Those that a sandbox lacks come from conda-forge.

They are one layer of HOME, so every backend and every export has them.
"""

import asyncio
import re
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from packaging.specifiers import SpecifierSet

from tribranch.base import cache
from tribranch.base.logs import log
from tribranch.errors import SandboxError, TaskError, suggest
from tribranch.languages.toolchains import TOOLS
from tribranch.runtime.install import Layer, SetupFailed
from tribranch.runtime.outages import Outage
from tribranch.sandbox.base import FETCHED_TOOLS, Backend, Layout
from tribranch.sandbox.process import run
from tribranch.sandbox.strain import KILLED
from tribranch.settings import HOME

_VERSION = re.compile(r"\d+(\.\d+)*")
_PLATFORMS = {"x86_64": "linux-64", "aarch64": "linux-aarch64", "ppc64le": "linux-ppc64le"}
_NOT_FETCHED = "The runtime's tools could not be fetched"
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
        (folder / "home").mkdir()
        (folder / "workspace").mkdir()
        if not all(_is_of(_version(backend, layout, name), versions[name]) for name in versions):
            if not (platform := _PLATFORMS.get(_printed(backend, layout, "uname -m").strip())):
                raise SandboxError(f"{_NOT_FETCHED}: conda-forge has none for this kind of processor.")
            # The caller may be a thread that runs an event loop of its own.
            with ThreadPoolExecutor(1) as thread:
                target = folder / FETCHED_TOOLS.replace(HOME, "home")
                thread.submit(asyncio.run, _fetch(versions, platform, target)).result()
        Layer().save(folder)

    # An image's identity covers its programs. The host's does not.
    own = [_version(backend, layout, name) for name in sorted(versions) if backend.abilities.shows_host]
    layer = cache.entry("tools", cache.key(backend.identity, sorted(versions.items()), own), provide)
    return replace(layout, layers=(*layout.layers, layer))


def _is_of(version: str | None, series: str) -> bool:
    return version is not None and (series == "*" or f"{version}.".startswith(f"{series}."))


def _version(backend: Backend, layout: Layout, name: str) -> str | None:
    if (backend.identity, name) not in _versions:
        asking = TOOLS[name].asking
        found = _VERSION.search(_printed(backend, layout, asking)) if asking else None
        _versions[backend.identity, name] = found[0] if found else None
    return _versions[backend.identity, name]


def _printed(backend: Backend, layout: Layout, command: str) -> str:
    """Nothing, if the program is missing."""
    bare = layout.runtime.model_copy(update={"tools": {}})
    with backend.open(replace(layout, runtime=bare, role="tests", layers=())) as sandbox:
        done = run(sandbox, ["/bin/bash", "-o", "pipefail", "-c", f"{{ {command}; }} 2>&1"], timeout=120)
    if done.status is None or done.status in KILLED:
        raise SandboxError(f"`{command}` was cut short. Try again.")
    return "" if done.status else str(done.stdout)


async def _fetch(versions: Mapping[str, str], platform: str, target: Path) -> None:
    import rattler
    from rattler.exceptions import GatewayError, InstallerError, SolverError

    log.info("Fetching the runtime's tools from conda-forge, once.", **versions)
    wanted = [
        f"{package}={version}" for name, version in versions.items() for package in TOOLS[name].packages
    ]
    system = [
        rattler.GenericVirtualPackage(
            rattler.PackageName(name), rattler.Version(version), rattler.BuildString("0")
        )
        for name, version in (("__unix", "0"), ("__linux", "4.18"), ("__glibc", "2.28"))
    ]
    try:
        with cache.scratch() as downloads:
            gateway = rattler.Gateway(cache_dir=downloads)
            platforms = [rattler.Subdir(platform), rattler.Subdir("noarch")]
            packages = await rattler.solve(
                ["conda-forge"], wanted, gateway=gateway, platforms=platforms, virtual_packages=system
            )
            await rattler.install(
                packages,
                target,
                cache_dir=downloads,
                platform=platforms[0],
                alternative_target_prefix=FETCHED_TOOLS,
                show_progress=False,
            )
    except SolverError as error:
        failure = SetupFailed(f"conda-forge has no {' with '.join(wanted)}.")
        failure.output = f"{failure}\n{error}"
        raise failure from None
    except (GatewayError, InstallerError) as error:
        raise Outage(_NOT_FETCHED, "conda-forge did not answer", str(error)) from None
