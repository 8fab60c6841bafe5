"""Carrying the folders of this machine that a task's tests ran with."""

import os
import re
import shutil
import stat
import threading
from collections.abc import Container
from pathlib import Path

from tribranch.base.text import some
from tribranch.languages import toolchains
from tribranch.sandbox.backends import host
from tribranch.settings import Settings
from tribranch.task.task import Task


class Toolchains:
    """Each is copied once, and the tasks get links to that copy's files."""

    def __init__(self, settings: Settings, output: Path, scratch: Path) -> None:
        self._settings = settings
        self._hidden = [*host.secrets(settings), output.resolve()]
        self._scratch = scratch
        self._copies: dict[Path, Path] = {}
        self._lock = threading.Lock()
        self.losses: list[str] = []

    def of(self, task: Task, baseline: Container[str], dockerfile: str) -> tuple[list[Path], list[str]]:
        """Those of the setting, and the user's own if the task uses them. Also what it will lack."""
        commands = [task.runtime.setup, task.runtime.build, *(suite.command for suite in task.suites)]
        words = set(re.findall(r"[\w.-]+", " ".join(filter(None, commands))))
        steps = " ".join(line for line in dockerfile.splitlines() if not line.lstrip().startswith("#"))
        folders = host.named_toolchains(self._settings)
        installed = host.installed_toolchains()
        fetched = " ".join(toolchains.TOOLS[name].asking for name in task.runtime.tools).split()
        losses = []
        for locator in toolchains.LOCATORS:
            is_named = any((folder / "bin" / locator.program).exists() for folder in folders)
            is_used = locator.manifest in baseline or not words.isdisjoint(locator.commands)
            if is_named or not is_used:
                continue
            if locator.program in installed:
                folders.append(installed[locator.program])
            elif locator.program not in fetched and not any(name in steps for name in locator.commands):
                losses.append(
                    f"the system's {locator.program}, which your Dockerfile must install if the tests use it"
                )
        return folders, losses

    def write(self, folders: list[Path], target: Path) -> None:
        for number, folder in enumerate(folders):
            shutil.copytree(self._copy_of(folder), target / str(number), symlinks=True, copy_function=os.link)

    def _copy_of(self, folder: Path) -> Path:
        with self._lock:
            if folder not in self._copies:
                self._copies[folder] = self._copy(folder, self._scratch / str(len(self._copies)))
            return self._copies[folder]

    def _copy(self, folder: Path, copy: Path) -> Path:
        """What a sandbox covers stays behind, and so does a file that not everyone may read, which may be a key."""
        private: list[str] = []

        def left_out(parent: str, names: list[str]) -> list[str]:
            if Path(parent) in self._hidden:
                return names
            found = [name for name in names if not _is_public(Path(parent, name))]
            private.extend(os.path.join(parent, name) for name in found)
            return found

        shutil.copytree(folder, copy, symlinks=True, ignore=left_out)
        if private:
            self.losses.append(f"Files of a toolchain that not everyone may read: {some(private)}.")
        return copy


def _is_public(path: Path) -> bool:
    mode = path.lstat().st_mode
    return bool(mode & stat.S_IROTH) and stat.S_IFMT(mode) in (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK)
