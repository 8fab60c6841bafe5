"""A runtime's system packages. The sandbox's own apt fetches what it lacks, and that is unpacked into one folder.

Sandboxes get the folder read-only. It is on LD_LIBRARY_PATH, so whoever could write there could change any program.
"""

import shlex
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path

from tribranch.base import cache
from tribranch.base.logs import log
from tribranch.base.package import PACKAGE
from tribranch.base.text import some, tail
from tribranch.runtime import outages
from tribranch.runtime.install import SetupFailed, run_script
from tribranch.runtime.outages import Outage
from tribranch.sandbox import transfer
from tribranch.sandbox.base import PACKAGES, Backend, Layout, Sandbox
from tribranch.sandbox.files import Files
from tribranch.settings import HOME

_INSTALLED = Path("/var/lib/dpkg/status")
_OF_APT = (Path("/etc/apt"), _INSTALLED)
_NOT_INSTALLED = "The system packages could not be installed"


def versions_on_offer(backend: Backend, layout: Layout) -> dict[str, str]:
    """Of the runtime's packages, and of those that they would bring. One that cannot be had is left out."""
    with _apt(backend, layout, "list") as (_, versions):
        return versions


def check_offered(names: tuple[str, ...], versions: dict[str, str]) -> None:
    if unknown := [name for name in names if name not in versions]:
        raise SetupFailed(f"The runtime's `packages` name {some(unknown)}, which apt cannot install.")


def with_packages(backend: Backend, layout: Layout) -> Layout:
    runtime = layout.runtime
    if not runtime.packages:
        return layout

    def unpack(folder: Path) -> None:
        log.info(f"Installing {some(list(runtime.packages))}, once.", runtime=runtime.name)
        with _apt(backend, layout, "unpack") as (sandbox, versions):
            check_offered(runtime.packages, versions)
            transfer.download(sandbox, f"{HOME}/root", ["."], folder / "root")
        locked = runtime.package_versions
        if moved := [name for name in versions if locked.get(name, "*") not in ("*", versions[name])]:
            log.warning(f"apt does not offer the locked version of {some(moved)} here, so its own is used.")

    # An image's identity covers what it has installed. The host's does not.
    own = _INSTALLED.stat().st_mtime_ns if backend.abilities.shows_host and _INSTALLED.exists() else None
    name = cache.key(backend.identity, own, runtime.packages, runtime.package_versions)
    entry = cache.entry("packages", name, unpack)
    return replace(layout, programs={**layout.programs, PACKAGES: entry / "root"})


@contextmanager
def _apt(backend: Backend, layout: Layout, mode: str) -> Iterator[tuple[Sandbox, dict[str, str]]]:
    """No code of a repository runs here, so apt may be shown its own settings, logins included."""
    runtime = layout.runtime
    settings = {str(path): path for path in _OF_APT if backend.abilities.shows_host and path.exists()}
    bare = replace(layout.bare(), role="setup", mounts=settings)
    pins = "".join(
        f"Package: {name}\nPin: version {version}\nPin-Priority: 1001\n\n"
        for name, version in runtime.package_versions.items()
        if version != "*"
    )
    script = (PACKAGE / "runtime/inside/unpack-packages").read_text()
    with backend.open(bare) as sandbox, closing(Files(sandbox)) as files:
        files.write(f"{HOME}/pins", pins.encode())
        done = run_script(sandbox, f"set -- {shlex.join([mode, PACKAGES, *runtime.packages])}\n{script}")
        if cause := outages.cause_of(done, sandbox.quotas):
            raise Outage(_NOT_INSTALLED, cause, tail(done.stdout, 12))
        if done.status:
            raise SetupFailed(f"{_NOT_INSTALLED}. {tail(done.stdout)}")
        lines = files.read(f"{HOME}/versions").decode().split()
        yield sandbox, dict(sorted(dict(line.partition("=")[::2] for line in lines).items()))
