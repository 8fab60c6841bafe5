"""What bubblewrap shows of an image: all of it, read-only, but for the places where our own folders go."""

import os
import re
import shutil
from pathlib import Path

from tribranch.base import cache
from tribranch.base.command import on_host
from tribranch.sandbox.backends.host import all_but, covering, covering_packages, network_files, show
from tribranch.sandbox.backends.images import Image
from tribranch.sandbox.base import SYSTEM_PATH, TOOLS, Abilities, Layout
from tribranch.settings import HOME

_HELPERS = "/run/helpers"
_OURS = ("/proc", "/dev", "/sys", "/tmp", "/var/tmp", "/run", HOME)


class ImageView:
    def __init__(self, image: Image) -> None:
        self._image = image
        self.identity = image.digest
        self.variables = image.variables
        self.abilities = Abilities(preinstalled=not image.is_ours)
        if image.is_ours:
            self.variables["PATH"] = f"{TOOLS}/bin:{self.variables['PATH']}"

    def entries(self) -> list[Path]:
        return [self._image.unpacked(), _helpers()]

    def home(self) -> Path | None:
        """What the image has in the agent's HOME."""
        home = self._image.unpacked() / "home"
        return home if home.exists() else None

    def program(self, name: str) -> list[str]:
        """Old images lack the programs that start a sandbox. So the host's run, on the host's own libraries."""
        return [f"{_HELPERS}/ld.so", "--library-path", _HELPERS, f"{_HELPERS}/{name}"]

    def below(self, layout: Layout) -> list[str]:
        """bubblewrap's arguments that go before the writable folders."""
        root = self._image.unpacked() / "rootfs"
        files = [path for path in network_files(layout) if not _is_plain_file(root, path)]
        links = {}
        for path, target in layout.copies.items():
            if target and path.count("/") == 1:
                links[path] = f"{layout.workdir}/{target}"
        arguments = list(all_but(root, "", {*_OURS, layout.workdir, *layout.shown, *files, *links}))
        for path, target in links.items():
            arguments += ["--symlink", target, path]
        return arguments

    def above(self, layout: Layout, workspace: Path) -> list[str]:
        arguments = show(_helpers(), _HELPERS)
        for target, source in (layout.shown | network_files(layout)).items():
            arguments += show(source, target)
        for path, to in layout.copies.items():
            if to and path.count("/") > 1:
                arguments += ["--bind", str(workspace / to), path] if layout.tree else covering(path)
            elif not to:
                arguments += covering(path)
        return arguments + covering_packages(layout)


def _is_plain_file(root: Path, path: str) -> bool:
    file = root / path[1:]
    return file.is_file() and os.path.realpath(file) == os.path.realpath(root) + path


def _helpers() -> Path:
    programs = [Path(shutil.which(name, path=SYSTEM_PATH) or name) for name in ("setpriv", "unshare", "env")]

    def copy(folder: Path) -> None:
        libraries = re.findall(r"(?m)^\s+(\S+ => )?(/\S+) \(", on_host("ldd", *programs).stdout)
        for file in programs:
            shutil.copy(file, folder)
        for is_named, file in libraries:
            is_loader = not is_named or "/ld-" in file
            shutil.copy(file, folder / ("ld.so" if is_loader else Path(file).name))
        folder.chmod(0o755)

    return cache.entry("helpers", cache.key([(file, file.stat().st_mtime_ns) for file in programs]), copy)
