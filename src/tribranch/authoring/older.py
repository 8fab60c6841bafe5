"""The repository's other test files, which join a mined task so that a solution cannot break them."""

from pathlib import PurePosixPath

from tribranch.languages.conventions import RUNNABLE, runnable
from tribranch.verify.trial import Trial

MAX_FILES = 20


def older_tests(trial: Trial) -> list[str]:
    """Those come first that are named after what the fix changes."""
    own, tree = trial.suite.test_files, trial.workspaces.mirror.tree(trial.trees.test)
    others = [
        path
        for path in filter(RUNNABLE[runnable(own)[0]].search, tree)
        if path not in own and runnable([path])[1]
    ]
    changed = {PurePosixPath(path).stem for path in trial.golden.changes}
    return sorted(others, key=lambda path: (not any(stem in path for stem in changed), path))[:MAX_FILES]
