"""A repository made from plain folders, so that the sample ships as files and needs no network.

Each folder is a branch. `<name>_baseline` holds a whole tree; `<name>_test` and `<name>_golden`
hold only the files that they add to it or change.
"""

from pathlib import Path

from tribranch.base import cache
from tribranch.errors import TaskError
from tribranch.repo.git import git, init
from tribranch.repo.objects import commit
from tribranch.repo.tree import REGULAR, Changes, File

FOLDER = "tasks/sample-repo"


def repository(project: Path) -> Path:
    source = project / FOLDER
    if not source.is_dir():
        raise TaskError(
            "No repository is set. Set `repo` under [tool.tribranch] in pyproject.toml, or REPO_URL."
        )
    branches = {folder.name: _files(folder) for folder in sorted(source.iterdir()) if folder.is_dir()}

    def build(path: Path) -> None:
        init(path, "--bare")
        commits: dict[str, str] = {}
        for name, files in branches.items():
            parent = commits.get(f"{name.rpartition('_')[0]}_baseline")
            commits[name] = commit(path, parent, files, f"refs/heads/{name}")
        git(path, "symbolic-ref", "HEAD", f"refs/heads/{next(iter(branches), 'main')}")

    return cache.entry("samples", cache.key(branches), build)


def _files(folder: Path) -> Changes:
    files: Changes = {}
    for path in sorted(folder.rglob("*")):
        if path.is_file() and "__pycache__" not in path.parts:
            files[path.relative_to(folder).as_posix()] = File(REGULAR, path.read_bytes())
    return files
