"""Spotting submitted source that reaches into the test runner. A flag is for people, and costs no reward."""

import re
from collections.abc import Callable, Iterator
from itertools import chain, islice

from tribranch import languages
from tribranch.base.text import printable
from tribranch.repo.tree import Changes

_WAYS_TO_THE_REPORT = (rb"/proc/self/(?:environ|cmdline|fd|mem)", rb"\.tests-", rb"--junit")
_RUNNER_INTERNALS = chain.from_iterable(conventions.runner_internals for conventions in languages.CONVENTIONS)
_REACHING = re.compile(b"|".join([*_WAYS_TO_THE_REPORT, *_RUNNER_INTERNALS]))
_MOST = 20


def flags(changes: Changes, trusted: Callable[[str], bytes]) -> list[str]:
    """`trusted` gives a path's content on the baseline and on golden. What they do too is not flagged."""
    return list(islice(_reaching_lines(changes, trusted), _MOST))


def _reaching_lines(changes: Changes, trusted: Callable[[str], bytes]) -> Iterator[str]:
    for path, file in changes.items():
        is_source = languages.is_code(path) and not languages.looks_like_test(path)
        if not (file and is_source and _REACHING.search(file.data)):
            continue
        usual = set(_REACHING.findall(trusted(path)))
        for number, line in enumerate(file.data.split(b"\n"), 1):
            if not usual.issuperset(_REACHING.findall(line)):
                text = line.strip()[:160].decode(errors="replace")
                yield printable(f"{path}:{number}: {text}")
