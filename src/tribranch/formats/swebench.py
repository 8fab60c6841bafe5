"""Reading SWE-bench's rows and predictions."""

import re
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from tribranch.base.text import read_json_rows
from tribranch.errors import UsageError, explain
from tribranch.formats import swesmith
from tribranch.formats.tables import key_of, read_csv
from tribranch.project.task_files import TaskFile
from tribranch.repo.rough_patches import without_binary_stubs
from tribranch.task.runtime import Runtime


def read_rows(path: Path) -> list[dict[str, Any]]:
    needed = ("instance_id", "patch", "problem_statement")
    if path.suffix.lower() == ".parquet":
        raise UsageError(f"{path} is Parquet. Save it as JSON Lines first.")
    found = read_csv(path, needed) if path.suffix.lower() in (".csv", ".tsv") else read_json_rows(path)
    rows = [dict(zip(map(key_of, row), row.values(), strict=True)) for row in found]
    for number, row in enumerate(rows, 1):
        is_smiths = swesmith.is_row(row)
        for key in ("instance_id", "patch") if is_smiths else (*needed, "base_commit"):
            if not isinstance(row.get(key), str):
                raise UsageError(f"Row {number} of {path} has no {key}.")
    return rows


def runtime_of(row: dict[str, Any], name: str) -> Runtime | None:
    """The row's image. A row that we exported names one that nobody has built yet."""
    image = next((row[key] for key in ("image", "image_name", "docker_image") if row.get(key)), None)
    if not isinstance(image, str) or not image.strip() or row.get("tribranch"):
        return None
    # SWE-bench's images have their Python in a conda environment, which only their own script activates.
    script = re.search(r"conda activate ([\w.-]+)", str(row.get("eval_script") or ""))
    usual = "testbed" if "sweb.eval" in image or "swesmith" in image else ""
    conda = script[1] if script else usual
    variables = {"PATH": f"/opt/miniconda3/envs/{conda}/bin:$PATH"} if conda else {}
    return Runtime(name=name, image=image.strip(), variables=variables)


def prompt_of(row: dict[str, Any]) -> str:
    sections = [
        str(row.get("problem_statement") or ""),
        *(f"{key.title()}:\n{row[key]}" for key in ("requirements", "interface") if row.get(key)),
    ]
    return "\n\n".join(sections).replace("\r\n", "\n")


def diffs(row: dict[str, Any]) -> dict[str, bytes]:
    """A row's patches, by the tree that each makes."""
    texts = {"golden": row["patch"], "test": str(row.get("test_patch") or "")}
    return {tree: without_binary_stubs(text.encode(errors="replace")) for tree, text in texts.items()}


def to_task_file(
    row: dict[str, Any], name: str, fields: dict[str, Any], patches: dict[str, bytes]
) -> tuple[TaskFile, dict[str, bytes]]:
    """A task file with these fields, and its patches by file name."""
    paths = {tree: f"{name}.{tree}.patch" for tree in patches}
    fields = fields | {f"{tree}_patch": path for tree, path in paths.items()}
    try:
        task = TaskFile.model_validate(
            fields | {"prompt": prompt_of(row), "hints": row.get("hints_text") or ()}
        )
    except ValidationError as error:
        raise UsageError(f"The row {name} makes no task: {explain(error)}") from None
    return task, {paths[tree]: patch for tree, patch in patches.items()}


def read_predictions(path: Path) -> tuple[dict[str, str], str | None]:
    """Patches by instance id, and the model that made them."""
    rows = read_json_rows(path)
    if len(rows) == 1 and all(isinstance(value, dict) for value in rows[0].values()):
        rows = [{"instance_id": name, **row} for name, row in rows[0].items()]
    found: dict[str, str] = {}
    for number, row in enumerate(rows, 1):
        name = row.get("instance_id")
        patch = row.get("model_patch", row.get("patch", 0))
        if not isinstance(name, str) or not isinstance(patch, str | None):
            raise UsageError(f"Prediction {number} of {path} needs an instance_id and a model_patch.")
        if name in found and found[name] != (patch or ""):
            raise UsageError(f"{path} has two predictions for {name}. Give each attempt a file of its own.")
        found[name] = patch or ""
    if not found:
        raise UsageError(f"{path} holds no predictions.")
    model = rows[0].get("model_name_or_path") or rows[0].get("prefix")
    return found, str(model) if model else None
