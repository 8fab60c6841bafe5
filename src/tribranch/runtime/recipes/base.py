"""What inference needs to know of a language's packaging."""

import json
import tomllib
from abc import ABC, abstractmethod
from collections.abc import Generator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple

from tribranch.repo.git import git
from tribranch.repo.mirror import Mirror
from tribranch.repo.tree import Tree
from tribranch.task.runtime import Runtime
from tribranch.task.task import Trees


@dataclass(frozen=True)
class Recipe:
    about: str
    """How it differs from the others, for people."""
    runtime: Runtime
    resolve: str | None = None
    """A command that writes the lock to ~/runtime.lock. It has network, and sees what `setup` would, of golden."""
    is_repair: bool = False
    """Whether it answers something that the last try was seen to lack."""


class Evidence(NamedTuple):
    """Where a try fell short, and what it printed."""

    stage: Literal["resolve", "setup", "build", "tests"]
    text: str


Recipes = Generator[Recipe, Evidence, None]


class Commit:
    """The files of a commit. A manifest that cannot be parsed declares nothing: the try will show the rest."""

    def __init__(self, mirror: Mirror, commit: str) -> None:
        self._mirror, self._commit, self.tree = mirror, commit, mirror.tree(commit)

    def text(self, path: str) -> str:
        return self._mirror.content(self._commit, path).decode("utf-8-sig", errors="replace")

    def table(self, path: str) -> dict[str, Any]:
        with suppress(ValueError, RecursionError):
            is_json = path.endswith((".json", "Pipfile.lock"))
            return dict(dig((json.loads if is_json else tomllib.loads)(self.text(path)), kind=dict))
        return {}


def dig(value: Any, *keys: str, kind: type[Any]) -> Any:
    """What lies under these keys, or an empty value of that kind if something else does."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, kind) else kind()


def has_src_layout(tree: Tree) -> bool:
    return "src/__init__.py" not in tree and any(
        path.startswith("src/") and path.endswith(".py") for path in tree
    )


class Ecosystem(ABC):
    def __init__(self, mirror: Mirror, trees: Trees, test_files: Sequence[str]) -> None:
        self.mirror, self.trees, self.test_files = mirror, trees, test_files
        self.baseline, self.golden = Commit(mirror, trees.baseline), Commit(mirror, trees.golden)

    @property
    def name(self) -> str:
        """The package's name. The names of its runtimes start with it."""
        return Path(self.mirror.name).stem

    @cached_property
    def date(self) -> datetime:
        """When golden was committed. A commit of our own making has no real date, so its ancestor's stands in."""
        lines = git(self.mirror.path, "log", "-5", "--format=%ct %ce", self.trees.golden).decode(
            errors="replace"
        )
        real = [
            int(line.split()[0]) for line in lines.splitlines() if not line.endswith(" tribranch@localhost")
        ]
        return min(datetime.fromtimestamp(real[0], UTC), datetime.now(UTC)) if real else datetime.now(UTC)

    @abstractmethod
    def needs_runtime(self) -> bool:
        """False if the default runtime is plainly enough."""

    @abstractmethod
    def recipes(self) -> Recipes:
        """The likeliest first. After each, the generator is sent the evidence of how it fell short."""

    def suits(self, runtime: Runtime) -> bool:
        """Whether a neighbour's runtime holds what this task declares, and so is worth a try."""
        return runtime.lock is None


def timestamp(date: datetime) -> str:
    return date.strftime("%Y-%m-%dT%H:%M:%SZ")
