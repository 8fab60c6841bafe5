"""The Python that a sandbox offers: Tribranch's own interpreter, with pytest and no other package.

It is assembled from what is installed, so it needs no network. Tribranch's own packages stay
out, since they include newer copies of libraries that tasks are about.
"""

import compileall
import functools
import os
import shutil
import sys
from importlib import metadata
from importlib.util import cache_from_source
from pathlib import Path

import uv
from packaging.requirements import Requirement

from tribranch.base import cache
from tribranch.sandbox.base import TOOLS

_LAYOUT = 2
"""Raise this when `assemble` changes what it writes."""
VERSION = f"python{sys.version_info.major}.{sys.version_info.minor}"
PREFIX = Path(sys.base_prefix).resolve()
PIP = f"""#!/bin/sh
python -c 'import pip' 2>/dev/null && exec python -m pip "$@"
export UV_PYTHON="$(command -v python)"
case $1 in -V | --version) echo "uv's pip, for $UV_PYTHON" ;; *) exec {TOOLS}/bin/uv pip "$@" ;; esac
"""
"""It answers for the first Python on PATH. A virtual environment may have no pip, and the system's is another's."""


def cached() -> Path:
    """A folder to show at TOOLS."""
    return cache.entry("python", _name(), assemble)


@functools.cache
def _name() -> str:
    return cache.key(_LAYOUT, PREFIX, software(), metadata.version("uv"))


@functools.cache
def software() -> str:
    """A digest of the versions that the tests can see."""
    return cache.key(
        sys.version, [(package.name, package.version) for package in _with_requirements("pytest")]
    )


def assemble(folder: Path) -> None:
    interpreter = PREFIX / "bin" / VERSION
    programs = folder / "bin"
    packages = folder / "lib" / VERSION / "site-packages"
    programs.mkdir(parents=True)
    (folder / "pyvenv.cfg").write_text(f"home = {interpreter.parent}\ninclude-system-site-packages = false\n")
    for name in ("python", "python3", VERSION):
        (programs / name).symlink_to(interpreter)
    (programs / "pytest").write_text(
        f"#!{TOOLS}/bin/python\nimport runpy\nrunpy.run_module('pytest', run_name='__main__')\n"
    )
    for name in ("pip", "pip3"):
        (programs / name).write_text(PIP)
    shutil.copyfile(uv.find_uv_bin(), programs / "uv")
    written = [folder / "pyvenv.cfg"]
    written += [programs / name for name in ("python", "python3", VERSION, "pytest", "pip", "pip3", "uv")]
    for package in _with_requirements("pytest"):
        for file in package.files or ():
            if ".." not in file.parts and file.suffix != ".pyc":
                (packages / file).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(file.locate(), packages / file)
                written.append(packages / file)
                if file.suffix == ".py" and os.path.exists(compiled := cache_from_source(str(file.locate()))):
                    (packages / file).with_name("__pycache__").mkdir(exist_ok=True)
                    shutil.copy2(compiled, cache_from_source(str(packages / file)))
    # The folder is read-only in a sandbox, so bytecode that is missing now is compiled on every run.
    compileall.compile_dir(packages, quiet=2, stripdir=str(folder), prependdir=TOOLS)
    for path in (folder, *folder.rglob("*")):
        if not path.is_symlink():
            path.chmod(0o755 if path.is_dir() or path.parent == programs else 0o644)
    cache.check_whole(folder, written)


def _with_requirements(name: str) -> list[metadata.Distribution]:
    package = metadata.distribution(name)
    found = [package]
    for requirement in map(Requirement, package.requires or ()):
        if not requirement.marker or requirement.marker.evaluate():
            found += _with_requirements(requirement.name)
    return found
