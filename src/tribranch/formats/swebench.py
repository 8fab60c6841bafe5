"""Reading SWE-bench's rows and predictions."""

import re
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from tribranch.base.text import read_json_rows
from tribranch.errors import UsageError, explain
from tribranch.formats.swebench_tests import suite_of
from tribranch.formats.tables import key_of, read_csv
from tribranch.project.task_files import TaskFile
from tribranch.repo.tree import Tree
from tribranch.task.runtime import Runtime


def read_rows(path: Path) -> list[dict[str, Any]]:
    needed = ("instance_id", "base_commit", "patch", "problem_statement", "fail_to_pass", "pass_to_pass")
    if path.suffix.lower() == ".parquet":
        raise UsageError(f"{path} is Parquet. Save it as JSON Lines first.")
    found = read_csv(path, needed) if path.suffix.lower() in (".csv", ".tsv") else read_json_rows(path)
    rows = [{key_of(key): value for key, value in row.items()} for row in found]
    for number, row in enumerate(rows, 1):
        for key in needed:
            if not isinstance(row.get(key), str | list if key.endswith("_to_pass") else str):
                raise UsageError(f"Row {number} of {path} has no {key}.")
    return rows


def runtime_of(row: dict[str, Any], name: str) -> Runtime | None:
    """The row's image. A row that we exported names one that nobody has built yet."""
    image = next((row[key] for key in ("image", "image_name", "docker_image") if row.get(key)), None)
    if not isinstance(image, str) or not image.strip() or row.get("tribranch"):
        return None
    # SWE-bench's images have their Python in a conda environment, which only their own script activates.
    script = re.search(r"conda activate ([\w.-]+)", str(row.get("eval_script") or ""))
    conda = script[1] if script else ("testbed" if "sweb.eval" in image else "")
    variables = {"PATH": f"/opt/miniconda3/envs/{conda}/bin:$PATH"} if conda else {}
    return Runtime(name=name, image=image.strip(), variables=variables)


def to_task_files(
    row: dict[str, Any],
    name: str,
    repo: str | None,
    test_command: str | None,
    tree: Tree | None = None,
    runtime: str | None = None,
) -> dict[str, bytes]:
    """A task file and its patches, by file name. `tree` is the base commit's."""
    own = row.get("tribranch") if isinstance(row.get("tribranch"), dict) else None
    if own:
        suite = own | ({"test_command": test_command} if test_command else {})
    else:
        suite = suite_of(row, name, test_command, tree or {})
    sections = [
        row["problem_statement"],
        *(f"{key.title()}:\n{row[key]}" for key in ("requirements", "interface") if row.get(key)),
    ]
    golden, test = f"{name}.golden.patch", f"{name}.test.patch"
    fields = {
        "repo": repo,
        "runtime": runtime,
        "baseline": row["base_commit"].strip(),
        "prompt": "\n\n".join(sections).replace("\r\n", "\n"),
        "golden_patch": golden,
        "test_patch": test,
        "hints": row.get("hints_text") or (),
    }
    try:
        task = TaskFile.model_validate(suite | fields)
    except ValidationError as error:
        raise UsageError(f"The row {name} makes no task: {explain(error)}") from None
    texts = {golden: row["patch"], test: str(row.get("test_patch") or ""), f"{name}.toml": task.toml()}
    return {file: text.encode(errors="replace") for file, text in texts.items()}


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
