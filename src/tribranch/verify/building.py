"""Building a submission. That runs its code, so it happens in a sandbox of its own, with no hidden test in it.

What the build made then goes to the tests as if it had been submitted. In the kept folders, where the
test runner is installed, it may write only where the builds of the baseline and golden do.
"""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from tribranch.errors import SandboxError
from tribranch.repo.tree import Changes, File, ancestors, matching, within
from tribranch.runtime import install
from tribranch.runtime.install import Layer
from tribranch.sandbox import transfer
from tribranch.sandbox.base import Layout
from tribranch.sandbox.process import Stopped
from tribranch.workspace.workspaces import Workspaces

BUILD_FAILED = "could not start, since the build failed"
MAX_MADE_BYTES = 2 << 30
_START_UP = ("*.pth", "*.egg-link", "__editable__*", "_editable*", "sitecustomize*", "usercustomize*")


@dataclass(frozen=True)
class Build:
    made: Changes = field(default_factory=dict)
    failure: str | None = None
    disturbance: str | None = None
    """As in a `Report`."""


def build(
    workspaces: Workspaces, baseline: str, changes: Changes, stop: threading.Event, *, always: bool = False
) -> Build:
    """What the build adds to these changes, beyond the baseline's. `always` builds even if no input changed."""
    if not workspaces.runtime.build:
        return Build()
    layer = Layer.at(workspaces.layout(baseline, stop).layers[-1])
    if not (always or _touches_inputs(changes, workspaces.runtime.build_inputs, layer)):
        return Build(failure=layer.failure)
    with workspaces.open(baseline, "build", stop) as workspace:
        try:
            workspace.lay(changes)
            before = transfer.listing(workspace.sandbox, ())
            if (failure := install.build(workspace.sandbox)) is not None:
                return Build(failure=failure)
            written, gone = transfer.changed(before, transfer.listing(workspace.sandbox, ()))
            if sum(written.values()) > MAX_MADE_BYTES:
                return Build(failure=f"The build made more than {MAX_MADE_BYTES >> 20} MB.")
            wanted = sorted(path for path in written if "__pycache__/" not in path)
            return Build({**dict.fromkeys(gone), **dict(transfer.fetch(workspace.sandbox, wanted))})
        except Stopped:
            raise
        except SandboxError as error:
            return Build(failure=str(error), disturbance="lost its build")
        except transfer.TooLarge as error:
            return Build(failure=str(error))


def _touches_inputs(changes: Changes, inputs: tuple[str, ...], layer: Layer) -> bool:
    """`fast.py` is an input too, if the baseline's build compiled it to `fast.cpython-311.so`."""
    compiled = {
        f"{Path(path).with_name(Path(path).name.partition('.')[0])}.py"
        for path in layer.files
        if path.endswith(".so")
    }
    return bool(matching(changes, inputs) or compiled & changes.keys())


def allowed_in_kept(made: Changes, golden: Callable[[], Changes], layout: Layout) -> Changes:
    """Those of a build's files in the kept folders that the tests may get. Golden is built only if that decides."""
    *installed, built = (layer / "workspace" for layer in layout.layers)
    baselines, kept = set(Layer.at(built.parent).files), set(layout.runtime.keep)

    def is_as_on_baseline(path: str, file: File) -> bool:
        return (
            path in baselines and not (built / path).is_symlink() and (built / path).read_bytes() == file.data
        )

    def allowed(path: str, file: File) -> bool:
        if matching([path], _START_UP) or (path.endswith("entry_points.txt") and b"pytest11" in file.data):
            return not is_as_on_baseline(path, file) and file == golden().get(path)
        # A folder that the baseline's build made, and not `setup`, is the package's own.
        folders = (f for f in ancestors(path) if within(f, kept) and (built / f).is_dir())
        in_own_folder = any(not any((layer / folder).exists() for layer in installed) for folder in folders)
        return path in baselines or in_own_folder or path in golden()

    return {path: file for path, file in made.items() if file and within(path, kept) and allowed(path, file)}


def frozen_builds(layout: Layout) -> list[str]:
    """What `setup` compiled and `keep` preserves, though no `build` renews it. Dependencies do not count."""
    if layout.runtime.build or not layout.layers:
        return []
    folder = layout.layers[-1] / "workspace"
    kept = (
        folder / name
        for name in layout.runtime.keep
        if Path(name).name not in (".venv", "node_modules", "target")
    )
    files = (
        path
        for top in kept
        for path in (top, *top.rglob("*"))
        if path.suffix in (".so", ".o", ".a", ".class")
    )
    return sorted(str(path.relative_to(folder)) for path in files)
