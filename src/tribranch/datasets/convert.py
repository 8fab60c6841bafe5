"""`convert-dataset`: the task folders, as the files that Anvil's and SWE-bench Pro's harnesses read."""

import json
import re
import shutil
from pathlib import Path

import yaml

from tribranch.base import cache
from tribranch.base.text import read_text
from tribranch.datasets import writing
from tribranch.datasets.images import write_context
from tribranch.datasets.layout import TASK_FOLDER, Dataset, Instance
from tribranch.errors import UsageError
from tribranch.repo import patches


def convert(dataset: Dataset, output: Path, images: str) -> list[Instance]:
    """`images` is the repository that the images will be published to."""
    instances = dataset.instances()
    repo = dataset.repository.name
    if not dataset.task_folders:
        raise UsageError(f"{dataset.path} has no task folders. Add one with: tribranch add-task")
    if dataset.path.is_relative_to(output.resolve()) or output.resolve().is_relative_to(dataset.repository):
        raise UsageError(f"{output} holds the dataset, or lies in its repository. Name another --output-dir.")
    with cache.scratch() as scratch:
        write_context(dataset, scratch / "context")
        _remove_generated(output, repo)
        (output / "dockerfiles/docker_image_creation").mkdir(parents=True, exist_ok=True)
        context = Path(shutil.move(scratch / "context", output / "dockerfiles/docker_image_creation" / repo))
    writing.write(
        output / "dockerfiles/base_dockerfile" / repo, {"Dockerfile": (context / "Dockerfile").read_bytes()}
    )
    for instance in instances:
        info = {"instance_info.txt": writing.info(instance)}
        writing.write(output / "run_scripts" / instance.id, writing.scripts(instance, repo) | info)
        if TASK_FOLDER.fullmatch(instance.folder.name):
            dockerfile = {"Dockerfile": _task_dockerfile(instance, images, repo)}
            writing.write(output / "dockerfiles/instance_dockerfile" / instance.id, dockerfile)
    described = [
        {
            "instance_id": instance.id,
            "repo_name": repo,
            "base_commit": instance.base_commit,
            "image_name": f"{images}:{writing.tag(instance.id)}",
            "problem_statement": instance.problem,
            "before_repo_set_cmd": instance.row.get("before_repo_set_cmd", ""),
        }
        for instance in instances
    ]
    gold = [
        {"instance_id": i.id, "patch": patches.as_written(i.row["patch"].encode()).decode(), "prefix": "gold"}
        for i in instances
    ]
    files = {
        "instances.yaml": yaml.safe_dump(described, sort_keys=False).encode(),
        "gold_patches.json": json.dumps(gold, indent=2).encode(),
        "tasks.csv": writing.table(instances, "\r\n"),
    }
    writing.write(output, files)
    return instances


def _remove_generated(output: Path, repo: str) -> None:
    """Only what a conversion writes: an instance that brought its own scripts stays, as does any other file."""
    per_task = [*output.glob("run_scripts/*"), *output.glob("dockerfiles/instance_dockerfile/*")]
    stale = [path for path in per_task if TASK_FOLDER.fullmatch(path.name.rpartition(".")[2])]
    for path in (
        *stale,
        *(output / "dockerfiles" / kind / repo for kind in ("docker_image_creation", "base_dockerfile")),
    ):
        cache.remove(path)


def _task_dockerfile(instance: Instance, images: str, repo: str) -> bytes:
    """Only a FROM line that names this dataset's base image is pointed at `images`."""
    path = instance.folder / "Dockerfile"
    if not path.exists():
        return writing.task_dockerfile(images, repo)
    base = re.escape(writing.base_tag(repo))
    ours = rf"(?im)^(\s*FROM\s+(?:--\S+\s+)*)\S+(:{base})(?=\s|$)"
    return re.sub(ours, lambda match: match[1] + images + match[2], read_text(path)).encode()
