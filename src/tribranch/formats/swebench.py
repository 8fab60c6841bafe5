"""Reading SWE-bench's rows and predictions."""

import re
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from tribranch.base.text import read_json_rows
from tribranch.errors import UsageError, explain
from tribranch.formats.tables import key_of, parse_list, read_csv
from tribranch.project.task_files import TaskFile


def read_rows(path: Path) -> list[dict[str, Any]]:
    needed = ("instance_id", "base_commit", "patch", "problem_statement", "fail_to_pass", "pass_to_pass")
    if path.suffix.lower() == ".parquet":
        raise UsageError(f"{path} is Parquet. Save it as JSON Lines first.")
    found = read_csv(path, needed) if path.suffix.lower() in (".csv", ".tsv") else read_json_rows(path)
    rows = [{key_of(key): value for key, value in row.items()} for row in found]
    for number, row in enumerate(rows, 1):
        if wrong := [
            key for key in needed if not isinstance(row.get(key), str | list if "_to_" in key else str)
        ]:
            raise UsageError(f"Row {number} of {path} has no {wrong[0]}.")
    return rows


def to_task_files(
    row: dict[str, Any], name: str, repo: str | None, test_command: str | None
) -> dict[str, bytes]:
    """A task file and its patches, by file name."""
    lists = {
        key: [_our_name(test) for test in parse_list(row[key], f"{key} of {name}")]
        for key in ("fail_to_pass", "pass_to_pass")
    }
    files = {test.partition("::")[0] for tests in lists.values() for test in tests if ".py::" in test}
    selected = parse_list(row.get("selected_test_files_to_run"), f"selected_test_files_to_run of {name}")
    own = row.get("tribranch") if isinstance(row.get("tribranch"), dict) else None
    suite = own or {
        **lists,
        "test_files": sorted(files) or [path for path in selected if "." in path] or None,
    }
    sections = [
        row["problem_statement"],
        *(f"{key.title()}:\n{row[key]}" for key in ("requirements", "interface") if row.get(key)),
    ]
    patched = {f"{name}.golden.patch": row["patch"], f"{name}.test.patch": str(row.get("test_patch") or "")}
    fields = {
        "repo": repo,
        "baseline": row["base_commit"].strip(),
        "prompt": "\n\n".join(sections).replace("\r\n", "\n"),
    }
    fields |= {
        "golden_patch": f"{name}.golden.patch",
        "test_patch": f"{name}.test.patch",
        "hints": row.get("hints_text") or (),
    }
    try:
        task = TaskFile.model_validate(
            suite | fields | ({"test_command": test_command} if test_command else {})
        )
    except ValidationError as error:
        raise UsageError(f"The row {name} makes no task: {explain(error)}") from None
    return {
        file: text.encode(errors="replace")
        for file, text in (patched | {f"{name}.toml": task.toml()}).items()
    }


def _our_name(test: str) -> str:
    """SWE-bench cut some ids at their first space, and names unittest's as `method (module.Class)`."""
    if unittest := re.fullmatch(r"(\w+) \(([\w.]+?)\.(\w+)(?:\.\1)?\)", test):
        return f"{unittest[3]}::{unittest[1]}"
    return f"{test}*" if test.count("[") > test.count("]") else test


def read_predictions(path: Path) -> tuple[dict[str, str], str | None]:
    """Patches by instance id, and the model that made them."""
    rows = read_json_rows(path)
    if len(rows) == 1 and all(isinstance(value, dict) for value in rows[0].values()):
        rows = [{"instance_id": name, **row} for name, row in rows[0].items()]
    found: dict[str, str] = {}
    for number, row in enumerate(rows, 1):
        name, patch = row.get("instance_id"), row.get("model_patch", row.get("patch", 0))
        if not isinstance(name, str) or not isinstance(patch, str | None):
            raise UsageError(f"Prediction {number} of {path} needs an instance_id and a model_patch.")
        if name in found:
            raise UsageError(f"{path} has two predictions for {name}. Give each attempt a file of its own.")
        found[name] = patch or ""
    if not found:
        raise UsageError(f"{path} holds no predictions.")
    model = rows[0].get("model_name_or_path") or rows[0].get("prefix")
    return found, str(model) if model else None
