"""generated-tasks.txt: every task that was mined or injected. One that is listed and has no file was deleted."""

from collections.abc import Iterable
from pathlib import Path

from tribranch.base.text import printable, read_text
from tribranch.project.task_files import TaskFile

NAME = "generated-tasks.txt"
_HEADER = """\
# The tasks that `tribranch mine` and `tribranch mutate` have written. Commit this file.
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


def task_files(root: Path) -> dict[Path, TaskFile]:
    paths = sorted((root / "tasks").rglob("*.toml"))
    return {path: TaskFile.read(path) for path in paths if "sample-repo" not in path.parts}
