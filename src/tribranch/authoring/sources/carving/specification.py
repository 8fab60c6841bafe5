"""Which of a feature's tests are shown: enough to catch every small change to its code that any of them catches.

All changes meet the tests in one order, so a change has the same first catcher in every task, and is tried once.
"""

import functools
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Set
from itertools import chain

from tribranch.authoring.catching import Catch, catches
from tribranch.authoring.sources.survey import Survey
from tribranch.base import cache
from tribranch.languages.source import Swap, WrittenTest

_MOST_HIDDEN_ROWS = 20
"""Of one table. A change that no test catches has to meet every test that might be hidden."""
_FEW_IN_SIGHT = 3


class Specification:
    def __init__(self, survey: Survey) -> None:
        self._survey = survey
        self._caught: dict[Swap, list[Catch]] = {}
        self._cases_of: dict[WrittenTest, list[str]] = defaultdict(list)
        for case in survey.report.results:
            match survey.written.of(case):
                case [test] if test.name and survey.written.is_trusted(test.path):
                    self._cases_of[test].append(case)
        self._hideable = set(chain.from_iterable(map(self._may_be_hidden, self._cases_of)))
        self._in_order = functools.cache(self._sorted)

    def hidden(self, lines: dict[str, set[int]], failing: Set[str]) -> dict[WrittenTest, set[int] | None]:
        """Of the tests that fail without these lines, those to cut out, or their rows."""
        swaps = list(dict.fromkeys(self._swaps(lines)))
        tests_for = {
            swap: self._in_order(self._survey.running(swap.path, swap.noticed_on))
            for swap in swaps
            if swap not in self._caught
        }
        self._caught |= catches(self._survey.trial, self._survey.report, tests_for)
        catchers = {catch.test for swap in swaps for catch in self._caught[swap]}
        # What a test reaches in another process, no change was tried on.
        reaching = set().union(*(self._survey.running(path, sorted(own)) for path, own in lines.items()))
        hidden = (failing & reaching & self._hideable) - catchers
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

    def _sorted(self, tests: frozenset[str]) -> list[str]:
        """A few that are in sight anyway, and then those that run the most code, since they catch the most."""
        ranked = sorted(
            tests.difference(self._survey.report.slow), key=lambda test: (-self._breadth[test], test)
        )
        in_sight = [test for test in ranked if test not in self._hideable]
        return [*in_sight[:_FEW_IN_SIGHT], *filter(self._hideable.__contains__, ranked)]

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
