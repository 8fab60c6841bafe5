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


def files(root: Path) -> dict[str, Path]:
    """By the agent's name. A project's own covers ours."""
    folders = (PACKAGE / "agents/programs", root / "agents")
    return {path.stem: path for folder in folders for path in sorted(folder.glob("*.toml"))}


@dataclass(frozen=True)
class Installed:
    command: str
    """With the program's path inside the sandbox."""
    mounts: dict[str, Path] = field(default_factory=dict)
    """What to show of the host, by its place inside."""
    digest: str = ""

    @classmethod
    def of(cls, name: str, program: Program, root: Path) -> Self:
        mounts = {
            str(path): path for path in ((root / Path(m).expanduser()).absolute() for m in program.mounts)
        }
        if missing := [path for path in mounts.values() if not path.exists()]:
            raise UsageError(f"The agent {name} mounts {missing[0]}, which does not exist.")
        _check_harmless(name, mounts, root)
        first = _FIRST_WORD.match(program.command)
        found = first and _find(name, shlex.split(first[1])[0], program, root)
        if not (first and found):
            return cls(program.command, mounts, cache.key(program))
        inside, needed = _installation(found)
        _check_harmless(name, needed, root)
        with found.open("rb") as file:
            digest = cache.key(program, hashlib.file_digest(file, "sha256").hexdigest())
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
    if (above / "pyvenv.cfg").exists():
        if above == Path(sys.prefix).resolve():
            raise UsageError(
                f"{program.name} is installed beside Tribranch, which no sandbox may see. "
                f"Give it an environment of its own, as `uv tool install` and pipx do."
            )
        # A virtual environment holds absolute paths, so it stays where it is, and so does its Python.
        python = above / "bin/python"
        home = python.resolve().parents[1]
        linked = (python.parent / os.readlink(python)).parents[1] if python.is_symlink() else home
        homes = {home, linked if linked.resolve() == home else home}
        return program, {str(path): path for path in (above, *sorted(homes - {Path("/usr"), Path("/")}))}
    packages = [
        folder
        for folder in program.parents
        if "node_modules" in folder.parts and (folder / "package.json").exists()
    ]
    whole = packages[-1] if packages else above if (above / "codex-package.json").exists() else program
    inside = _INSIDE / whole.name
    return inside / program.relative_to(whole), {str(inside): whole}
