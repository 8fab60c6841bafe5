"""Keeping trajectory.json whole and current at every step, at a cost that does not grow with the steps.

Two copies take turns. The hidden one is brought up to date by writing only its end, and then takes the name.
"""

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from tribranch.agents.trajectory import AgentInfo, Step, Trajectory
from tribranch.runs.redaction import Redact, redacted


class _Piece(NamedTuple):
    record: AgentInfo | Step
    end: int


class TranscriptFile:
    def __init__(self, path: Path, redact: Redact) -> None:
        self._path = path
        self._redact = redact
        self._spare, self._aside = (
            path.with_name(f".{path.name}.{name}.partial") for name in ("spare", "aside")
        )
        self._in_view: list[_Piece] = []
        self._in_spare: list[_Piece] = []
        self.close()

    def save(self, trajectory: Trajectory) -> None:
        records: list[AgentInfo | Step] = [trajectory.agent, *trajectory.steps]
        pieces = self._in_spare
        kept = 0
        while kept < min(len(pieces), len(records)) and (
            pieces[kept].record is records[kept] or pieces[kept].record == records[kept]
        ):
            kept += 1
        del pieces[kept:]
        with self._spare.open("r+b" if pieces else "wb") as file:
            file.seek(pieces[-1].end if pieces else 0)
            for place, record in enumerate(records[kept:], kept):
                file.write(self._text(trajectory, place, record))
                pieces.append(_Piece(record, file.tell()))
            file.write(f'\n], "final_metrics": {json.dumps(trajectory.final_metrics)}}}\n'.encode())
            file.truncate()
        earlier = self._in_view
        self._in_view = pieces
        self._in_spare = []
        # On a file system without links, the spare is written whole each time.
        with suppress(OSError):
            os.link(self._path, self._aside)
            self._in_spare = earlier
        self._spare.replace(self._path)
        with suppress(FileNotFoundError):
            self._aside.replace(self._spare)

    def close(self) -> None:
        for path in (self._spare, self._aside):
            path.unlink(missing_ok=True)
        self._in_spare = []

    def _text(self, trajectory: Trajectory, place: int, record: AgentInfo | Step) -> bytes:
        fields = redacted(record, self._redact).model_dump(exclude_none=True)
        text = json.dumps(fields, ensure_ascii=False, default=repr)
        if place == 0:
            head = json.dumps(trajectory.model_dump(include={"schema_version", "session_id"}))
            text = f'{head[:-1]}, "agent": {text}, "steps": ['
        elif place == 1:
            text = f"\n{text}"
        else:
            text = f",\n{text}"
        return text.encode(errors="replace")
