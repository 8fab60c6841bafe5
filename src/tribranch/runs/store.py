"""A run directory. Each file is replaced in one step, so a kill at any moment leaves it whole."""

import fcntl
import json
import os
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import TypeVar

from pydantic import ValidationError

from tribranch.agents.trajectory import ModelUsage, Trajectory
from tribranch.base.output import check_output, folder_name, write
from tribranch.base.record import Record
from tribranch.base.text import read_bytes
from tribranch.errors import UsageError, explain
from tribranch.runs.records import FORMAT, EpisodeResult, Manifest, ShortResult, Work
from tribranch.runs.redaction import Redact, redacted

R = TypeVar("R", bound=Record)
_AMENDING = threading.Lock()
_OUTCOME = ("tests.log", "result.json")
_SPOILT = ("full. Make room on it", "No space left on device", "was damaged while in use")
_ATTEMPT_FILE = re.compile(
    r"(result|trajectory|submission)(\.\d+)?\.json|calls(\.\d+)?\.jsonl|tests(\.\d+)?\.log|patch\.diff|\..*\.partial"
)


def write_record(path: Path, record: Record, redact: Redact | None = None) -> None:
    record = redacted(record, redact) if redact else record
    text = json.dumps(record.model_dump(mode="json"), indent=1, ensure_ascii=False)
    # A model can send half of a surrogate pair, which no reader of JSON should have to take.
    write(path, f"{text}\n".encode(errors="replace"))


def read_record(path: Path, kind: type[R]) -> R | None:
    """A later release, or another tool, may have added keys. They are passed over."""
    if not path.exists():
        return None
    try:
        return kind.model_validate_json(read_bytes(path), extra="ignore")
    except ValidationError as error:
        if any(problem["loc"] == ("format",) for problem in error.errors()):
            raise UsageError(f"{path} is not in format {FORMAT}. Upgrade Tribranch to read it.") from None
        raise UsageError(f"{path} is damaged: {explain(error)} Restore it, or delete it.") from None


class AttemptFolder:
    def __init__(self, path: Path) -> None:
        self.path = path

    def result(self) -> EpisodeResult | None:
        return read_record(self.path / "result.json", EpisodeResult)

    def short_result(self) -> ShortResult | None:
        """The result without its tests, of which there may be thousands."""
        return read_record(self.path / "result.json", ShortResult)

    def work(self) -> Work | None:
        """None too for unchecked work whose grading found the machine in a state that may have spoilt it."""
        work = read_record(self.path / "submission.json", Work)
        if work and not work.is_checked:
            result = self.short_result()
            if result and result.error and any(sign in result.error.message for sign in _SPOILT):
                return None
        return work

    def trajectory(self) -> Trajectory | None:
        return read_record(self.path / "trajectory.json", Trajectory)

    def patch(self) -> bytes:
        return read_bytes(self.path / "patch.diff")

    def abandoned_usage(self) -> ModelUsage:
        earlier = (read_record(path, Trajectory) for path in self.path.glob("trajectory.*.json"))
        return sum((trajectory.usage for trajectory in earlier if trajectory), ModelUsage())

    def conclude(self, result: EpisodeResult, log: bytes, redact: Redact) -> None:
        self.keep(*_OUTCOME)
        write(self.path / "tests.log", log, durable=False)
        write_record(self.path / "result.json", result, redact)

    def keep(self, *names: str) -> None:
        """Keep files that are about to be replaced: result.json as result.1.json, and so on."""
        for path in (self.path / name for name in names):
            if path.exists():
                numbered = (path.with_suffix(f".{number}{path.suffix}") for number in count(1))
                write(next(free for free in numbered if not free.exists()), path.read_bytes())


class Regraded(AttemptFolder):
    """An attempt whose new result waits beside the old one, until the whole run has been graded again."""

    def conclude(self, result: EpisodeResult, log: bytes, redact: Redact) -> None:
        write(self._waiting("tests.log"), log, durable=False)
        write_record(self._waiting("result.json"), result, redact)

    def retire_old(self) -> None:
        self.keep(*_OUTCOME)
        (self.path / "result.json").unlink(missing_ok=True)

    def adopt_new(self) -> None:
        for name in _OUTCOME:
            self._waiting(name).replace(self.path / name)

    def _waiting(self, name: str) -> Path:
        return self.path / f".regraded-{name}.partial"


class Run:
    def __init__(self, path: Path) -> None:
        self.path = path

    @classmethod
    def open(cls, path: Path) -> "Run":
        if not (path / "run.json").is_file():
            raise UsageError(f"{path} is not a run: it has no run.json.")
        return cls(path)

    @property
    def manifest(self) -> Manifest:
        manifest = read_record(self.path / "run.json", Manifest)
        assert manifest
        return manifest

    def amend(self, **fields: object) -> None:
        """Change these fields of run.json, whatever another thread does to the rest."""
        with _AMENDING:
            write_record(self.path / "run.json", self.manifest.model_copy(update=fields))

    def erase(self, *extra: str) -> None:
        """Remove what the run wrote. Any other file stays, and so do the folders above it."""
        if not (self.path / "run.json").exists():
            return
        with self.writing():
            for _, _, folder in self.attempts():
                for path in folder.path.glob("*"):
                    if _ATTEMPT_FILE.fullmatch(path.name):
                        path.unlink()
                with suppress(OSError):
                    folder.path.rmdir()
                    folder.path.parent.rmdir()
            for name in ("summary.json", *extra):
                (self.path / name).unlink(missing_ok=True)
            self.amend(tasks={}, group=1)

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Be this run's one writer."""
        check_output(self.path, folder=True)
        self.path.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(self.path, os.O_RDONLY)
        try:
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise UsageError(
                    f"Another process is writing {self.path}. Wait, or use another --output."
                ) from None
            if not (self.path / "run.json").exists() and any(self.path.glob("[!.]*")):
                raise UsageError(f"{self.path} holds files and is not a run. Use another --output.")
            yield
        finally:
            os.close(descriptor)

    def attempt(self, task: str, number: int) -> AttemptFolder:
        return AttemptFolder(self.path / folder_name(task) / f"attempt_{number}")

    def attempts(self) -> Iterator[tuple[str, int, AttemptFolder]]:
        manifest = self.manifest
        for task in manifest.tasks:
            folder = self.path / folder_name(task)
            for number in range(1, manifest.group + 1):
                yield task, number, AttemptFolder(folder / f"attempt_{number}")

    def short_results(self) -> Iterator[ShortResult]:
        return (result for _, _, folder in self.attempts() if (result := folder.short_result()))

    def results(self) -> list[EpisodeResult]:
        return [result for _, _, folder in self.attempts() if (result := folder.result())]
