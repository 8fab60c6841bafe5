"""What was measured of a trial is kept in the cache, so that each thing is measured once."""

from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from tribranch.base import cache
from tribranch.base.record import Record
from tribranch.verify.trial import Trial

R = TypeVar("R", bound=Record)


def remembered(trial: Trial, name: str, kind: type[R], measure: Callable[[], R]) -> R:
    """Nothing is kept if `measure` raises."""

    def build(folder: Path) -> None:
        (folder / "report.json").write_text(measure().model_dump_json(), encoding="utf-8")

    entry = cache.entry("reports", f"{trial.key}-{name}", build, few_files=True)
    return kind.model_validate_json((entry / "report.json").read_bytes())


def forget(trial: Trial) -> None:
    """What was measured no longer holds, so the next episode measures again."""
    for path in cache.folder("reports").glob(f"{trial.key}-*/"):
        cache.discard(path)
