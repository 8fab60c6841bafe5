"""`init-dataset`: a folder with a copy of the repository, a Dockerfile and requirements."""

import re
import shutil
import tempfile
from pathlib import Path

from tribranch.base.logs import log
from tribranch.datasets import writing
from tribranch.datasets.layout import TASK_FOLDER
from tribranch.errors import UsageError
from tribranch.repo import working_copy


def check_name(name: str) -> None:
    if not re.fullmatch(r"[A-Za-z]([A-Za-z0-9-]*[A-Za-z0-9])?", name):
        raise UsageError(
            f"The name {name!r} must start with a letter, hold letters, digits and hyphens, and not end in one."
        )


def create(target: Path, path: Path | None, url: str | None, base_image: str, token: str | None) -> Path:
    """Everything is made beside the target and then moved, so a failure leaves nothing. Returns the repository."""
    if not re.fullmatch(r"\w[\w./:@-]*", base_image):
        raise UsageError(f"{base_image!r} is not the name of an image.")
    name = _repository_name(path, url)
    if path and not url and not (path / ".git").exists():
        raise UsageError(
            f"{path} is not a git repository: it has no .git." if path.exists() else f"There is no {path}."
        )
    if (target / name / ".git").exists():
        # The copy that is there may hold the base commits of tasks, and work in progress.
        log.info("The dataset already has this repository, and keeps it.")
        writing.write(target, writing.dataset_files(base_image))
        return target / name

    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=f".{target.name}-") as folder:
        draft = Path(folder)
        if path and not url and (path / ".git").is_dir():
            shutil.copytree(
                path, draft / name, symlinks=True, ignore=lambda _, names: {draft.name} & set(names)
            )
        else:
            working_copy.clone(url or str((path or Path()).resolve()), draft / name, token)
        if not working_copy.has_commits(draft / name):
            raise UsageError("The repository has no commits.")
        writing.write(draft, writing.dataset_files(base_image))
        target.mkdir(exist_ok=True)
        for item in draft.iterdir():
            item.replace(target / item.name)
    return target / name


def _repository_name(path: Path | None, url: str | None) -> str:
    last_of_url = re.split(r"[/:]", (url or "").rstrip("/"))[-1]
    name = path.resolve().name if path else last_of_url.removesuffix(".git")
    if name in ("", ".", "..", "tasks", "runs", "Dockerfile") or TASK_FOLDER.fullmatch(name):
        raise UsageError(f"A dataset's repository cannot be called {name!r}. Clone it under another name.")
    return name
