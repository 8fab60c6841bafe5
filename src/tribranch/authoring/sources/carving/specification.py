"""Which of a feature's tests are shown: enough to catch every small change to its code that any of them catches.

All changes meet the tests in one order, so a few tests catch most of them, and tasks that overlap share the work.
"""

import functools
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Set
from itertools import chain

from tribranch.authoring.catching import Catch, catches
from tribranch.authoring.sources.survey import Survey
from tribranch.base import cache
from tribranch.languages.source import Swap, WrittenTest

_MOST_HIDDEN = 80
"""A change that no test catches has to meet every test that might be hidden."""
_MOST_HIDDEN_ROWS = 20
_FEW_IN_SIGHT = 3


class Specification:
    def __init__(self, survey: Survey) -> None:
        self._survey = survey
        self._caught: dict[tuple[Swap, tuple[str, ...]], list[Catch]] = {}
        self._cases_of: dict[WrittenTest, list[str]] = defaultdict(list)
        for case in survey.report.results:
            match survey.written.of(case):
                case [test] if test.name and survey.written.is_trusted(test.path):
                    self._cases_of[test].append(case)
        self._hideable = set(chain.from_iterable(map(self._may_be_hidden, self._cases_of)))

    def hidden(self, lines: dict[str, set[int]], failing: Set[str]) -> dict[WrittenTest, set[int] | None]:
        """Of the tests that fail without these lines, those to cut out, or their rows."""
        # What a test reaches in another process, no change can be tried on.
        reaching = set().union(*(self._survey.running(path, sorted(own)) for path, own in lines.items()))
        family = self._survey.trial.runner.family
        by_lot = sorted(failing & reaching & self._hideable, key=lambda test: (cache.key(family(test)), test))
        doubtful = frozenset(by_lot[:_MOST_HIDDEN])
        hidden = doubtful - self._catchers(lines, doubtful)
        cuts: dict[WrittenTest, set[int] | None] = {}
        for test, cases in self._cases_of.items():
            rows = {number for number, case in enumerate(cases) if case in hidden}
            if rows and self._has_rows(test) and len(rows) < len(cases):
                cuts[test] = rows
            elif rows and hidden >= failing & set(cases):
                cuts[test] = None
        return cuts

    def cases_in(self, cuts: dict[WrittenTest, set[int] | None]) -> set[str]:
        found = set()
        for test, rows in cuts.items():
            found |= {
                case for number, case in enumerate(self._cases_of[test]) if rows is None or number in rows
            }
        return found

    def _catchers(self, lines: dict[str, set[int]], doubtful: frozenset[str]) -> set[str]:
        in_order = functools.cache(functools.partial(self._in_order, doubtful))
        tests_for = {
            swap: in_order(self._survey.running(swap.path, swap.noticed_on)) for swap in self._swaps(lines)
        }
        new = {swap: tests for swap, tests in tests_for.items() if (swap, tests) not in self._caught}
        for swap, caught in catches(self._survey.trial, self._survey.report, new).items():
            self._caught[swap, new[swap]] = caught
        return {catch.test for tried in tests_for.items() for catch in self._caught[tried]}

    def _swaps(self, lines: dict[str, set[int]]) -> Iterator[Swap]:
        for path in sorted(lines):
            source = self._survey.written.source(path)
            yield from filter(None, map(source.swap, source.small_changes(lines[path])))

    def _may_be_hidden(self, test: WrittenTest) -> Iterable[str]:
        cases = self._cases_of[test]
        if test.is_invasive or not self._survey.report.slow.keys().isdisjoint(cases):
            return ()
        if self._has_rows(test):
            return sorted(cases, key=cache.key)[:_MOST_HIDDEN_ROWS]
        return cases if len(cases) <= _MOST_HIDDEN_ROWS else ()

    def _has_rows(self, test: WrittenTest) -> bool:
        return self._survey.is_in_order and test.rows == len(self._cases_of[test]) > 1

    def _in_order(self, doubtful: frozenset[str], tests: frozenset[str]) -> tuple[str, ...]:
        """A few that are in sight anyway, and then the others. Those that run the most code catch the most."""
        quick = tests.difference(self._survey.report.slow)
        ranked = sorted(quick, key=lambda test: (-self._breadth[test], test))
        in_sight = [test for test in ranked if test not in doubtful]
        others = [test for test in ranked if test in doubtful]
        return (*in_sight[:_FEW_IN_SIGHT], *others) if others else ()

    @functools.cached_property
    def _breadth(self) -> Counter[str]:
        """How many of the product's branches each case takes. Lines that run together count as one."""
        report = self._survey.report
        masks = {
            mask
            for path in filter(self._survey.is_source, report.reach)
            for mask in report.reach[path].values()
        }
        return Counter(chain.from_iterable(report.traced_in(int(mask, 16)) for mask in masks))
