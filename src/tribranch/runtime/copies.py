"""Finding the repository in an image that was built elsewhere. Such a copy may hold the fix, or its whole history.

Each is covered by the workspace, so that what was installed to point at it gets the agent's code. What the image
compiled or installed inside the copy is taken into the workspace, as a layer.
"""

import json
import shlex
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from itertools import chain
from pathlib import Path, PurePosixPath
from posixpath import basename

from tribranch.base import cache
from tribranch.languages import toolchains
from tribranch.repo.git import split
from tribranch.repo.tree import Tree, as_glob, matching, within
from tribranch.runtime.install import Layer
from tribranch.sandbox import transfer
from tribranch.sandbox.base import TOOLS, Backend, Layout, Sandbox
from tribranch.sandbox.process import Output, housekeep

_NOWHERE = "/tmp/workspace"
_MADE = toolchains.gathered(lambda toolchain: toolchain.built_in_place)
_NOT_SEARCHED = ("/proc", "/sys", "/dev", TOOLS)
_SYSTEMS = ("/bin", "/etc", "/lib", "/usr/bin", "/usr/lib", "/usr/local/bin", "/usr/local/lib", "/usr/share")
_LANDMARKS = 24
_COMMON = (
    "readme*",
    "licen[cs]e*",
    "change*",
    "*.toml",
    "*.json",
    "*.md",
    "*.txt",
    "makefile",
    *toolchains.gathered(lambda toolchain: toolchain.common_files),
)


def covered(backend: Backend, layout: Layout, commit: str, baseline: Tree) -> Layout:
    """An image of ours has no copy to find. But its Dockerfile too may have filled the kept folders."""
    is_foreign = backend.abilities.preinstalled or backend.abilities.is_remote

    def search(folder: Path) -> None:
        packages = toolchains.gathered(lambda toolchain: toolchain.packages(baseline))
        landmarks = {top: _landmarks(baseline, top) for top in (".", *packages)}
        # The workspace lies elsewhere for now, since the image may have its copy in that very place.
        with backend.open(replace(layout, workdir=_NOWHERE, interpreter=None, role="tests")) as sandbox:
            copies = _find(sandbox, landmarks, layout.workdir) if is_foreign else {}
            whole = sorted((path for path, to in copies.items() if to == "."), key=len)
            places = _listed(sandbox, [layout.workdir, "-maxdepth", "0", "-type", "d", "-print0"]) + whole
            made = [*layout.runtime.keep, *_made(sandbox, places[0], baseline)] if places else []
            transfer.download(sandbox, places[0] if places else "/", made, folder / "workspace")
        (folder / "home").mkdir()
        (folder / "copies.json").write_text(json.dumps(copies))
        Layer().save(folder)

    layer = cache.entry(
        "copies",
        cache.key(backend.identity, layout.workdir, layout.runtime.keep, commit if is_foreign else None),
        search,
    )
    copies = json.loads((layer / "copies.json").read_text())
    outside = {path: to for path, to in copies.items() if not Path(path).is_relative_to(layout.workdir)}
    own = [layer] if any((layer / "workspace").iterdir()) else []
    return replace(layout, copies=outside, layers=(*layout.layers, *own))


def _landmarks(baseline: Tree, folder: str) -> list[str]:
    """A sample of a folder's files. Those of a package start with its name, as they do where it is installed."""
    if folder == ".":
        telling = [path for path in baseline if not _is_common(path)]
    else:
        above = folder.removesuffix(PurePosixPath(folder).name)
        telling = [path.removeprefix(above) for path in baseline if path.startswith(f"{folder}/")]
    return sorted(telling, key=cache.key)[:_LANDMARKS]


def _is_common(path: str) -> bool:
    """A file that any project may have, and that so says nothing."""
    return path.startswith(".") or ("/" not in path and bool(matching([path.lower()], _COMMON)))


def _find(sandbox: Sandbox, landmarks: dict[str, list[str]], workdir: str) -> dict[str, str | None]:
    """A folder is a copy if it has most of the landmarks. Every git repository is covered too, whatever it holds."""
    found = _files_named_like(sandbox, chain.from_iterable(landmarks.values()))
    copies: dict[str, str | None] = dict.fromkeys(_git_folders(sandbox, found))
    for folder, paths in landmarks.items():
        for top in _folders_with_most(paths, found):
            copy = _copy_in(top, folder)
            if copy and not workdir.startswith(f"{copy}/"):
                copies[copy] = folder
    return {path: to for path, to in copies.items() if not _is_below_any(path, copies)}


def _files_named_like(sandbox: Sandbox, paths: Iterable[str]) -> list[str]:
    """The image's files that have the name of one of these, or are named HEAD."""
    names = sorted({as_glob(basename(path)) for path in paths})
    pruned = _either("-path", [*_NOT_SEARCHED, _NOWHERE])
    wanted = _either("-name", ["HEAD", *names])
    return _listed(sandbox, ["/", *pruned, "-prune", "-o", *wanted, "-print0"])


def _either(test: str, values: list[str]) -> list[str]:
    """In the words of `find`."""
    words = []
    for value in values:
        words += ["-o", test, value]
    return ["(", *words[1:], ")"]


def _git_folders(sandbox: Sandbox, files: list[str]) -> list[str]:
    stores = [file.removesuffix("HEAD") + "objects" for file in files if file.endswith("/HEAD")]
    if not stores:
        return []
    found = _listed(sandbox, [*stores, "-maxdepth", "0", "-type", "d", "-print0"])
    return [store.removesuffix("/objects") for store in found]


def _folders_with_most(paths: list[str], files: list[str]) -> list[str]:
    counts: Counter[str] = Counter()
    for path in paths:
        counts.update(file.removesuffix(f"/{path}") for file in files if file.endswith(f"/{path}"))
    return [top for top, count in counts.items() if 2 * count > len(paths)]


def _copy_in(top: str, folder: str) -> str | None:
    """Where the copy of a repository's folder is, given that its landmarks lie under `top`."""
    holds_packages = any(toolchain.holds_packages(top) for toolchain in toolchains.TOOLCHAINS)
    if folder != ".":
        return f"{top}/{basename(folder)}" if holds_packages else None
    is_the_systems = any(map(Path(top).is_relative_to, _SYSTEMS))
    return None if holds_packages or is_the_systems else top


def _is_below_any(path: str, folders: Iterable[str]) -> bool:
    return any(path.startswith(f"{folder}/") for folder in folders)


def _made(sandbox: Sandbox, copy: str, baseline: Tree) -> list[str]:
    files = _listed(sandbox, [copy, "-name", ".git", "-prune", "-o", "-type", "f", "-printf", r"%P\0"])
    apart = {"build", "dist", *sandbox.layout.runtime.keep}
    untracked = [path for path in matching(files, _MADE) if path not in baseline]
    return [path for path in untracked if not within(path, apart)]


def _listed(sandbox: Sandbox, arguments: list[str]) -> list[str]:
    output = Output(transfer.MAX_LISTING_BYTES)
    housekeep(sandbox, "search the image", f"find {shlex.join(arguments)} 2>/dev/null; :", stdout=output)
    return split(bytes(output))
