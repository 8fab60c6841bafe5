"""The Pythons that are installed on this machine. Where none fits, uv downloads one inside the sandbox."""

import functools
import os
from glob import escape, glob
from pathlib import Path

from tribranch.languages.toolchain import INTERPRETERS_IN_IMAGE


@functools.cache
def installed() -> dict[str, Path]:
    """The folder of each minor version, such as "3.9", from pyenv, uv, conda, asdf, mise and PATH."""
    home = Path.home()
    variables = os.environ
    managers = [
        Path(variables.get("PYENV_ROOT", home / ".pyenv"), "versions"),
        Path(variables.get("UV_PYTHON_INSTALL_DIR", home / ".local/share/uv/python")),
        *(home / name / "installs/python" for name in (".asdf", ".local/share/mise")),
        *(Path(variables[name], "envs") for name in ("MAMBA_ROOT_PREFIX", "CONDA_ROOT") if name in variables),
        *home.glob("*conda*/envs"),
        *home.glob(".conda/envs"),
        *home.glob("m*forge*/envs"),
        *home.glob("micromamba/envs"),
        INTERPRETERS_IN_IMAGE,
    ]
    # Unlike a Path's own, these pass over a folder that the user may not enter.
    folders = []
    for manager in managers:
        folders += sorted(glob(f"{escape(str(manager))}/*/bin"), reverse=True)
    found: dict[str, Path] = {}
    for folder in (*folders, *os.get_exec_path()):
        for program in map(Path, glob(f"{escape(folder)}/python3.*")):
            prefix = program.resolve().parent.parent
            version = program.name.removeprefix("python")
            if os.path.exists(prefix / "lib" / program.name / "os.py") and version[2:].isdigit():
                found.setdefault(version, prefix)
    return found


def home_of(version: str | None) -> Path | None:
    """The folder that a sandbox must be shown. The system's own needs none, and a home folder is never shown."""
    prefix = installed().get(".".join((version or "").split(".")[:2]))
    is_shared = prefix and (
        prefix.is_relative_to("/usr") or prefix in (Path("/"), Path.home(), Path.home() / ".local")
    )
    return None if is_shared else prefix
