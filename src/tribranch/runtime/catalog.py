"""A project's runtimes/ folder: a file for each runtime, a lock beside it, and what was inferred for which task."""

import functools
import hashlib
import os
import re
from contextlib import suppress
from pathlib import Path

import tomli_w

from tribranch.base.output import write
from tribranch.base.text import read_text, read_toml_as
from tribranch.errors import TaskError, suggest
from tribranch.settings import Settings
from tribranch.task.report import Report
from tribranch.task.runtime import DEFAULT, PACKAGE_NAME, Runtime, RuntimeFile
from tribranch.task.task import Trees

FOLDER = "runtimes"
_MOST_REPORTS = 16
_PACKAGES_LOCK = ".packages.lock"
_CHOSEN = "chosen.txt"
_CHOSEN_HEADER = (
    "# format 1: the baseline and golden of a task that names no runtime, and the one inferred for it.\n"
)
_NAMING = (
    "format",
    "image",
    "python",
    "setup",
    "setup_inputs",
    "build",
    "build_inputs",
    "keep",
    "variables",
    "name",
    "lock",
    "manifests",
)


def digest_of(runtime: Runtime) -> str:
    """What ends an inferred runtime's name. Users store those names, so any other field counts only when it is set."""
    values = {key: getattr(runtime, key) for key in _NAMING} | runtime.model_dump(exclude_defaults=True)
    fields = ", ".join(f"{key}={value!a}" for key, value in values.items())
    return hashlib.sha256(f"(Runtime({fields}),)".encode()).hexdigest()[:6]


class Catalog:
    def __init__(self, settings: Settings) -> None:
        self.folder = settings.root / FOLDER
        self._settings = settings
        self.decided: dict[Trees, str | TaskError] = {}
        """What inference has found in this process, failures included."""
        self.pinned: dict[str, Runtime] | None = None
        """While this is set, a file is read only once."""
        self._reports: dict[str, Report] = {}

    def leave_report(self, trial_key: str, golden: Report) -> None:
        """Inference has run golden to try a runtime. Whoever takes the report is spared that run."""
        if len(self._reports) > _MOST_REPORTS:
            self._reports.clear()
        self._reports[trial_key] = golden

    def take_report(self, trial_key: str) -> Report | None:
        return self._reports.pop(trial_key, None)

    def files(self) -> list[Path]:
        return sorted(path for path in self.folder.glob("[!.]*") if path.suffix.lower() in (".toml", ".lock"))

    def names(self) -> dict[str, Path]:
        return {path.stem: path for path in self.files() if path.suffix.lower() == ".toml"}

    def _path(self, name: str) -> Path | None:
        """A project may have a runtime for each task, so the folder is listed only for an unusual name."""
        path = self.folder / f"{name}.toml"
        return path if path.parent == self.folder and os.path.isfile(path) else self.names().get(name)

    def get(self, name: str) -> Runtime:
        pinned = {} if self.pinned is None else self.pinned
        return pinned.get(name) or pinned.setdefault(name, self._read(name))

    def _read(self, name: str) -> Runtime:
        """A runtime's own variables come on top of the project's."""
        if name == DEFAULT:
            return Runtime.of(self._settings)
        if (path := self._path(name.removesuffix(".toml"))) is None:
            raise TaskError(f"There is no runtime {name!r} in {self.folder}.{suggest(name, self.names())}")
        file = read_toml_as(RuntimeFile, path, "runtime file")
        lock = (
            read_text(found).replace("\r\n", "\n") if (found := path.with_suffix(".lock")).exists() else None
        )
        values = dict(file)
        for key in ("setup", "build", "migrate"):
            if script := values[key]:
                values[key] = script.replace("\r\n", "\n")
        versions = _package_versions(path.with_suffix(_PACKAGES_LOCK))
        return self.completed(Runtime(**values, name=path.stem, lock=lock, package_versions=versions))

    def completed(self, runtime: Runtime) -> Runtime:
        return runtime.model_copy(update={"variables": self._settings.variables | runtime.variables})

    def save(self, runtime: Runtime, comment: str) -> Path:
        """A file that is already there stays as it is, since a person may have edited it."""
        path = self.folder / f"{runtime.name}.toml"
        if not path.exists():
            if runtime.lock is not None:
                write(path.with_suffix(".lock"), runtime.lock.encode())
            self.lock_packages(runtime)
            values = runtime.model_dump(include=set(RuntimeFile.model_fields), exclude_defaults=True)
            heading = "".join(f"# {line}\n" for line in comment.splitlines())
            write(path, (heading + tomli_w.dumps({"format": 1, **values}, multiline_strings=True)).encode())
        return path

    def lock_packages(self, runtime: Runtime) -> None:
        if runtime.package_versions:
            lines = (f"{name}={version}\n" for name, version in sorted(runtime.package_versions.items()))
            with suppress(PermissionError):
                write(self.folder / f"{runtime.name}{_PACKAGES_LOCK}", "".join(lines).encode())
            if self.pinned is not None:
                self.pinned.pop(runtime.name, None)

    def chosen(self, trees: Trees) -> str | None:
        if not (path := self.folder / _CHOSEN).exists():
            return None
        status = path.stat()
        name = _choices(path, status.st_size, status.st_mtime_ns).get((trees.baseline, trees.golden))
        return name if name and (name == DEFAULT or self._path(name)) else None

    def choose(self, trees: Trees, name: str) -> None:
        with suppress(PermissionError):
            self.folder.mkdir(exist_ok=True)
            with (self.folder / _CHOSEN).open("a+b") as file:
                if not file.tell():
                    file.write(_CHOSEN_HEADER.encode())
                elif os.pread(file.fileno(), 1, file.tell() - 1) != b"\n":
                    file.write(b"\n")  # An editor or a full disk left the last line open.
                file.write(f"{trees.baseline} {trees.golden} {name}\n".encode())


def _package_versions(path: Path) -> dict[str, str]:
    versions = {}
    for line in read_text(path).splitlines() if path.exists() else ():
        if found := re.fullmatch(rf"\s*({PACKAGE_NAME})\s*=\s*([\w.+~:*-]+)\s*", line):
            versions[found[1]] = found[2]
        elif line.strip():
            raise TaskError(f"{path} has the line {line!r:.100}, which is not of the form name=version.")
    return dict(sorted(versions.items()))


@functools.lru_cache(maxsize=8)
def _choices(path: Path, *_version: int) -> dict[tuple[str, str], str]:
    choices = {}
    for line in read_text(path).splitlines():
        match line.split(maxsplit=2):
            case [baseline, golden, name]:
                choices[baseline.lower(), golden.lower()] = name.strip()
    return choices
