"""Imported rows: each row of SWE-bench or SWE-smith is a task as it stands. No existing file is replaced."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tribranch import languages
from tribranch.authoring.dropped import Dropped
from tribranch.authoring.job import Candidate, Job
from tribranch.authoring.sources import NewTask
from tribranch.errors import TaskError, UsageError, suggest
from tribranch.formats import swebench, swesmith
from tribranch.formats.swebench_tests import Base, RowTests
from tribranch.repo.mirror import Mirror
from tribranch.task.runtime import Runtime

Row = dict[str, Any]
TASK_EXISTS = "the task exists"


@dataclass(frozen=True)
class _ReadRow(Candidate):
    task: NewTask
    runtime: Runtime | None
    debris: list[str]


@dataclass(frozen=True)
class _Converted:
    fields: dict[str, Any]
    patches: dict[str, bytes]
    debris: list[str]


class ImportedRows:
    skips_undecided = False
    stores_drops = False

    def __init__(self, job: Job, file: Path, ids: list[str] | None = None, *, images: bool = True) -> None:
        self._job = job
        self._file = file
        self._ids = ids
        self._images = images
        self.debris: dict[str, list[str]] = {}
        """The entries that were left out of each row's lists."""

    def rounds(self) -> Iterator[list[_ReadRow]]:
        """Every row is read first, so with one bad row nothing is written."""
        rows = _chosen(self._file, self._ids)
        self._job.workspaces.mirror.refresh()
        found = []
        for name, row in rows.items():
            if self._job.crew.stop.is_set():
                return
            try:
                found.append(self._read(name, row))
            except Dropped as why:
                self._job.drop(Candidate(name, subject=name), why)
        yield found

    def hear(self, candidate: str, reason: str | None) -> None:
        pass

    def screen(self, candidate: _ReadRow) -> _ReadRow:
        files = [f"{candidate.id}.toml", *candidate.task.patches]
        if candidate.id in self._job.env.scenarios or any(
            (self._job.folder / name).exists() for name in files
        ):
            raise Dropped(TASK_EXISTS)
        return candidate

    def complete(self, screened: _ReadRow) -> NewTask:
        if screened.runtime:
            self._job.env.workspaces.catalog.save(screened.runtime, "The image that the imported row names.")
        if screened.debris:
            self.debris[screened.id] = screened.debris
        return screened.task

    def _read(self, name: str, row: Row) -> _ReadRow:
        mirror = self._job.workspaces.mirror
        if not swebench.prompt_of(row).strip():
            raise Dropped("the problem statement is empty")
        if (commit := _base_commit(mirror, row)) is None:
            raise Dropped(f"the base commit is not in {mirror.name}")
        converted = _convert(mirror, commit, row, name, self._job.test_command)
        runtime = swebench.runtime_of(row, f"image-{name}") if self._images else None
        fields = converted.fields | {"repo": self._job.repo, "runtime": runtime.name if runtime else None}
        file, patches = swebench.to_task_file(row, name, fields, converted.patches)
        return _ReadRow(name, name, NewTask(name, file, patches), runtime, converted.debris)


def _chosen(file: Path, ids: list[str] | None) -> dict[str, Row]:
    """The rows by instance id. One that is repeated exactly counts once."""
    rows = swebench.read_rows(file)
    known = [row["instance_id"].strip() for row in rows]
    if unknown := sorted(set(ids or ()) - set(known)):
        raise UsageError(f"{file} has no row {unknown[0]!r}.{suggest(unknown[0], known)}")
    chosen: dict[str, Row] = {}
    for name, row in zip(known, rows, strict=True):
        if ids and name not in ids:
            continue
        if not re.fullmatch(r"\w[\w.+@-]{0,200}", name):
            raise UsageError(f"The instance id {name!r:.80} cannot be a file's name.")
        if chosen.setdefault(name, row) != row:
            raise UsageError(f"The instance id {name!r} is repeated, in rows that differ. Keep one of them.")
    return chosen


def _base_commit(mirror: Mirror, row: Row) -> str | None:
    if swesmith.is_row(row):
        return swesmith.sound_commit(mirror, row)
    try:
        commit = mirror.resolve(row["base_commit"].strip())
        mirror.tree(commit)  # A partial clone may have the commit and lack its files.
    except TaskError:
        return None
    return commit


def _convert(mirror: Mirror, commit: str, row: Row, name: str, test_command: str | None) -> _Converted:
    if isinstance(exported := row.get("tribranch"), dict) and exported:
        command = {"test_command": test_command} if test_command else {}
        return _Converted(exported | command | {"baseline": commit}, swebench.diffs(row), [])
    tests = RowTests(row, name, _base(mirror, commit))
    fields = tests.suite(test_command) | {"baseline": commit}
    if not swesmith.is_row(row):
        return _Converted(fields, swebench.diffs(row), tests.debris)
    fields["golden"] = commit
    if not (fields["fail_to_pass"] or fields["test_files"]):
        fields["test_files"] = languages.main_tests(mirror.tree(commit))[1]
    return _Converted(fields, swesmith.diffs(mirror, commit, row, tests.telling_files), tests.debris)


def _base(mirror: Mirror, commit: str) -> Base:
    tree = mirror.tree(commit)

    def texts(paths: Iterable[str]) -> dict[str, str]:
        files = mirror.read({path: tree[path] for path in paths})
        return {path: file.data.decode(errors="replace") for path, file in files.items()}

    return Base(tree, texts)
