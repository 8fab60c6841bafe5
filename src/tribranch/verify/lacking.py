"""A task may do without a submodule whose host is down, but nothing is learnt from tests that miss it."""

from posixpath import basename

from tribranch.languages.conventions import runnable
from tribranch.repo.git import Unreachable, git, split
from tribranch.repo.mirror import Mirror
from tribranch.repo.source import forget_silence
from tribranch.task.report import Report
from tribranch.task.task import Trees

_NO_CODE = (":!.gitmodules", ":!*.md", ":!*.rst", ":!doc/", ":!docs/", ":!.github/")


def check_submodules(mirror: Mirror, trees: Trees, golden: Report) -> None:
    """Raise if a test names such a submodule, or if other code does and golden does not pass every test."""
    unreached: dict[str, str] = {}
    for commit in (trees.baseline, trees.golden):
        unreached |= mirror.parts.unreached(mirror.committed(commit))
    all_pass = not golden.broken and golden.passed == golden.results.keys()
    for path, reason in unreached.items():
        names = [f"-e{name}" for name in (path, basename(path)) if len(name) > 2] or [f"-e{path}"]
        hits = git(mirror.path, "grep", "-lzwIF", *names, trees.test, trees.golden, "--", *_NO_CODE, allow=1)
        users = [hit.partition(":")[2] for hit in split(hits)]
        if runnable(users)[1] or (users and not all_pass):
            forget_silence()
            raise Unreachable(
                f"{users[0]} uses the submodule {path}, which could not be fetched. {reason}\n"
                "Try again later. If its host is gone, use a clone that has the submodule as `repo`."
            )
