"""The image of a Harbor task: the variables and the toolchains that our own sandbox has."""

import json
import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from tribranch.sandbox.base import TOOLS, Layout, variables

_DOCKERFILE = """{toolchains}
RUN mkdir -m 700 /srv/tribranch
WORKDIR /srv/tribranch
COPY engine/pyproject.toml engine/constraints.txt engine/
RUN python3 -m venv venv && venv/bin/pip install -q --no-cache-dir -c engine/constraints.txt uv \\
    && venv/bin/uv pip install -qn -p venv -c engine/constraints.txt -r engine/pyproject.toml
COPY engine/src engine/src
COPY baseline.tar ./
{path}
RUN mkdir repo && tar -xf baseline.tar -C repo && rm baseline.tar \\
    && PYTHONPATH=engine/src venv/bin/python -m tribranch.formats.harbor_inside prepare
{copies}
{variables}
WORKDIR {workdir}
"""
_IMAGES_PATH = "\0"
"""Stands for the image's own PATH. No variable can hold this character."""
_HARBORS_OWN = ("HOME", "USER", "SHELL", "TERM")
"""Harbor runs commands as several users, and some of its agents need a real terminal."""
_LONGEST_VALUE = 8000
"""Docker reads no line of over 64 kB, and a character takes up to four bytes."""


def steps(layout: Layout, toolchains: Sequence[Path]) -> str:
    """What follows the project's own part of the Dockerfile. The toolchains lie in toolchains/, by number."""
    path = ":".join([*(f"{folder}/bin" for folder in toolchains), f"{TOOLS}/bin", _IMAGES_PATH])
    lines = [_env(name, value) for name, value in _variables(layout).items() if _fits_env(name, value)]
    return _DOCKERFILE.format(
        toolchains="".join(_copy(number, folder) for number, folder in enumerate(toolchains)),
        path=_env("PATH", path),
        copies="".join(_cover(copy, to, layout.workdir) for copy, to in layout.copies.items()),
        variables="\n".join(lines),
        workdir=layout.workdir,
    )


def other_variables(layout: Layout) -> dict[str, str]:
    """Those that no ENV can hold, for task.toml."""
    return {name: _literal(value) for name, value in _variables(layout).items() if not _fits_env(name, value)}


def _variables(layout: Layout) -> dict[str, str]:
    found = variables(layout, _IMAGES_PATH)
    for name in _HARBORS_OWN:
        if name not in layout.runtime.variables:
            del found[name]
    return found


def _fits_env(name: str, value: str) -> bool:
    return name.isidentifier() and len(value) <= _LONGEST_VALUE and not {"\n", "\r"} & set(value)


def _env(name: str, value: str) -> str:
    return f"ENV {name}={_quoted(value)}".replace(_IMAGES_PATH, "${PATH}")


def _quoted(text: str) -> str:
    """Between double quotes, Docker reads only these three characters as more than themselves."""
    return '"' + re.sub(r'[\\"$]', r"\\\g<0>", text) + '"'


def _literal(value: str) -> str:
    """Harbor fills in a value that is `${NAME}` from its own machine, but takes a default as it stands."""
    is_template = value.startswith("${") and value.endswith("}") and "\n" not in value
    return f"${{TRIBRANCH_UNSET:-{value}}}" if is_template else value


def _copy(number: int, folder: Path) -> str:
    """A toolchain goes where it was, since its programs may hold that path. Only root can change it."""
    copy = json.dumps([f"toolchains/{number}/", _quoted(f"{folder}/")], ensure_ascii=False)
    enter = shlex.join(["chmod", "o+rx", str(folder), *map(str, folder.parents)])
    return f"\nCOPY {copy}\nRUN {enter}"


def _cover(copy: str, to: str | None, workdir: str) -> str:
    """As in a sandbox, an image's own copy of the repository, which may hold the fix, gives way to the workspace."""
    commands = [shlex.join(["rm", "-rf", copy])]
    if to:
        commands.append(shlex.join(["ln", "-s", f"{workdir}/{to}", copy]))
    return f"RUN if [ -e {shlex.quote(copy)} ]; then {' && '.join(commands)}; fi\n"
