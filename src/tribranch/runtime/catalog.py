"""A project's runtimes/ folder: a file for each runtime, a lock beside it, and what was inferred for which task."""

import re
from contextlib import suppress
from pathlib import Path

import tomli_w

from tribranch.base.output import write
from tribranch.base.text import read_text, read_toml_as
from tribranch.errors import TaskError, suggest
from tribranch.settings import Settings
from tribranch.task.runtime import DEFAULT, Runtime, RuntimeFile
from tribranch.task.task import Trees

FOLDER = "runtimes"
_CHOSEN = "chosen.txt"
_CHOSEN_HEADER = (
    "# format 1: the baseline and golden of a task that names no runtime, and the one inferred for it.\n"
)


class Catalog:
    def __init__(self, settings: Settings) -> None:
        self.folder, self._settings = settings.root / FOLDER, settings
        self.decided: dict[Trees, str | TaskError] = {}
        """What inference has found in this process, failures included."""
        self.pinned: dict[str, Runtime] | None = None
        """While this is set, a file is read only once."""

    def files(self) -> list[Path]:
        return sorted(path for path in self.folder.glob("[!.]*") if path.suffix.lower() in (".toml", ".lock"))

    def names(self) -> dict[str, Path]:
        return {path.stem: path for path in self.files() if path.suffix.lower() == ".toml"}

    def get(self, name: str) -> Runtime:
        pinned = {} if self.pinned is None else self.pinned
        return pinned.get(name) or pinned.setdefault(name, self._read(name))

    def _read(self, name: str) -> Runtime:
        """A runtime's own variables come on top of the project's."""
        if name == DEFAULT:
            return Runtime.of(self._settings)
        if (path := self.names().get(name.removesuffix(".toml"))) is None:
            raise TaskError(f"There is no runtime {name!r} in {self.folder}.{suggest(name, self.names())}")
        file = read_toml_as(RuntimeFile, path, "runtime file")
        lock = (
            read_text(found).replace("\r\n", "\n") if (found := path.with_suffix(".lock")).exists() else None
        )
        scripts = {
            key: text.replace("\r\n", "\n") for key, text in file if key in ("setup", "build") and text
        }
        return self.completed(Runtime(**dict(file) | scripts, name=path.stem, lock=lock))

    def completed(self, runtime: Runtime) -> Runtime:
        return runtime.model_copy(update={"variables": self._settings.variables | runtime.variables})

    def save(self, runtime: Runtime, comment: str) -> Path:
        """A file that is already there stays as it is, since a person may have edited it."""
        path = self.folder / f"{runtime.name}.toml"
        if not path.exists():
            if runtime.lock is not None:
                write(path.with_suffix(".lock"), runtime.lock.encode())
            values = runtime.model_dump(include=set(RuntimeFile.model_fields), exclude_defaults=True)
            heading = "".join(f"# {line}\n" for line in comment.splitlines())
            write(path, (heading + tomli_w.dumps({"format": 1, **values}, multiline_strings=True)).encode())
        return path

    def chosen(self, trees: Trees) -> str | None:
        text = read_text(self.folder / _CHOSEN) if (self.folder / _CHOSEN).exists() else ""
        names = re.findall(rf"(?im)^\s*{trees.baseline}\s+{trees.golden}[ \t]+(\S.*?)\s*$", text)
        return names[-1] if names and (names[-1] == DEFAULT or names[-1] in self.names()) else None

    def choose(self, trees: Trees, name: str) -> None:
        with suppress(PermissionError):
            self.folder.mkdir(exist_ok=True)
            with (self.folder / _CHOSEN).open("a") as file:
                file.write(f"{_CHOSEN_HEADER * (file.tell() == 0)}{trees.baseline} {trees.golden} {name}\n")
