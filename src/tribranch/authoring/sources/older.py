"""The repository's other test files, which join a mined task so that a solution cannot break them."""

from pathlib import PurePosixPath

from tribranch import languages
from tribranch.languages.ecosystem import Commit
from tribranch.verify.trial import Trial

MAX_FILES = 20


def older_tests(trial: Trial) -> list[str]:
    """Those of its suite's language and root. Those come first that are named after what the fix changes."""
    own = trial.suite.test_files
    commit = Commit(trial.workspaces.mirror, trial.trees.test)
    language, files = languages.main_tests(own)
    root = language.root_of(commit, files[0]) if files else ""
    tests = languages.runnable(commit.tree.keys() - own).get(language, [])
    others = [path for path in tests if language.root_of(commit, path) == root]
    changed = {PurePosixPath(path).stem for path in trial.golden.changes}
    return sorted(others, key=lambda path: (not any(stem in path for stem in changed), path))[:MAX_FILES]
