"""The bugs that a project has, or had. A bug is the same on any commit that leaves its lines alone."""

from difflib import SequenceMatcher
from pathlib import Path

from tribranch import languages
from tribranch.authoring.ledger import Ledger, task_files
from tribranch.base import cache
from tribranch.errors import TribranchError, decides_nothing
from tribranch.languages.source import Source
from tribranch.project.task_files import TaskFile
from tribranch.workspace.workspaces import Workspaces


def mark_of(kind: str, sound: Source, broken: bytes) -> str:
    """A digest of the changed lines, each with its function. A function to write is known by its name alone."""
    old = [line.strip() for line in sound.data.splitlines()]
    new = [line.strip() for line in broken.splitlines()]
    functions = sound.definitions()
    changes = set()
    for how, start, end, new_start, new_end in SequenceMatcher(None, old, new).get_opcodes():
        if how != "equal":
            owner = next((function.name for function in functions if start + 1 in function.lines), "")
            text = (*old[start:end], b"->", *new[new_start:new_end])
            changes.add((owner, () if kind == "function" else text))
    return cache.key(sound.path, sorted(changes))[:16]


class KnownBugs:
    def __init__(self, workspaces: Workspaces) -> None:
        self._workspaces = workspaces
        self._ledger = Ledger(workspaces.settings.root)
        self.present: dict[str, Path] = {}
        """The task file of each bug that has one, by its mark."""
        for path, file in task_files(workspaces.settings.root).items():
            if path.stem not in self._ledger.marks:
                self._adopt(path, file)
            self.present |= dict.fromkeys(self._ledger.marks.get(path.stem, ()), path)
        self.deleted = set().union(*self._ledger.marks.values()) - self.present.keys()

    def add(self, path: Path, mark: str) -> None:
        self._ledger.add(path.stem, [mark])

    def _adopt(self, path: Path, file: TaskFile) -> None:
        """A task that was renamed, or copied in, or written before there was a ledger."""
        if not (file.baseline_patch and file.touches and file.repo == self._workspaces.repo):
            return
        try:
            trees = file.source(path).trees(self._workspaces)
        except TribranchError as error:
            if decides_nothing(error):
                raise
            return  # That task says what is wrong with it when it is validated.
        mirror = self._workspaces.mirror
        changed = file.touches[0].partition("::")[0]
        sound = languages.parse(changed, mirror.content(trees.golden, changed))
        self.add(path, mark_of(file.kind or "", sound, mirror.content(trees.baseline, changed)))
