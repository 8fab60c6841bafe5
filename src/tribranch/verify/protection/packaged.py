"""Whether a repository's manifests put a file of data into what it ships."""

import re
from pathlib import PurePosixPath

from tribranch.languages.ecosystem import Commit, dig
from tribranch.repo.mirror import Mirror
from tribranch.repo.tree import ancestors

_PYTHON_MANIFESTS = ("pyproject.toml", "setup.cfg", "setup.py", "MANIFEST.in")
_FILE_PATTERN = re.compile(r"[\w*/-]*[./][\w*./-]*[\w*]")


def is_packaged(mirror: Mirror, commit: str, path: str) -> bool:
    source = Commit(mirror, commit)
    if "/src/main/resources/" in f"/{path}":
        return True
    if any(f"{folder}/__init__.py" in source.tree for folder in ancestors(path)):
        # Each build backend has a key of its own for this, and all take patterns of files.
        patterns = _FILE_PATTERN.findall("\n".join(map(source.text, _PYTHON_MANIFESTS)))
    else:
        patterns = dig(source.table("package.json"), "files", kind=list)
    places = [PurePosixPath(place) for place in (path, *ancestors(path))]
    usable = [pattern for pattern in patterns if isinstance(pattern, str) and PurePosixPath(pattern).parts]
    return any(place.match(pattern) for place in places for pattern in usable)
