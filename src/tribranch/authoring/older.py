"""The repository's other test files, which join a mined task so that a solution cannot break them."""

from pathlib import PurePosixPath

from tribranch.repo.tree import Entry
from tribranch.verify.conventions import RUNNABLE, runnable
from tribranch.verify.report import Report
from tribranch.verify.trial import Trial

MAX_FILES = 20


class OlderTests:
    def __init__(self) -> None:
        self._empty: set[tuple[str, Entry]] = set()

    def of(self, trial: Trial) -> list[str]:
        """Those come first that are named after what the fix changes."""
        own, tree = trial.suite.test_files, trial.workspaces.mirror.tree(trial.trees.test)
        others = [
            path
            for path in filter(RUNNABLE[runnable(own)[0]].search, tree)
            if path not in own and runnable([path])[1] and (path, tree[path]) not in self._empty
        ]
        changed = {PurePosixPath(path).stem for path in trial.golden.changes}
        return sorted(others, key=lambda path: (not any(stem in path for stem in changed), path))[:MAX_FILES]

    def note(self, trial: Trial, whole: Report) -> None:
        """A file of which no test runs, as when a project deselects its stress tests, would only slow each grade."""
        files, tree = (
            {test.partition("::")[0] for test in whole.results},
            trial.workspaces.mirror.tree(trial.trees.test),
        )
        if files <= tree.keys():  # Otherwise this runner's ids do not say which file a test is in.
            self._empty.update((path, tree[path]) for path in trial.suite.test_files if path not in files)
