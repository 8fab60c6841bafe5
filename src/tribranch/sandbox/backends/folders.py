"""A sandbox's writable folders on the host: overlays on the cached layers where those can be mounted, else copies."""

import os
from contextlib import AbstractContextManager
from pathlib import Path

from tribranch.base.command import on_host
from tribranch.sandbox.base import AGENT_UID, GIT_IDENTITY, Layout, Sandbox
from tribranch.sandbox.quotas.host_disk import HostDisk
from tribranch.sandbox.quotas.memory import Processes
from tribranch.settings import HOME


class Folders:
    def __init__(self, layout: Layout, scratch: Path, *, overlay: bool, home: Path | None = None) -> None:
        """`home` is what an image has in HOME, which goes below the layers."""
        self._scratch = scratch
        top_first = layout.layers[::-1]
        self.places = {
            "/tmp": "tmp",
            "/var/tmp": "tmp",
            "/dev/shm": "shm",
            HOME: "home",
            layout.workdir: "workspace",
        }
        """The name of the folder that each place inside shows."""
        self.overlays: dict[str, list[str]] = {}
        """For each folder that is an overlay, the names of its lower folders."""
        self.tops: dict[str, Path] = {}
        """Where what is written to each folder lands."""
        self.copied: list[Path] = []
        """The tops that had files copied into them before the start."""
        homes = [layer / "home" for layer in top_first] + ([home] if home else [])
        tree = [layout.tree] if layout.tree else []
        self._make("home", homes, overlay)
        self._make("workspace", [*tree, *(layer / "workspace" for layer in top_first)], overlay)
        for name in ("tmp", "shm"):
            self._make(name, [], overlay).chmod(0o1777)
        if not any(os.path.lexists(folder / ".gitconfig") for folder in (self.tops["home"], *homes)):
            (self.tops["home"] / ".gitconfig").write_text(GIT_IDENTITY)
            _give(self.tops["home"] / ".gitconfig")

    @property
    def written(self) -> Path | None:
        return self.tops["workspace"] if "workspace" in self.overlays else None

    def holding(self, sandbox: Sandbox, processes: Processes) -> AbstractContextManager[None]:
        """Hold the sandbox that writes to these folders to its share of the disk."""
        return HostDisk(sandbox, lambda: list(self.tops.values()), self.copied, processes).watching()

    def options(self, name: str, base: str = "") -> str:
        """For mounting an overlay, from the scratch folder or with `base` before each path."""
        lower = ":".join(base + link for link in self.overlays[name])
        return f"lowerdir={lower},upperdir={base}{name}.upper,workdir={base}{name}.work"

    def _make(self, name: str, sources: list[Path], overlay: bool) -> Path:
        top = self._scratch / name
        top.mkdir()
        if overlay and sources:
            # Short links keep commas and colons of the cache's path out of the options.
            self.overlays[name] = [f"{name}.lower{number}" for number in range(len(sources))]
            for link, source in zip(self.overlays[name], sources, strict=True):
                (self._scratch / link).symlink_to(source)
            (self._scratch / f"{name}.work").mkdir()
            (top := self._scratch / f"{name}.upper").mkdir()
        elif sources:
            self.copied.append(top)
            for source in reversed(sources):
                on_host("cp", "-aT", "--reflink=auto", "--remove-destination", source, top)
        top.chmod(0o755)
        _give(top)
        self.tops[name] = top
        return top


def _give(path: Path) -> None:
    if os.geteuid() == 0:
        os.chown(path, AGENT_UID, AGENT_UID)
