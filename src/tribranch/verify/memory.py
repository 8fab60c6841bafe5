"""What was measured of a trial is kept in the cache, so that each thing is measured once.

A task may also bring what another machine measured. That is believed until a control fails here.
"""

from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from tribranch.base import cache
from tribranch.base.record import Record
from tribranch.verify.trial import Trial

R = TypeVar("R", bound=Record)


def remembered(trial: Trial, name: str, kind: type[R], measure: Callable[[], R]) -> R:
    """Nothing is kept if `measure` raises."""
    measurements = trial.workspaces.measurements
    key = f"{trial.portable_key}-{name}"

    def build(folder: Path) -> None:
        record = measurements.stored.get(key) if is_told(trial) else None
        (folder / "report.json").write_text(record or measure().model_dump_json(), encoding="utf-8")

    entry = cache.entry("reports", f"{trial.key}-{name}", build, few_files=True)
    record = (entry / "report.json").read_text("utf-8")
    measurements.note(key, record)
    return kind.model_validate_json(record)


def is_told(trial: Trial) -> bool:
    """Whether it goes by what its task has brought."""
    is_stored = any(key.startswith(trial.portable_key) for key in trial.workspaces.measurements.stored)
    return is_stored and not _disproof(trial).exists()


def forget(trial: Trial) -> None:
    """What was measured no longer holds, so the next episode measures again."""
    if is_told(trial):
        _disproof(trial).touch()
    for path in cache.folder("reports").glob(f"{trial.key}-*/"):
        cache.discard(path)


def _disproof(trial: Trial) -> Path:
    return cache.folder("disproved") / trial.key
