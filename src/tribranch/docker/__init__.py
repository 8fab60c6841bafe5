"""Images, and the Docker engine. The client library is imported only when an engine is spoken to."""

from tribranch import cache
from tribranch.settings import Settings

PRIVATE = "/srv/tribranch"
"""The one folder of an image that holds tasks, mirror, hidden tests and engine. Only root may enter."""
FOLDER_LABEL = "tribranch.folder"
SETUP_LABEL = "tribranch.setup"
OWNER_LABEL = "tribranch.owner"


def setup_digest(settings: Settings) -> str:
    return cache.key(settings.setup, settings.keep)
