"""Runtimes in an image. They are installed when it is built, so that its own server needs no network."""

import json
import tarfile
from functools import partial
from pathlib import Path

from tribranch.base.command import on_host
from tribranch.languages.python import interpreters
from tribranch.repo.pack import pack
from tribranch.runtime import install
from tribranch.settings import Settings
from tribranch.task.runtime import Runtime
from tribranch.task.task import Task
from tribranch.workspace.workspaces import Workspaces

FOLDER = "runtimes"


def send(workspaces: Workspaces, tasks: list[Task], folder: Path) -> None:
    """On the host: write one baseline for each `setup` that must be run, and the Pythons that those need."""
    for task in tasks:
        mirror = workspaces.repositories.mirror(task.repo)
        key = install.setup_key(task.runtime, task.repo, mirror.tree(task.trees.baseline))
        if key and not task.runtime.image and not (folder / key).exists():
            pack(mirror, folder / key, {"baseline": task.trees.baseline})
            (folder / key / "runtime.json").write_text(
                json.dumps([task.repo, task.runtime.model_dump(mode="json")])
            )
            send_python(task.runtime, folder)


def send_python(runtime: Runtime, folder: Path) -> None:
    """Pack the host's copy of the runtime's Python. If that does not run in the image, uv downloads another."""
    home = interpreters.home_of(runtime.python)
    archive = folder / f"{runtime.python}.tar"
    if home and not archive.exists():
        folder.mkdir(exist_ok=True)
        with tarfile.open(archive, "w") as packer:
            packer.add(home, filter=_without_packages)


def _without_packages(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
    is_unwanted = member.name.endswith((".a", "/test", "/share")) or "/site-packages/" in member.name
    return None if is_unwanted else member


def install_sent(settings: Settings, folder: Path) -> None:
    """In the image's build. Each Python goes where it was on the host, since it finds its libraries by that path."""
    for archive in sorted(folder.glob("*.tar")):
        with tarfile.open(archive) as packed:
            home = Path("/", packed.getnames()[0])
        on_host("tar", "-xf", archive, "--no-same-owner", "-C", "/")
        on_host("chmod", "o+x", *home.parents)
        interpreters.IN_IMAGE.mkdir(exist_ok=True)
        (interpreters.IN_IMAGE / archive.stem).symlink_to(home)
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
