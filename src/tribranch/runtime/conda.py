"""Programs from conda-forge. They run on any Linux, from whatever folder they are told of."""

import asyncio
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tribranch.base import cache
from tribranch.base.logs import log
from tribranch.errors import SandboxError
from tribranch.runtime.install import SetupFailed, printed_by
from tribranch.runtime.outages import Outage
from tribranch.sandbox.base import Backend, Layout

_PLATFORMS = {"x86_64": "linux-64", "aarch64": "linux-aarch64", "ppc64le": "linux-ppc64le"}


def fetch(backend: Backend, layout: Layout, wanted: Sequence[str], target: Path, place: str) -> None:
    """Into `target`, which a sandbox will have at `place`. Each is wanted as `name=version`."""
    if not (platform := _PLATFORMS.get(printed_by(backend, layout, "uname -m").strip())):
        raise SandboxError(f"conda-forge has no {wanted[0]} for this kind of processor.")
    log.info(f"Fetching {', '.join(wanted)} from conda-forge, once.")
    # The caller may be a thread that runs an event loop of its own.
    with ThreadPoolExecutor(1) as thread:
        thread.submit(asyncio.run, _install(wanted, platform, target, place)).result()
    cache.round_times(target)


async def _install(wanted: Sequence[str], platform: str, target: Path, place: str) -> None:
    import rattler
    from rattler.exceptions import GatewayError, InstallerError, SolverError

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
                alternative_target_prefix=place,
                show_progress=False,
            )
    except SolverError as error:
        problem = f"conda-forge has no {' with '.join(wanted)}."
        raise SetupFailed(problem, f"{problem}\n{error}") from None
    except (GatewayError, InstallerError) as error:
        raise Outage(f"{wanted[0]} could not be fetched", "conda-forge did not answer", str(error)) from None
