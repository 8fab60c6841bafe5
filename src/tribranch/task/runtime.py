"""What a task runs on, and how much of the machine it may take."""

from typing import Self

from pydantic import Field

from tribranch.base.record import Record
from tribranch.settings import Settings


class Runtime(Record):
    setup: str | None = None
    keep: tuple[str, ...] = ()
    variables: dict[str, str] = Field(default_factory=dict)

    @classmethod
    def of(cls, settings: Settings) -> Self:
        """The project's default runtime."""
        return cls(setup=settings.setup, keep=settings.keep, variables=settings.variables)


class Limits(Record):
    """Each field is the setting of the same name."""

    network: bool
    test_timeout: float
    setup_timeout: float
    max_memory_mb: int
    max_processes: int
    max_file_mb: int
    max_submission_mb: int

    @classmethod
    def of(cls, settings: Settings) -> Self:
        return cls(**{name: getattr(settings, name) for name in cls.model_fields})
