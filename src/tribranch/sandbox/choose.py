"""Picking a backend. Nothing falls back to weaker isolation, and the choice is always said."""

import os
import resource
import threading
from collections.abc import Callable
from typing import Any

from tribranch.base.logs import log
from tribranch.errors import SandboxError
from tribranch.sandbox.backends import engine
from tribranch.sandbox.backends.bwrap import Bubblewrap
from tribranch.sandbox.backends.container import Containers
from tribranch.sandbox.backends.engine import FOLDER_LABEL
from tribranch.sandbox.backends.uid import SeparateUsers
from tribranch.sandbox.base import Backend
from tribranch.settings import Settings

_FIRST_CHOICE: dict[str, type[Backend]] = {
    "auto": Containers,
    "docker": Containers,
    "bwrap": Bubblewrap,
    "uid": SeparateUsers,
}


class Sandboxes:
    """A project's backends, each chosen on first use."""

    def __init__(self, settings: Settings) -> None:
        self.find_image: Callable[[], str | None] = lambda: settings.image
        self.abilities = _FIRST_CHOICE[settings.sandbox].abilities
        """Those of the backend that the settings ask for. Reading them starts nothing."""
        self._settings, self._lock = settings, threading.Lock()
        self._backends: dict[str | None, Backend] = {}

    @property
    def backend(self) -> Backend:
        return self.on(None)

    def on(self, image: str | None) -> Backend:
        """The backend for a runtime with an image of its own. With None, the project's."""
        if image and not self.abilities.uses_image:
            raise SandboxError(f"This task's runtime has the image {image!r}, which needs --sandbox docker.")
        with self._lock:
            if image not in self._backends:
                own = image and Containers(self._settings, _image(image))
                self._backends[image] = own or choose(self._settings, self.find_image)
            return self._backends[image]

    def forget(self) -> None:
        """Choose again, since the image was built anew."""
        self._backends.clear()

    def at_once(self, wanted: int | None = None) -> int:
        """How many episodes to run together: by default one for each processor."""
        return 1 if self.backend.abilities.in_server else wanted or max(2, os.cpu_count() or 1)


def choose(settings: Settings, find_image: Callable[[], str | None] | None = None) -> Backend:
    # A live episode holds about a dozen descriptors, and the usual soft limit is 1,024.
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 65536)), hard))
    if settings.sandbox == "uid":
        return SeparateUsers(settings)
    why = {}
    if settings.sandbox != "bwrap":
        try:
            name = find_image() if find_image else settings.image
            image = _image(name)
        except (engine.NoEngine, engine.NoImage) as error:
            if settings.sandbox == "docker":
                raise
            why = {
                "why": "no Docker engine answers"
                if isinstance(error, engine.NoEngine)
                else "no image is built"
            }
        else:
            log.info("Using Docker.", sandbox="docker", image=name)
            return _containers(settings, image)
    backend = Bubblewrap(settings)
    log.info("Using the embedded sandbox.", sandbox=backend.name, **why)
    return backend


def _image(name: str | None) -> dict[str, Any]:
    if not name:
        raise engine.NoImage(
            "The Docker sandbox needs an image. Set `image` in pyproject.toml, and run: imagectl -b"
        )
    if image := engine.inspect_image(name):
        return image
    raise engine.NoImage(
        f"There is no image {name!r} here. Build it with `imagectl -b`, or `docker pull` it."
    )


def _containers(settings: Settings, image: dict[str, Any]) -> Backend:
    labels = engine.labels(image)
    if settings.setup and settings.image and FOLDER_LABEL not in labels:
        log.warning("`setup` is not run on an image that was built elsewhere.")
    engine.remove_leftovers()
    return Containers(settings, image)
