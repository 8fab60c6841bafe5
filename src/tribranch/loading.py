"""A folder as an environment, whether it holds a project or a dataset."""

from pathlib import Path
from typing import Any

from tribranch.datasets.layout import Dataset
from tribranch.errors import UsageError
from tribranch.project import loader
from tribranch.project.discovery import is_project
from tribranch.project.environment import Environment
from tribranch.runs.store import Run


def source_of(run: Run) -> Path:
    """A run's project or dataset: where it was, else the one that the run lies in, else this folder."""
    places = (Path(run.manifest.project), run.path.resolve().parent.parent)
    return next((place for place in places if is_project(place) or Dataset.is_at(place)), Path())


def project_for(taskset: Path) -> Path:
    """This folder if it is a project, and else the taskset's own."""
    return Path() if is_project(Path()) else taskset.parent


def load(folder: Path | str = ".", /, **settings: Any) -> Environment:
    """Import a project or a dataset anew, and return its `env`. The keywords override its settings."""
    path = Path(folder)
    if is_project(path):
        return loader.load(path, **settings)
    if not Dataset.is_at(path):
        problem = f"{path.resolve()} is no project or dataset" if path.exists() else f"There is no {path}"
        raise UsageError(f"{problem}. To make a project, run: tribranch init DIR")
    from tribranch.datasets.tasks import load_dataset

    dataset = Dataset(path)
    return load_dataset(dataset, dataset.instances(), **settings)
