"""Agents that are programs. Each is a few lines of TOML: ours lie here, and a project's in its agents/."""

import hashlib
import importlib.util
import os
import re
import shlex
import shutil
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from pydantic import Field

from tribranch.agents.config import Api
from tribranch.base import cache
from tribranch.base.package import PACKAGE
from tribranch.base.record import Record
from tribranch.base.text import read_toml_as
from tribranch.errors import UsageError
from tribranch.sandbox.base import SYSTEM_PATH

_SYSTEM = [folder for folder in SYSTEM_PATH.split(":") if "local" not in folder]
_INSIDE = Path("/opt/agent")
_FIRST_WORD = re.compile(r"""\s*("[^"$`]+"|'[^']+'|[\w./~+@-]+)(?=\s|$)""")
_ALWAYS_IN_THE_DIGEST = ("command", "variables", "mounts", "api", "bundled")


class Program(Record):
    command: str = Field(min_length=1)
    """A line of bash. Its first word is looked up on this machine, and that program is shown to the sandbox."""
    variables: dict[str, str] = Field(default_factory=dict)
    """Environment variables for the program."""
    mounts: tuple[str, ...] = ()
    """More files and folders of this machine that it needs. They are shown read-only, in the same place."""
    api: Api | None = None
    """The one API that it speaks, if that is so. Flags that this API lacks are then refused at once."""
    bundled: str | None = None
    """Where it lies in a Python package, for when it is not on PATH."""

    @classmethod
    def read(cls, path: Path) -> Self:
        return read_toml_as(cls, path, "agent file")

    def digest(self, *more: str) -> str:
        """Stored runs hold this, so its form is fixed. A later field counts only where it is not at its default."""
        changed = self.model_dump(exclude_defaults=True)
        fields = []
        for name, value in self:
            if name in _ALWAYS_IN_THE_DIGEST or name in changed:
                fields.append(f"{name}={value!r}")
        return cache.key(_Unquoted(f"Program({', '.join(fields)})"), *more)


class _Unquoted(str):
    """Text that goes into a key as it is."""

    def __repr__(self) -> str:
        return str(self)


def files(root: Path) -> dict[str, Path]:
    """By the agent's name. A project's own covers ours."""
    folders = (PACKAGE / "agents/programs", root / "agents")
    found = {}
    for folder in folders:
        for path in sorted(folder.glob("*.toml")):
            found[path.stem] = path
    return found


@dataclass(frozen=True)
class Installed:
    command: str
    """With the program's path inside the sandbox."""
    mounts: dict[str, Path] = field(default_factory=dict)
    """What to show of the host, by its place inside."""
    digest: str = ""

    @classmethod
    def of(cls, name: str, program: Program, root: Path) -> Self:
        paths = [(root / Path(mount).expanduser()).absolute() for mount in program.mounts]
        mounts = {str(path): path for path in paths}
        if missing := [path for path in paths if not path.exists()]:
            raise UsageError(f"The agent {name} mounts {missing[0]}, which does not exist.")
        _check_harmless(name, mounts, root)
        first = _FIRST_WORD.match(program.command)
        found = first and _find(name, shlex.split(first[1])[0], program, root)
        if not (first and found):
            return cls(program.command, mounts, program.digest())
        inside, needed = _installation(found)
        _check_harmless(name, needed, root)
        with found.open("rb") as file:
            digest = program.digest(hashlib.file_digest(file, "sha256").hexdigest())
        return cls(shlex.quote(str(inside)) + program.command[first.end() :], mounts | needed, digest)


def _check_harmless(name: str, mounts: dict[str, Path], root: Path) -> None:
    for source in mounts.values():
        for secret in (root, cache.root(), PACKAGE, Path.home()):
            if secret.resolve().is_relative_to(source.resolve()):
                raise UsageError(
                    f"The agent {name} would be shown {source}, which holds {secret}. No sandbox may see that."
                )


def _find(name: str, word: str, program: Program, root: Path) -> Path | None:
    """None for what a sandbox has of its own, such as `bash`, `python` or a script in the workspace."""
    if "/" in word:
        found = shutil.which(root / Path(word).expanduser())
    else:
        found = None if re.fullmatch(r"python[\d.]*|pytest|uv|pip3?", word) else shutil.which(word)
    if found is None and program.bundled:
        package, _, rest = program.bundled.partition("/")
        spec = importlib.util.find_spec(package)
        found = shutil.which(Path(spec.origin).parent / rest) if spec and spec.origin else None
        if found is None:
            raise UsageError(f"{word} is not on PATH. Install it, or Tribranch's extra `{name}`.")
    is_systems = found and not program.bundled and os.path.dirname(os.path.realpath(found)) in _SYSTEM
    return None if found is None or is_systems else Path(found).resolve()


def _installation(program: Path) -> tuple[Path, dict[str, Path]]:
    """The program's path inside the sandbox, and all that must be shown for it to run."""
    above = program.parent.parent
    if not (above / "pyvenv.cfg").exists():
        package = _package_of(program)
        inside = _INSIDE / package.name
        return inside / program.relative_to(package), {str(inside): package}
    if above == Path(sys.prefix).resolve():
        raise UsageError(
            f"{program.name} is installed beside Tribranch, which no sandbox may see. "
            f"Give it an environment of its own, as `uv tool install` and pipx do."
        )
    # A virtual environment holds absolute paths, so it stays where it is, and so does its Python.
    return program, {str(path): path for path in (above, *_homes_of(above / "bin/python"))}


def _homes_of(python: Path) -> list[Path]:
    """Where a virtual environment's Python is installed, by its real path and by the one that its link gives."""
    home = python.resolve().parents[1]
    homes = {home}
    if python.is_symlink():
        linked = (python.parent / os.readlink(python)).parents[1]
        if linked.resolve() == home:
            homes.add(linked)
    return sorted(homes - {Path("/usr"), Path("/")})


def _package_of(program: Path) -> Path:
    """The outermost package that holds the program, or the program if it stands alone."""
    for folder in reversed(program.parents):
        if "node_modules" in folder.parts and (folder / "package.json").exists():
            return folder
    above = program.parent.parent
    return above if (above / "codex-package.json").exists() else program
