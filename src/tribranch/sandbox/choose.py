"""Picking a backend. Nothing falls back to weaker isolation, and the choice is logged."""

import os
import resource
import sys
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from tribranch.base.logs import log
from tribranch.errors import SandboxError
from tribranch.sandbox.backends import engine
from tribranch.sandbox.backends.bwrap import Bubblewrap
from tribranch.sandbox.backends.container import Containers
from tribranch.sandbox.backends.images import Image
from tribranch.sandbox.backends.uid import SeparateUsers
from tribranch.sandbox.base import Abilities, Backend
from tribranch.sandbox.pins import Pin, Pins, gone
from tribranch.sandbox.process import Stopped
from tribranch.settings import Settings

_ASKED_FOR = {
    "auto": Containers.abilities,
    "docker": Containers.abilities,
    "bwrap": Bubblewrap.abilities,
    "modal": Abilities(is_remote=True),
    "uid": SeparateUsers.abilities,
}
_REMOTE_AT_ONCE = 32


class Sandboxes:
    """A project's backends, each chosen on first use."""

    def __init__(self, settings: Settings) -> None:
        self.find_image: Callable[[], str | None] = lambda: settings.image
        self.find_root: Callable[[], str | None] = lambda: None
        """The image that the embedded sandbox or Modal starts from, for a runtime that names none."""
        self.abilities = _ASKED_FOR[settings.sandbox]
        """Those of the backend that the settings ask for. Reading them starts nothing."""
        self._settings = settings
        self._locks: defaultdict[str | None, threading.Lock] = defaultdict(threading.Lock)
        self._backends: dict[tuple[str | None, Pin | None], Backend] = {}
        self._pins: Pins | None = None
        most = settings.max_test_runs or (sys.maxsize if self.abilities.is_remote else processors())
        self._turns = threading.Semaphore(most)

    @property
    def backend(self) -> Backend:
        return self.on(None)

    def on(self, image: str | None) -> Backend:
        """The backend for a runtime with an image of its own. With None, the project's."""
        with self._locks[image]:
            pins = self._pins
            pin = pins.get(image) if pins else None
            if (image, pin) not in self._backends:
                self._backends[image, pin] = (
                    _on_image(self._settings, image, pin) if image else self._own(pin)
                )
            backend = self._backends[image, pin]
            if pins and not pin and backend.pin:
                pins.add(image, backend.pin)
                self._backends[image, backend.pin] = backend
            return backend

    def _own(self, pin: Pin | None) -> Backend:
        settings = self._settings
        if self._pins and self._pins.backend:
            settings = settings.model_copy(update={"sandbox": self._pins.backend})
        return choose(settings, self.find_image, self.find_root, pin)

    @contextmanager
    def pinned(self, pins: Pins) -> Iterator[None]:
        """Within this, an image's name means what `pins` says. They are told of each image that is new to them."""
        self._pins = pins
        try:
            yield
        finally:
            self._pins = None

    def pin_ahead(self, image: str) -> None:
        """Pin a runtime's image that other machines will use. This one does not unpack it."""
        assert self._pins
        if self.abilities.is_remote:
            self.on(image)
        elif not self._pins.get(image):
            self._pins.add(image, Image.find(image, self._settings.root).pin)

    def forget(self) -> None:
        """Choose again, since the image was built anew."""
        self._backends.clear()

    def at_once(self, wanted: int | None = None) -> int:
        """How many episodes to run together: by default one for each processor."""
        if self.backend.abilities.in_server:
            return 1
        return wanted or (_REMOTE_AT_ONCE if self.abilities.is_remote else processors())

    @contextmanager
    def turn(self, stop: threading.Event) -> Iterator[None]:
        """Wait until a test run may start. Too many at once would starve one another into timing out."""
        while not self._turns.acquire(timeout=0.2):
            if stop.is_set():
                raise Stopped("The episode was closed.")
        try:
            yield
        finally:
            self._turns.release()


def processors() -> int:
    count = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count()
    return max(2, count or 1)


def choose(
    settings: Settings,
    find_image: Callable[[], str | None] | None = None,
    find_root: Callable[[], str | None] = lambda: None,
    pin: Pin | None = None,
) -> Backend:
    # A live episode holds about a dozen descriptors, and the usual soft limit is 1,024.
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 65536)), hard))
    if settings.sandbox == "uid":
        return SeparateUsers(settings)
    if settings.sandbox == "modal":
        log.info("Using Modal.", sandbox="modal")
        return _modal(settings, find_root(), pin)
    details = {}
    if settings.sandbox != "bwrap":
        try:
            name = find_image() if find_image else settings.image
            image = _image(name, pin)
        except (engine.NoEngine, engine.NoImage) as error:
            if settings.sandbox == "docker":
                raise
            no_engine = isinstance(error, engine.NoEngine)
            details["why"] = "no Docker engine answers" if no_engine else "no image is built"
        else:
            log.info("Using Docker.", sandbox="docker", image=name)
            return _containers(settings, image, is_built_here=name != settings.image)
    backend = _embedded(settings, root := find_root(), pin)
    if root:
        details["image"] = root
    log.info("Using the embedded sandbox.", sandbox=backend.name, **details)
    return backend


def _on_image(settings: Settings, name: str, pin: Pin | None) -> Backend:
    """The backend for a runtime's own image. With `auto`, that is Docker if Docker has the image."""
    if settings.sandbox == "uid":
        raise SandboxError(
            f"This task's runtime has the image {name!r}, which cannot run inside another image."
        )
    if settings.sandbox == "modal":
        return _modal(settings, name, pin)
    wanted = pin.digest if pin else name
    if settings.sandbox == "docker" or (settings.sandbox == "auto" and engine.local_image(wanted)):
        return Containers(settings, _image(name, pin))
    return _embedded(settings, name, pin)


def _embedded(settings: Settings, image: str | None, pin: Pin | None) -> Backend:
    Bubblewrap.check_installed()
    return Bubblewrap(settings, Image.find(image, settings.root, pin) if image else None)


def _modal(settings: Settings, image: str | None, pin: Pin | None) -> Backend:
    from tribranch.sandbox.backends.modal import Modal

    return Modal(settings, image, pin)


def _image(name: str | None, pin: Pin | None) -> dict[str, Any]:
    if not name:
        raise engine.NoImage(
            "The Docker sandbox needs an image. Set `image` in pyproject.toml, and run: imagectl -b"
        )
    if image := engine.inspect_image(pin.digest if pin else name):
        return image
    if pin:
        raise gone(name, pin)
    raise engine.NoImage(
        f"There is no image {name!r} here. Build it with `imagectl -b`, or `docker pull` it."
    )


def _containers(settings: Settings, image: dict[str, Any], *, is_built_here: bool) -> Backend:
    """A dataset's image is built by each machine that needs it, so no digest holds on another."""
    if settings.setup and settings.image and engine.FOLDER_LABEL not in engine.labels(image):
        log.warning("`setup` is not run on an image that was built elsewhere.")
    engine.remove_leftovers()
    containers = Containers(settings, image)
    if is_built_here:
        containers.pin = None
    return containers
