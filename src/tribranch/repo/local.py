"""Finding the parts of a repository on this machine. They are read as files: git does not run there."""

import os
from pathlib import Path
from urllib.parse import unquote

from tribranch.repo.git import read_config
from tribranch.repo.source import is_remote


def folder_of(source: str) -> Path | None:
    """Where a path or a file:// URL leads."""
    if source.startswith("file://"):
        return Path("/", unquote(source.removeprefix("file://").partition("/")[2]))
    return None if is_remote(source) else Path(source)


def git_folders(folder: Path | None) -> list[Path]:
    """The git folder of a checkout or a bare repository and then, for a worktree, the one that it shares."""
    for found in (folder / ".git", folder, Path(f"{folder}.git")) if folder else ():
        if os.path.isfile(found):
            found = _follow(found)
        if os.path.isfile(found / "commondir"):
            return [found, _follow(found / "commondir")]
        if os.path.isdir(found / "objects") and os.path.isfile(found / "HEAD"):
            return [found]
    return []


def _follow(file: Path) -> Path:
    with file.open("rb") as text:
        target = text.readline(4096).removeprefix(b"gitdir: ").strip().partition(b"\0")[0]
    return Path(os.path.realpath(file.parent / os.fsdecode(target)))


def config(git_folder: Path) -> dict[str, str]:
    return read_config(Path("/"), "--file", git_folder.absolute() / "config")
