"""SWE-bench rows as task files. No existing file is replaced."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tribranch import languages
from tribranch.errors import TaskError, UsageError, suggest
from tribranch.formats import swebench, swesmith
from tribranch.formats.swebench_tests import Base, RowTests
from tribranch.project.environment import Environment
from tribranch.repo.mirror import Mirror

Row = dict[str, Any]


@dataclass
class Imported:
    written: int = 0
    skipped: dict[str, list[str]] = field(default_factory=dict)
    """Instance ids, by the reason."""
    debris: dict[str, list[str]] = field(default_factory=dict)
    """The entries that were left out of each row's lists."""


@dataclass(frozen=True)
class _Converted:
    fields: dict[str, Any]
    patches: dict[str, bytes]
    debris: list[str]


def import_rows(
    env: Environment,
    file: Path,
    repo: str | None,
    ids: list[str] | None,
    test_command: str | None,
    *,
    images: bool = True,
) -> Imported:
    """With one bad row, nothing is written."""
    rows = _chosen(file, ids)
    mirror = env.workspaces.of(repo).mirror
    mirror.refresh()
    folder = env.settings.root / "tasks"
    done = Imported()
    files: dict[str, bytes] = {}
    runtimes = []
    for name, row in rows.items():
        if not swebench.prompt_of(row).strip():
            done.skipped.setdefault("the problem statement is empty", []).append(name)
            continue
        if (commit := _base_commit(mirror, row)) is None:
            done.skipped.setdefault(f"the base commit is not in {mirror.name}", []).append(name)
            continue
        converted = _convert(mirror, commit, row, name, test_command)
        runtime = swebench.runtime_of(row, f"image-{name}") if images else None
        fields = converted.fields | {"repo": repo, "runtime": runtime.name if runtime else None}
        own_files = swebench.to_task_files(row, name, fields, converted.patches)
        if name in env.scenarios or any((folder / path).exists() for path in own_files):
            done.skipped.setdefault("the task exists", []).append(name)
            continue
        files |= own_files
        done.written += 1
        if runtime:
            runtimes.append(runtime)
        if converted.debris:
            done.debris[name] = converted.debris
    folder.mkdir(exist_ok=True)
    for runtime in runtimes:
        env.workspaces.catalog.save(runtime, "The image that the imported row names.")
    for path, data in files.items():
        (folder / path).write_bytes(data)
    return done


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
