"""The folder that Harbor tasks are exported to. Only the files that an export writes are ever removed from it."""

import shutil
import tomllib
from collections.abc import Set
from contextlib import suppress
from pathlib import Path

from tribranch.base import cache
from tribranch.base.output import folder_name
from tribranch.errors import UsageError

MARK = "# Exported by Tribranch.\n"
# The mark is written first and removed last, and Harbor takes no task without an instruction.
# So a kill leaves a folder that we know as ours, and that Harbor does not run.
_OURS = (
    "task.toml",
    "environment/Dockerfile",
    "environment/baseline.tar",
    "environment/engine",
    "environment/toolchains",
    "tests/test.sh",
    "tests/suites.json",
    "tests/trees.tar",
    "solution/solve.sh",
    "solution/golden.patch",
    "instruction.md",
)


def check_free(output: Path, task: str) -> None:
    target = output / folder_name(task)
    if target.exists() and _exported_task(target) != task:
        raise UsageError(f"{target} exists, and is not from an earlier export. Name another --output.")


def place(draft: Path, output: Path, task: str) -> None:
    """Move a finished task in, in the place of its earlier export."""
    target = output / folder_name(task)
    _remove(target)
    for name in _OURS:
        if (draft / name).exists():
            (target / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.move(draft / name, target / name)


def remove_all_but(output: Path, tasks: Set[str]) -> list[str]:
    """Remove the tasks of earlier exports. Returns their ids."""
    removed = []
    for folder in sorted(output.glob("*")):
        task = _exported_task(folder)
        if task is not None and task not in tasks:
            _remove(folder)
            removed.append(task)
    return removed


def _exported_task(folder: Path) -> str | None:
    """The id of the task that we wrote here. A link to one, or a copy under another name, is the user's."""
    try:
        text = (folder / "task.toml").read_text("utf-8-sig")
        task = str(tomllib.loads(text)["metadata"]["tribranch_id"])
    except (OSError, ValueError, LookupError, TypeError):
        return None
    is_ours = text.startswith(MARK) and folder.name == folder_name(task) and not folder.is_symlink()
    return task if is_ours else None


def _remove(folder: Path) -> None:
    for name in reversed(_OURS):
        if (folder / name).exists():
            cache.remove(folder / name)
        with suppress(OSError):
            (folder / name).parent.rmdir()
