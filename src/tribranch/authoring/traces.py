"""Which tests run which lines. They are traced twice, once backwards, which shows the code that runs only once."""

from collections.abc import Callable, Sequence, Set
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from tribranch.languages.runner import RunOptions
from tribranch.task.report import OUTSIDE_ANY_TEST, Report


def both_ways(run: Callable[[RunOptions], Report], options: RunOptions) -> tuple[Report, Report]:
    """The second run also shows the tests that race the clock."""
    with ThreadPoolExecutor(2) as threads:
        forwards, backwards = threads.map(run, (options, replace(options, backwards=True, stalling=True)))
    return forwards, backwards


class Traces:
    def __init__(self, forwards: Report, backwards: Report, tests: Set[str]) -> None:
        """Answers hold only these `tests`."""
        self._forwards = forwards
        self._backwards = backwards
        self._tests = tests
        self._running: dict[tuple[int, int], frozenset[str]] = {}
        self._relying: dict[tuple[int, int], frozenset[str] | None] = {}

    def running(self, path: str, lines: Sequence[int]) -> frozenset[str]:
        """The tests that ran any of these lines in either run."""
        masks = self._masks(path, lines)
        if masks not in self._running:
            first, second = self._traced_in(masks)
            self._running[masks] = frozenset((first | second) & self._tests)
        return self._running[masks]

    def relying_on(self, path: str, lines: Sequence[int]) -> frozenset[str] | None:
        """None if the lines run at import, or only to fill a cache. Tests that never run them rely on them then."""
        masks = self._masks(path, lines)
        if masks not in self._relying:
            first, second = self._traced_in(masks)
            is_known = OUTSIDE_ANY_TEST not in first | second and (first ^ second).isdisjoint(self._tests)
            self._relying[masks] = frozenset(first & self._tests) if is_known else None
        return self._relying[masks]

    def _masks(self, path: str, lines: Sequence[int]) -> tuple[int, int]:
        return self._forwards.running(path, lines), self._backwards.running(path, lines)

    def _traced_in(self, masks: tuple[int, int]) -> tuple[set[str], set[str]]:
        return self._forwards.traced_in(masks[0]), self._backwards.traced_in(masks[1])
