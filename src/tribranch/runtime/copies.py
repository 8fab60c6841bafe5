"""Finding the repository in an image that was built elsewhere. Such a copy may hold the fix, or its whole history.

Each is covered by the workspace, so that what was installed to point at it gets the agent's code. What the image
compiled or installed inside the copy is taken into the workspace, as a layer.
"""

import json
import shlex
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path, PurePosixPath

from tribranch.base import cache
from tribranch.repo.git import split
from tribranch.repo.tree import Tree, as_glob, matching, within
from tribranch.runtime.install import Layer
from tribranch.sandbox import transfer
from tribranch.sandbox.base import TOOLS, Backend, Layout, Sandbox
from tribranch.sandbox.process import Output, housekeep

_NOWHERE = "/tmp/workspace"
_MADE = ("*.so", "*.egg-info/*", "version.py", "_version.py", "__version__.py")
_NOT_SEARCHED = ("/proc", "/sys", "/dev", TOOLS)
_SYSTEMS = ("/bin", "/etc", "/lib", "/usr/bin", "/usr/lib", "/usr/local/bin", "/usr/local/lib", "/usr/share")
_LANDMARKS = 24
_COMMON = (
    "readme*",
    "licen[cs]e*",
    "change*",
    "setup.*",
    "*.toml",
    "*.json",
    "*.md",
    "*.txt",
    "makefile",
    "index.js",
)


def covered(backend: Backend, layout: Layout, commit: str, baseline: Tree) -> Layout:
    """An image of ours has no copy to find. But its Dockerfile too may have filled the kept folders."""
    is_foreign = backend.abilities.preinstalled or backend.abilities.is_remote

    def search(folder: Path) -> None:
        landmarks = {top: _landmarks(baseline, top) for top in (".", *_packages(baseline))}
        # The workspace lies elsewhere for now, since the image may have its copy in that very place.
        with backend.open(replace(layout, workdir=_NOWHERE, python=None, role="tests")) as sandbox:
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
        cache.key(backend.identity, layout.workdir, layout.runtime.keep, commit * is_foreign),
        search,
    )
    copies = json.loads((layer / "copies.json").read_text())
    outside = {path: to for path, to in copies.items() if not Path(path).is_relative_to(layout.workdir)}
    return replace(layout, copies=outside, layers=(layer,) if any((layer / "workspace").iterdir()) else ())


def _packages(baseline: Tree) -> Iterator[str]:
    """The Python packages that an installed copy would consist of."""
    for path in baseline:
        folder, _, name = path.rpartition("/")
        is_at_top = folder.rpartition("/")[0] in ("", "src", "lib")
        if (
            name == "__init__.py"
            and folder
            and is_at_top
            and folder.rpartition("/")[2] not in ("test", "tests")
        ):
            yield folder


def _landmarks(baseline: Tree, folder: str) -> list[str]:
    """A sample of a folder's files. Those of a package start with its name, as they do where it is installed."""
    above = "" if folder == "." else folder.removesuffix(PurePosixPath(folder).name)
    inside = (path.removeprefix(above) for path in baseline if folder == "." or path.startswith(f"{folder}/"))
    telling = [path for path in inside if folder != "." or not _is_common(path)]
    return sorted(telling, key=cache.key)[:_LANDMARKS]


def _is_common(path: str) -> bool:
    """A file that any project may have, and that so says nothing."""
    return path.startswith(".") or ("/" not in path and bool(matching([path.lower()], _COMMON)))


def _find(sandbox: Sandbox, landmarks: dict[str, list[str]], workdir: str) -> dict[str, str | None]:
    """A folder is a copy if it has most of the landmarks. Every git repository is covered too, whatever it holds."""
    names = sorted({as_glob(path.rpartition("/")[2]) for paths in landmarks.values() for path in paths})
    pruned = [word for path in (*_NOT_SEARCHED, _NOWHERE) for word in ("-o", "-path", path)][1:]
    wanted = [word for name in names for word in ("-o", "-name", name)]
    found = _listed(
        sandbox, ["/", "(", *pruned, ")", "-prune", "-o", "(", "-name", "HEAD", *wanted, ")", "-print0"]
    )
    copies: dict[str, str | None] = {}
    for folder, paths in landmarks.items():
        counts = Counter(
            file.removesuffix(f"/{path}") for file in found for path in paths if file.endswith(f"/{path}")
        )
        for top in (top for top, count in counts.items() if 2 * count > len(paths)):
            if folder != "." and top.endswith("-packages"):
                copies[f"{top}/{PurePosixPath(folder).name}"] = folder
            elif (
                folder == "."
                and top
                and not top.endswith("-packages")
                and not any(map(Path(top).is_relative_to, _SYSTEMS))
            ):
                copies[top] = "."
    heads = [file.removesuffix("/HEAD") for file in found if file.endswith("/HEAD")]
    stores = (
        _listed(sandbox, [*(f"{head}/objects" for head in heads), "-maxdepth", "0", "-type", "d", "-print0"])
        if heads
        else []
    )
    copies = {path: to for path, to in copies.items() if not workdir.startswith(f"{path}/")}
    copies = dict.fromkeys(store.removesuffix("/objects") for store in stores) | copies
    return {
        path: to for path, to in copies.items() if not any(path.startswith(f"{other}/") for other in copies)
    }


def _made(sandbox: Sandbox, copy: str, baseline: Tree) -> list[str]:
    files = _listed(sandbox, [copy, "-name", ".git", "-prune", "-o", "-type", "f", "-printf", r"%P\0"])
    apart = {"build", "dist", *sandbox.layout.runtime.keep}
    return [path for path in matching(files, _MADE) if path not in baseline and not within(path, apart)]


def _listed(sandbox: Sandbox, arguments: list[str]) -> list[str]:
    output = Output(transfer.MAX_LISTING_BYTES)
    housekeep(sandbox, "search the image", f"find {shlex.join(arguments)} 2>/dev/null; :", stdout=output)
    return split(bytes(output))
