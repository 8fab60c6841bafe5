"""The base of everything that is stored or sent."""

from pydantic import BaseModel, ConfigDict


class Record(BaseModel):
    """Frozen, and strict about its keys: a misspelt one is refused. Only a stored run is read more leniently."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)
