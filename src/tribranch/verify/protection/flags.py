"""Spotting submitted source that reaches into the test runner. A flag is for people, and costs no reward."""

import re
from collections.abc import Callable

from tribranch.base.text import printable
from tribranch.languages import is_code
from tribranch.languages.conventions import looks_like_test
from tribranch.repo.tree import Changes

_REACHING = re.compile(
    rb"\b_pytest\b|\bpluggy\b|\b(?:import|from)\s+pytest\b|PYTEST_[A-Z]|[\"']pytest[\"']|\bunittest\.(?:case|result|TestCase)"
    rb"|\bos\._exit\b|/proc/self/(?:environ|cmdline|fd|mem)|\.tests-|--junit|--logfile|\.init_array"
    rb"|\"testing\"|\btesting\.Testing\b|-test\.[a-z]|node:test\b|NODE_TEST_CONTEXT|JEST_WORKER_ID|\bassert\.\w+ *=[^=]"
)
_MOST = 20


def flags(changes: Changes, trusted: Callable[[str], bytes]) -> list[str]:
    """`trusted` gives a path's content on the baseline and on golden. What they do too is not flagged."""
    found: list[str] = []
    for path, file in changes.items():
        if (
            file
            and is_code(path)
            and not looks_like_test(path)
            and len(found) < _MOST
            and _REACHING.search(file.data)
        ):
            usual = set(_REACHING.findall(trusted(path)))
            for number, line in enumerate(file.data.split(b"\n"), 1):
                if len(found) < _MOST and set(_REACHING.findall(line)) - usual:
                    found.append(printable(f"{path}:{number}: {line.strip()[:160].decode(errors='replace')}"))
    return found
