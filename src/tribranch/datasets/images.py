"""A dataset's base image: the context that it is built from, and a local build for the Docker sandbox."""

import os
import re
from pathlib import Path

from tribranch.base import cache
from tribranch.base.logs import log
from tribranch.base.text import read_bytes, read_text
from tribranch.datasets import writing
from tribranch.datasets.layout import Dataset
from tribranch.errors import SandboxError
from tribranch.image import build
from tribranch.repo.mirror import Mirror
from tribranch.repo.pack import check_out
from tribranch.sandbox.backends import engine
from tribranch.sandbox.backends.images import Image
from tribranch.settings import Settings


def write_context(dataset: Dataset, folder: Path) -> None:
    """A clone, so that no uncommitted or ignored file gets in, with the dataset's two files on top."""
    check_out(Mirror(str(dataset.repository)), folder)
    files = _own_files(dataset)
    if not re.search(rb"(?im)^\s*(COPY|ADD)\s+(--\S+\s+)*\./?\s", files["Dockerfile"]):
        files["Dockerfile"] += b"\nWORKDIR /app\nCOPY . /app\n"
    for name in (*files, ".dockerignore"):
        (folder / name).unlink(missing_ok=True)
    writing.write(folder, files)


def _own_files(dataset: Dataset) -> dict[str, bytes]:
    files = writing.dataset_files(writing.DEFAULT_BASE_IMAGE)
    for name in files:
        if (dataset.path / name).exists():
            files[name] = read_bytes(dataset.path / name)
    return files


def local_image(dataset: Dataset) -> str:
    """A name that changes with the Dockerfile and requirements. New commits need no rebuild."""
    return f"tribranch-dataset:{cache.key(dataset.repository, _own_files(dataset))[:16]}"


def prepare_local_image(dataset: Dataset, settings: Settings) -> str:
    """The image to grade in. `auto` builds it only where that needs no download of a base image."""
    image = local_image(dataset)
    with cache.locked(cache.folder("images") / cache.key(image)):
        if engine.inspect_image(image):
            return image
        if not (dataset.path / "Dockerfile").exists():
            raise engine.NoImage(
                f"{dataset.path} has no Dockerfile. Write one with: tribranch validate-dataset --fix"
            )
        if settings.sandbox == "auto" and not ((base := base_of(dataset)) and engine.inspect_image(base)):
            log.info("To build the dataset's Dockerfile and grade in it, add --sandbox docker.")
            raise engine.NoImage("The dataset's image is not built.")
        log.info("Building the dataset's image, once.", image=image)
        with cache.scratch() as scratch:
            write_context(dataset, scratch / "context")
            build.build(
                image, scratch / "context", scratch / "context/Dockerfile", build.network_flags(settings)
            )
    return image


def base_of(dataset: Dataset) -> str | None:
    """The image that the dataset's Dockerfile starts from."""
    dockerfile = dataset.path / "Dockerfile"
    found = dockerfile.exists() and re.search(
        r"(?im)^\s*FROM\s+(?:--\S+\s+)*([\w./:@-]+)", read_text(dockerfile)
    )
    return found[1] if found else None


def embedded_root(dataset: Dataset, settings: Settings) -> str | None:
    """The base image, as the embedded sandbox's root. Nothing can be built there, so it must bring its own Python.

    Only a name with a registry, such as `docker.io/library/python:3.12`, is downloaded. `ubuntu:24.04` is not.
    """
    base = base_of(dataset)
    if settings.sandbox == "modal" or not base or not re.match(r"(localhost|[^/]*[.:][^/]*)/", base):
        return None
    try:
        image = Image.find(base, dataset.path)
        folders = image.variables["PATH"].split(":")
        if any(os.path.lexists(f"{image.unpacked()}/rootfs{folder}/python3") for folder in folders):
            log.info("The Dockerfile's steps are not run here. For them, add --sandbox docker.")
            return base
        reason = f"{base} has no python3."
    except SandboxError as error:
        reason = str(error)
    log.warning("This machine's programs stand in for the dataset's base image.", why=reason)
    return None
