"""What the name of each image meant when a run first used it. A tag can move, and a run's rewards must not."""

import threading
from collections.abc import Callable, Mapping

from tribranch.base.record import Record
from tribranch.errors import SandboxError

OWN = "the project's"
"""Stands for the image of the runtimes that name none."""


class Pin(Record):
    digest: str
    """Docker's id of the image, which is the digest of its configuration. On Modal, it is Modal's id."""
    reference: str | None = None
    """A name by which a registry gives this very image."""


class Pins:
    def __init__(
        self,
        images: Mapping[str, Pin],
        save: Callable[[dict[str, Pin]], object] = id,
        backend: str | None = None,
    ) -> None:
        """A cluster's worker is given the driver's `backend`, and may use no image that the driver did not find."""
        self.images = dict(images)
        self.backend = backend
        self._save = save
        self._lock = threading.Lock()

    def get(self, image: str | None) -> Pin | None:
        if image and self.backend and image not in self.images:
            raise SandboxError(
                f"The machine that drives the run cannot find the image {image}. Pull it there."
            )
        return self.images.get(image or OWN)

    def add(self, image: str | None, pin: Pin) -> None:
        """It is saved before any episode runs on it."""
        with self._lock:
            images = self.images | {image or OWN: pin}
            self._save(images)
            self.images = images


def gone(name: str, pin: Pin) -> SandboxError:
    advice = f"Run `docker pull {pin.reference}`" if pin.reference else "Bring it here"
    return SandboxError(
        f"The image {name} was {pin.digest[:19]} when it was first used, and this machine does not have that one. "
        f"{advice}, or start another run."
    )
