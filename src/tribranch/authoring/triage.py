"""What can be told of a commit from its diff: whether it is too large, and whether it is a task already."""

import threading
from functools import cached_property
from pathlib import Path

from tribranch.authoring import DELETED
from tribranch.authoring.dropped import Dropped
from tribranch.authoring.history import REPEATED
from tribranch.authoring.ledger import Ledger, task_files
from tribranch.base import cache
from tribranch.errors import TaskError
from tribranch.inventory.facts import facts_of, source_changes
from tribranch.languages import is_code
from tribranch.languages.fix import FixedFile, changed_files
from tribranch.project.task_files import TaskFile
from tribranch.task.task import Trees
from tribranch.workspace.workspaces import Workspaces

_HASH_LENGTH = 40


class Triage:
    def __init__(
        self, workspaces: Workspaces, folder: Path, max_size: int | None, restore: bool = False
    ) -> None:
        """With `restore`, a task that was deleted may be written again."""
        self._workspaces, self._folder, self._max_size = workspaces, folder, max_size
        self._restore = restore
        self._ledger = Ledger(folder.parent)
        self._marks: dict[str, set[str]] = {}
        self._lock = threading.RLock()

    @cached_property
    def _mined(self) -> dict[str, tuple[str, str | None]]:
        """The commits that are tasks, each with its task's id and its repository."""
        files = task_files(self._folder.parent)
        return {file.commit: (path.stem, file.repo) for path, file in files.items() if file.commit}

    @cached_property
    def _deleted(self) -> dict[str, str]:
        """The commits and the marks of the tasks that were deleted, each with its task's id."""
        deleted: dict[str, str] = {}
        for task, marks in self._ledger.marks.items():
            if not self._restore and not any(map(self.is_task, marks)):
                deleted |= dict.fromkeys(marks, task)
        return deleted

    def was_deleted(self, commit: str) -> bool:
        return commit in self._deleted

    def record(self, task: str, commit: str) -> None:
        self._ledger.add(task, {commit, *self._marks[commit]})

    def record_existing(self) -> None:
        """Tasks that were copied in, or written before there was a ledger, may be deleted too."""
        listed = set().union(*self._ledger.marks.values())
        for commit in sorted(set(self._claimed.values()) - listed):
            if len(commit) >= _HASH_LENGTH:
                self.record(self._mined[commit][0], commit)

    def is_task(self, commit: str) -> bool:
        return any(commit[:length] in self._mined for length in range(7, len(commit) + 1))

    def admit(self, commit: str) -> TaskFile:
        """The commit as a task, with its facts and no prompt yet."""
        task, trees, fix = self._read(commit)
        facts = facts_of(self._workspaces.mirror, trees, fix)
        if self._max_size and (facts.size or 0) > self._max_size:
            raise Dropped(
                "is too large", f"It changes {facts.size} lines of source. --max-size is {self._max_size}."
            )
        self.check_new(commit)
        return task.model_copy(update=dict(facts))

    def check_new(self, commit: str) -> None:
        with self._lock:
            for mark in self._marks[commit] & self._claimed.keys():
                raise Dropped(REPEATED, f"That is {self._claimed[mark][:10]}.")
            for mark in self._marks[commit] & self._deleted.keys():
                raise Dropped(DELETED, f"It is the same change as {self._deleted[mark]}.")

    def claim(self, commit: str) -> None:
        """From now on, a commit with the same fix or the same tests is dropped: a backport, or a squash."""
        with self._lock:
            self.check_new(commit)
            self._claimed.update(dict.fromkeys(self._marks[commit], commit))

    @cached_property
    def _claimed(self) -> dict[str, str]:
        claimed: dict[str, str] = {}
        for commit in (commit for commit, (_, repo) in self._mined.items() if repo == self._workspaces.repo):
            try:
                self._read(commit)
            except TaskError:  # That task says what is wrong with it when it is validated.
                continue
            claimed |= dict.fromkeys(self._marks[commit], commit)
        return claimed

    def _read(self, commit: str) -> tuple[TaskFile, Trees, list[FixedFile]]:
        task, mirror = (
            TaskFile(repo=self._workspaces.repo, commit=commit, prompt="-"),
            self._workspaces.mirror,
        )
        trees = task.source(self._folder / "candidate.toml").trees(self._workspaces)
        fix = source_changes(mirror, trees)
        tests = changed_files(mirror, Trees(trees.baseline, trees.test, trees.test), is_code)
        self._marks[commit] = {mark for mark in (_mark(fix), _mark(tests)) if mark}
        return task, trees, fix


def _mark(files: list[FixedFile]) -> str:
    """The same for the same changed lines, wherever in their files they land."""
    changes = [
        (file.path, *("".join("".join(lines).split()) for lines in (file.removed, file.added)))
        for file in files
    ]
    return cache.key(changes) if any(added for _, _, added in changes) else ""
