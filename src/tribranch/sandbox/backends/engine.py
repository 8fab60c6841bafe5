"""Reaching the Docker engine, with one line of advice for each way in which that fails.

The client library is imported only when an engine is spoken to.
"""

from __future__ import annotations

import functools
import os
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

from tribranch.errors import SandboxError
from tribranch.sandbox.pins import Pin

if TYPE_CHECKING:
    from docker import APIClient


PRIVATE = "/srv/tribranch"
"""The one folder of an image that holds tasks, mirror, hidden tests and Tribranch. Only root may enter."""
FOLDER_LABEL = "tribranch.folder"
OWNER_LABEL = "tribranch.owner"


class NoEngine(SandboxError):
    """No Docker engine answers."""


class NoImage(SandboxError):
    """The engine does not have the image."""


@functools.cache
def connect() -> APIClient:
    import docker

    try:
        return docker.from_env(timeout=600, max_pool_size=256).api
    except docker.errors.DockerException as error:
        if "Permission denied" in str(error):
            raise NoEngine(
                "You may not use the Docker socket. Run `sudo usermod -aG docker $USER`, and log in again."
            ) from None
        raise NoEngine(
            "No Docker engine answers. Start it (`sudo systemctl start docker`, or open Docker Desktop)."
        ) from None


@contextmanager
def talking(what: str) -> Iterator[APIClient]:
    """Gives the client, and turns its errors into a SandboxError that says `what` failed."""
    from docker.errors import DockerException

    try:
        yield connect()
    except (DockerException, OSError) as error:
        raise SandboxError(
            f"Docker could not {what}: {getattr(error, 'explanation', None) or error}"
        ) from None


def inspect_image(name: str) -> dict[str, Any] | None:
    from docker.errors import NotFound

    with talking(f"look up the image {name!r}") as engine, suppress(NotFound):
        return dict(engine.inspect_image(name))  # type: ignore[no-untyped-call]
    return None


def local_image(name: str) -> dict[str, Any] | None:
    """Like `inspect_image`, but also None if no engine answers, or if Docker rejects the name."""
    with suppress(SandboxError):
        return inspect_image(name)
    return None


def pin_of(image: dict[str, Any]) -> Pin:
    return Pin(digest=image["Id"], reference=min(image.get("RepoDigests") or (), default=None))


def labels(image: dict[str, Any]) -> dict[str, str]:
    return dict((image.get("Config") or {}).get("Labels") or {})


def identity() -> str:
    about = _about()
    return f"{about.get('ID')} {about.get('ServerVersion')} {about.get('SecurityOptions')}"


def processor_count() -> int:
    """Of the engine's machine, which may be another, or a virtual one."""
    return int(_about()["NCPU"])


@functools.cache
def _about() -> dict[str, Any]:
    with talking("describe itself") as engine:
        return dict(engine.info())


def owner() -> str:
    return f"{socket.gethostname()}:{os.getpid()}"


def remove_leftovers() -> int:
    """Remove our containers whose owner is gone. Most were created but never started, so nothing ended them."""
    removed = 0
    with talking("remove old containers") as engine:
        for container in engine.containers(all=True, filters={"label": OWNER_LABEL}):
            host, _, pid = container["Labels"][OWNER_LABEL].rpartition(":")
            idle = container["State"] != "running" and time.time() - container["Created"] > 3600
            if idle or (host == socket.gethostname() and pid.isdigit() and not _is_alive(int(pid))):
                with suppress(OSError):
                    engine.remove_container(container["Id"], v=True, force=True)
                    removed += 1
    return removed


def _is_alive(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError as error:
        return isinstance(error, PermissionError)
    return True
