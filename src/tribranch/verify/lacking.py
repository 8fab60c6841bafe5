"""A task may do without a submodule whose host is down, but nothing is learnt from tests that miss it."""

import re
from posixpath import basename

from tribranch import languages
from tribranch.repo.git import Unreachable
from tribranch.repo.grep import files_with_words
from tribranch.repo.mirror import Mirror
from tribranch.repo.source import forget_silence
from tribranch.task.report import Report
from tribranch.task.task import Trees

_NO_CODE = (":!.gitmodules", ":!*.md", ":!*.rst", ":!doc/", ":!docs/", ":!.github/")

_NO_INTERNET = re.compile(
    r"failure in name resolution|Name or service not known|[Nn]etwork is unreachable|dial tcp: lookup "
    r"|\b(EAI_AGAIN|ENOTFOUND|ENETUNREACH)\b|UnknownHostException|failed to lookup address|Could not resolve host"
)


def check_submodules(mirror: Mirror, trees: Trees, golden: Report) -> None:
    """Raise if a test names such a submodule, or if other code does and golden does not pass every test."""
    unreached: dict[str, str] = {}
    for commit in (trees.baseline, trees.golden):
        unreached |= mirror.parts.unreached(mirror.committed(commit))
    all_pass = not golden.broken and golden.passed == golden.results.keys()
    for path, reason in unreached.items():
        names = [name for name in (path, basename(path)) if len(name) > 2] or [path]
        users = files_with_words(mirror, [trees.test, trees.golden], names, _NO_CODE)
        if languages.runnable(users) or (users and not all_pass):
            forget_silence()
            raise Unreachable(
                f"{users[0]} uses the submodule {path}, which could not be fetched. {reason}\n"
                "Try again later. If its host is gone, use a clone that has the submodule as `repo`."
            )


def needing_internet(report: Report) -> list[str]:
    """The tests that failed for want of it. No runtime can mend those."""
    return [test for test in report.having("failed") if _NO_INTERNET.search(report.results[test].detail)]
