"""A folder as an environment, whether it holds a project or a dataset."""

from pathlib import Path
from typing import Any

from tribranch import project
from tribranch.environment import Environment
from tribranch.formats.anvil import Dataset


def holds_tasks(folder: Path) -> bool:
    return project.is_project(folder) or Dataset.is_at(folder)


def load(folder: Path | str = ".", /, **settings: Any) -> Environment:
    """Import a project or a dataset anew, and return its `env`. The keywords override its settings."""
    path = Path(folder)
    if project.is_project(path) or not Dataset.is_at(path):
        return project.load(path, **settings)
    from tribranch.datasets.tasks import load_dataset

    dataset = Dataset(path)
    return load_dataset(dataset, dataset.instances(), **settings)
