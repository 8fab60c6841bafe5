"""SWE-bench rows as task files. No existing file is replaced."""

import re
from pathlib import Path

from tribranch.errors import TaskError, UsageError, suggest
from tribranch.formats import swebench
from tribranch.project.environment import Environment


def import_rows(
    env: Environment,
    file: Path,
    repo: str | None,
    ids: list[str] | None,
    test_command: str | None,
    *,
    images: bool = True,
) -> tuple[int, dict[str, list[str]]]:
    """How many tasks were written, and the skipped ids by reason. With one bad row, nothing is written."""
    rows = swebench.read_rows(file)
    known = [row["instance_id"].strip() for row in rows]
    if unknown := sorted(set(ids or ()) - set(known)):
        raise UsageError(f"{file} has no row {unknown[0]!r}.{suggest(unknown[0], known)}")
    mirror, folder = env.workspaces.of(repo).mirror, env.settings.root / "tasks"
    mirror.refresh()
    tasks: dict[str, dict[str, bytes]] = {}
    skipped: dict[str, list[str]] = {}
    runtimes = []
    for name, row in zip(known, rows, strict=True):
        if ids and name not in ids:
            continue
        if not re.fullmatch(r"\w[\w.+@-]{0,200}", name) or name in tasks:
            raise UsageError(f"The instance id {name!r:.80} is repeated, or cannot be a file's name.")
        try:
            tree = mirror.tree(mirror.resolve(row["base_commit"].strip()))
        except TaskError:
            tree = None
        runtime = swebench.runtime_of(row, f"image-{name}") if images else None
        files = swebench.to_task_files(row, name, repo, test_command, tree, runtime.name if runtime else None)
        if tree is None:
            skipped.setdefault(f"the base commit is not in {mirror.name}", []).append(name)
        elif name in env.scenarios or any((folder / path).exists() for path in files):
            skipped.setdefault("the task exists", []).append(name)
        else:
            tasks[name] = files
            runtimes += [runtime] if runtime else []
    folder.mkdir(exist_ok=True)
    for runtime in runtimes:
        env.workspaces.catalog.save(runtime, "The image that the imported row names.")
    for files in tasks.values():
        for path, data in files.items():
            (folder / path).write_bytes(data)
    return len(tasks), skipped
