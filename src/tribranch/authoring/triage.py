"""What can be told of a commit from its diff: whether it is too large, and whether it is a task already."""

import threading
from functools import cached_property
from pathlib import Path

from tribranch.authoring.dropped import Dropped
from tribranch.authoring.history import REPEATED
from tribranch.base import cache
from tribranch.errors import TaskError
from tribranch.project.facts import facts_of, source_changes
from tribranch.project.task_files import TaskFile
from tribranch.task.task import Trees
from tribranch.verify.conventions import is_code
from tribranch.verify.fix import FixedFile, changed_files
from tribranch.workspace.workspaces import Workspaces


class Triage:
    def __init__(self, workspaces: Workspaces, folder: Path, max_size: int | None) -> None:
        self._workspaces, self._folder, self._max_size = workspaces, folder, max_size
        self._marks: dict[str, set[str]] = {}
        self._lock = threading.RLock()

    @cached_property
    def _mined(self) -> dict[str, str | None]:
        """The commits that are tasks, each with its repository."""
        files = (
            TaskFile.read(path) for path in self._folder.rglob("*.toml") if "sample-repo" not in path.parts
        )
        return {file.commit: file.repo for file in files if file.commit}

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

    def claim(self, commit: str) -> None:
        """From now on, a commit with the same fix or the same tests is dropped: a backport, or a squash."""
        with self._lock:
            self.check_new(commit)
            self._claimed.update(dict.fromkeys(self._marks[commit], commit))

    @cached_property
    def _claimed(self) -> dict[str, str]:
        claimed: dict[str, str] = {}
        for commit in (commit for commit, repo in self._mined.items() if repo == self._workspaces.repo):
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
