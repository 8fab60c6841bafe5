"""Building a submission. That runs its code, so it happens in a sandbox of its own, with no hidden test in it.

What the build made then goes to the tests as if it had been submitted. In the kept folders, where the
test runner is installed, it may write only where the builds of the baseline and golden do.
"""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from tribranch.errors import SandboxError
from tribranch.languages import toolchains
from tribranch.repo.tree import Changes, File, ancestors, matching, within
from tribranch.runtime import install, services
from tribranch.runtime.install import Layer
from tribranch.sandbox import transfer
from tribranch.sandbox.base import Layout
from tribranch.sandbox.process import Stopped
from tribranch.workspace.workspaces import Workspaces

BUILD_FAILED = "could not start, since the build failed"
MAX_MADE_BYTES = 2 << 30


@dataclass(frozen=True)
class Build:
    made: Changes = field(default_factory=dict)
    data: bytes | None = None
    """What its migration left in the services."""
    failure: str | None = None
    disturbance: str | None = None
    """As in a `Report`."""


def build(
    workspaces: Workspaces, baseline: str, changes: Changes, stop: threading.Event, *, always: bool = False
) -> Build:
    """What the build adds to these changes, beyond the baseline's. `always` builds even if no input changed."""
    runtime = workspaces.runtime
    if not (runtime.build or runtime.migrate):
        return Build()
    layers = workspaces.layout(baseline, stop).layers
    layer = Layer.at(layers[-1])
    if not (always or _touches_inputs(changes, runtime.build_inputs, layer)):
        return Build(failure=Layer.at(layers[0]).failure if layer.failure is None else layer.failure)
    with workspaces.open(baseline, "build", stop) as workspace:
        try:
            workspace.lay(changes)
            before = transfer.listing(workspace.sandbox, ())
            if (failure := install.build(workspace.sandbox, runtime.build)) is not None:
                return Build(failure=failure)
            written, gone = transfer.changed(before, transfer.listing(workspace.sandbox, ()))
            if sum(written.values()) > MAX_MADE_BYTES:
                return Build(failure=f"The build made more than {MAX_MADE_BYTES >> 20} MB.")
            wanted = sorted(path for path in written if not toolchains.is_in_cache(path))
            made: Changes = {**dict.fromkeys(gone), **dict(transfer.fetch(workspace.sandbox, wanted))}
            if not runtime.migrate:
                return Build(made)
            if (failure := services.migrate(workspace.sandbox)) is not None:
                return Build(failure=failure)
            return Build(made, services.data_of(workspace.sandbox))
        except Stopped:
            raise
        except SandboxError as error:
            return Build(failure=str(error), disturbance="lost its build")
        except transfer.TooLarge as error:
            return Build(failure=str(error))


def _touches_inputs(changes: Changes, inputs: tuple[str, ...], layer: Layer) -> bool:
    """A file that the baseline's build compiled is an input too, since the product would hide a change to it."""
    if matching(changes, inputs):
        return True
    compiled = toolchains.gathered(lambda toolchain: map(toolchain.source_of, layer.files))
    return not changes.keys().isdisjoint(compiled)


def allowed_in_kept(made: Changes, golden: Callable[[], Changes], layout: Layout) -> Changes:
    """Those of a build's files in the kept folders that the tests may get. Golden is built only if that decides."""
    *installed, built = (layer / "workspace" for layer in layout.layers)
    baselines = set(Layer.at(built.parent).files)
    kept = set(layout.runtime.keep)

    def is_as_on_baseline(path: str, file: File) -> bool:
        return (
            path in baselines and not (built / path).is_symlink() and (built / path).read_bytes() == file.data
        )

    def is_packages_own(folder: str) -> bool:
        """Whether the baseline's build made it, and not `setup`."""
        is_built = within(folder, kept) and (built / folder).is_dir()
        return is_built and not any((layer / folder).exists() for layer in installed)

    def allowed(path: str, file: File) -> bool:
        if any(toolchain.runs_at_start(path, file.data) for toolchain in toolchains.TOOLCHAINS):
            return not is_as_on_baseline(path, file) and file == golden().get(path)
        return path in baselines or any(map(is_packages_own, ancestors(path))) or path in golden()

    files = {path: file for path, file in made.items() if file}
    in_kept = {path: file for path, file in files.items() if within(path, kept)}
    return {path: file for path, file in in_kept.items() if allowed(path, file)}


def frozen_builds(layout: Layout) -> list[str]:
    """What `setup` compiled and `keep` preserves, though no `build` renews it. Dependencies do not count."""
    if layout.runtime.build or not layout.layers:
        return []
    folder = layout.layers[-1] / "workspace"
    files = []
    for name in layout.runtime.keep:
        if Path(name).name not in toolchains.KEPT:
            files += [folder / name, *(folder / name).rglob("*")]
    suffixes = toolchains.gathered(lambda toolchain: toolchain.compiled_suffixes)
    return sorted(str(path.relative_to(folder)) for path in files if path.suffix in suffixes)
