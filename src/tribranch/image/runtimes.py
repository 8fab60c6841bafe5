"""Runtimes in an image. They are installed when it is built, so that its own server needs no network."""

import json
import tarfile
from functools import partial
from pathlib import Path

from tribranch.base import cache
from tribranch.base.command import on_host
from tribranch.languages import toolchains
from tribranch.languages.toolchain import INTERPRETERS_IN_IMAGE
from tribranch.repo.pack import pack
from tribranch.runtime import install
from tribranch.settings import Settings
from tribranch.task.runtime import Runtime
from tribranch.task.task import Task
from tribranch.workspace.workspaces import Workspaces

FOLDER = "runtimes"


def send(workspaces: Workspaces, tasks: list[Task], folder: Path) -> None:
    """On the host: write one baseline for each `setup` that must be run, and the interpreters that those need."""
    for task in tasks:
        mirror = workspaces.repositories.mirror(task.repo)
        runtime = task.runtime
        key = install.setup_key(runtime, task.repo, mirror.tree(task.trees.baseline))
        if fetched := runtime.model_dump(include={"tools", "packages", "services"}, exclude_defaults=True):
            key = cache.key(key, fetched)
        if key and not task.runtime.image and not (folder / key).exists():
            pack(mirror, folder / key, {"baseline": task.trees.baseline})
            (folder / key / "runtime.json").write_text(
                json.dumps([task.repo, task.runtime.model_dump(mode="json")])
            )
            send_interpreter(task.runtime, folder)


def send_interpreter(runtime: Runtime, folder: Path) -> None:
    """Pack the host's copy of the runtime's. If that does not run in the image, `setup` downloads another."""
    home = toolchains.interpreter(runtime)
    archive = folder / f"{cache.key(home)}.tar"
    if home and not archive.exists():
        folder.mkdir(exist_ok=True)
        with tarfile.open(archive, "w") as packer:
            packer.add(home, filter=_unless_spare)


def _unless_spare(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
    is_spare = any(toolchain.is_spare(member.name) for toolchain in toolchains.TOOLCHAINS)
    return None if is_spare else member


def install_sent(settings: Settings, folder: Path) -> None:
    """In the image's build. An interpreter goes where it was on the host, since it finds its libraries there."""
    for archive in sorted(folder.glob("*.tar")):
        with tarfile.open(archive) as packed:
            home = Path("/", packed.getnames()[0])
        on_host("tar", "-xf", archive, "--no-same-owner", "-C", "/")
        on_host("chmod", "o+x", *home.parents)
        INTERPRETERS_IN_IMAGE.mkdir(exist_ok=True)
        (INTERPRETERS_IN_IMAGE / archive.stem).symlink_to(home)
        archive.unlink()
    for file in sorted(folder.glob("*/runtime.json")):
        repo, fields = json.loads(file.read_text())
        runtime = Runtime(**fields)
        own = settings.model_copy(update={"repo": str(file.parent), "sandbox": "uid"})
        workspaces = Workspaces(own).of(None, runtime)
        snapshot = workspaces.snapshot(workspaces.mirror.pin("baseline")[0])
        install.set_up(
            workspaces.backend,
            workspaces.layout(None),
            repo,
            snapshot.entries,
            partial(getattr, snapshot, "tree"),
        )
