"""The tasks that a project has, or had.

generated-tasks.txt lists every task that was carved, mined or injected. One that is listed and has no file was deleted.
A task is known by its marks: digests, chosen by its source, that stay the same under any id and on any commit.
"""

import copy
from collections.abc import Callable, Iterable, Set
from dataclasses import dataclass
from pathlib import Path

from tribranch.authoring.dropped import DELETED, REPEATED, Dropped
from tribranch.base.text import printable, read_text
from tribranch.errors import TribranchError, decides_nothing
from tribranch.project.task_files import TaskFile

NAME = "generated-tasks.txt"
_HEADER = """\
# The tasks that `tribranch carve`, `mine` and `mutate` have written. Commit this file.
# A task that you delete is not written again. To have it back, delete its line too, or give --restore.
"""


class Ledger:
    """A line has a task's id, and then the marks by which the same task is known under any id."""

    def __init__(self, root: Path) -> None:
        self._path = root / NAME
        self.marks: dict[str, set[str]] = {}
        """By task id."""
        text = read_text(self._path) if self._path.exists() else ""
        for line in text.splitlines():
            words = line.rsplit(maxsplit=1)
            if len(words) == 2 and not words[0].lstrip().startswith("#"):
                self.marks.setdefault(words[0].strip(), set()).update(words[1].lower().split(","))

    def add(self, task: str, marks: Iterable[str]) -> None:
        """Lines are only ever appended, so a person's notes stay and branches merge easily."""
        known = self.marks.setdefault(task, set())
        if known.issuperset(marks := sorted(marks)):
            return
        with self._path.open("a+b") as file:
            file.seek(max(file.tell() - 1, 0))
            start = {b"": _HEADER, b"\n": ""}.get(file.read(1), "\n")
            file.write(f"{start}{printable(task)} {','.join(marks)}\n".encode())
        known.update(marks)


@dataclass(frozen=True)
class MadeBefore:
    name: str
    """What to call the task in a message."""
    path: Path | None
    """None if it was deleted."""


class KnownTasks:
    def __init__(self, root: Path, *, restore: bool) -> None:
        """With `restore`, the tasks that were deleted are unknown, and so may be written again."""
        self._ledger = Ledger(root)
        paths = sorted((root / "tasks").rglob("*.toml"))
        self.files = {path: TaskFile.read(path) for path in paths if "sample-repo" not in path.parts}
        self._by_mark: dict[str, MadeBefore] = {}
        if not restore:
            for task, marks in self._ledger.marks.items():
                self._by_mark |= dict.fromkeys(marks, MadeBefore(task, None))
        for path, file in self.files.items():
            self.note(path, file, self._ledger.marks.get(path.stem, set()))

    def for_another_machine(self) -> "KnownTasks":
        """With the marks alone, so it adopts nothing."""
        other = copy.copy(self)
        other.files = {}
        other._by_mark = dict(self._by_mark)
        return other

    def adopt(self, marks_of: Callable[[Path, TaskFile], Set[str]], *, record: bool = True) -> None:
        """Learn the marks of the tasks that were renamed, or copied in, or written before there was a ledger."""
        for path, file in list(self.files.items()):
            if path.stem in self._ledger.marks:
                continue
            try:
                marks = marks_of(path, file)
            except TribranchError as error:
                if decides_nothing(error):
                    raise
                continue  # That task says what is wrong with it when it is validated.
            self.note(path, file, marks)
            # A ref that moves would leave the ledger with the marks of another task.
            if marks and record and file.source(path).is_pinned:
                self._ledger.add(path.stem, marks)

    def find(self, marks: Set[str]) -> MadeBefore | None:
        """A task with any of these marks. One that exists comes before one that was deleted."""
        found = [self._by_mark[mark] for mark in sorted(marks) if mark in self._by_mark]
        return min(found, key=lambda task: task.path is None, default=None)

    def check_new(self, marks: Set[str]) -> None:
        if not (earlier := self.find(marks)):
            return
        if earlier.path:
            raise Dropped(REPEATED, f"That is {earlier.name}.")
        raise Dropped(DELETED, f"It is the same change as {earlier.name}.")

    def note(self, path: Path, file: TaskFile, marks: Set[str]) -> None:
        """Nothing is written."""
        name = file.commit[:10] if file.commit else path.stem
        self._by_mark |= dict.fromkeys(marks, MadeBefore(name, path))

    def record(self, path: Path, file: TaskFile, marks: Set[str]) -> None:
        self.files[path] = file
        self.note(path, file, marks)
        self._ledger.add(path.stem, marks)
