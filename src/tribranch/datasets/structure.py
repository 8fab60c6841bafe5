"""What can be said of a dataset without running it."""

from pathlib import Path

from tribranch.base.logs import log
from tribranch.base.text import some
from tribranch.datasets import writing
from tribranch.datasets.layout import Dataset, Instance
from tribranch.errors import UsageError, suggest

_NO_TASKS = "The dataset has no tasks. Add one with: tribranch add-task"


def check_structure(dataset: Dataset, *, fix: bool) -> tuple[list[Instance], list[str], list[str]]:
    """The readable instances, the problems, and notes on generated files that are missing."""
    instances, problems = dataset.read()
    if not (instances or problems):
        problems.append(_NO_TASKS)
    try:
        unknown = set(dataset.selection() or ()) - {instance.id for instance in instances}
        notes = [
            f"tasks/instances.yaml lists {name}, which is no task. Run convert-dataset."
            for name in sorted(unknown)
        ]
    except UsageError as error:
        problems.append(str(error))
        notes = []
    for folder, files in _generated(dataset, instances).items():
        if missing := {name: data for name, data in files.items() if not (folder / name).exists()}:
            if fix:
                writing.write(folder, missing)
            remedy = "now written" if fix else "not needed for grading here; --fix writes them"
            notes.append(f"{folder.name}: no {', '.join(missing)} ({remedy}).")
    return instances, problems, notes


def _generated(dataset: Dataset, instances: list[Instance]) -> dict[Path, dict[str, bytes]]:
    """The files that we would write, by folder."""
    repo = dataset.repository.name
    images = f"{writing.DEFAULT_USER}/{writing.DEFAULT_REPOSITORY}"
    generated = {dataset.path: writing.dataset_files(writing.DEFAULT_BASE_IMAGE)}
    for instance in instances:
        if instance.tests is not None:
            dockerfile = {"Dockerfile": writing.task_dockerfile(images, repo)}
            generated[instance.folder] = dockerfile | writing.scripts(instance, repo)
    return generated


def chosen(dataset: Dataset, instances: list[Instance]) -> list[str]:
    """The ids to run: as in Anvil, those of instances.yaml, if there is one."""
    known = [instance.id for instance in instances]
    listed = dataset.selection()
    if not known:
        raise UsageError(_NO_TASKS)
    if listed is None:
        return known
    if unknown := sorted(set(listed) - set(known)):
        hint = suggest(unknown[0], known)
        raise UsageError(
            f"tasks/instances.yaml lists {unknown[0]!r}, which is no task.{hint} Run convert-dataset."
        )
    if left_out := sorted(set(known) - set(listed)):
        log.warning(
            f"Not in tasks/instances.yaml, and so not run: {some(left_out)}. convert-dataset adds them."
        )
    return listed
