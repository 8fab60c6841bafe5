"""From the name of a test to the twins that are worth trying for it, the best first."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from posixpath import basename, splitext

from tribranch import languages
from tribranch.languages.edits import Edit, compatible
from tribranch.languages.source import WrittenTest
from tribranch.languages.twins import Proposal, TwinKind, chance
from tribranch.task.test_id import TestId
from tribranch.verify.expectation import Expectation
from tribranch.verify.twins import data
from tribranch.verify.twins.written import Written

_MOST_CASES = 20
_MOST_CHECKS = 200
_MOST_OLDER_CHECKS = 10


@dataclass(frozen=True)
class Copies:
    """A test's copies, each known by the end of its name."""

    edit: Edit
    faithful: str
    twins: dict[str, Proposal]

    @property
    def suffixes(self) -> list[str]:
        return [self.faithful, *self.twins]


class Proposer:
    def __init__(self, written: Written, expected: Expectation) -> None:
        self._written = written
        self._expected = expected
        self._copies: dict[WrittenTest, Copies | None] = {}
        """A test that several classes inherit is copied once."""

    def copies(self, family: str, cases: list[str], *, is_older: bool = False) -> Copies | None:
        """None unless the test is a function of its own. An older one gets one try at each telling check."""
        match self._written.of(cases[0]):
            case [test] if test.name == TestId(family).name and test.can_be_copied:
                if test not in self._copies and self._written.is_trusted(test.path):
                    self._copies[test] = _copies(test, self._of_each_check(test, cases, is_older=is_older))
                return self._copies.get(test)
        return None

    def _of_each_check(self, test: WrittenTest, cases: list[str], *, is_older: bool) -> list[Proposal]:
        by_check = defaultdict(list)
        for proposal in self._best_first(test, self._failure(cases)):
            if all(map(test.holds, proposal.edits)):
                by_check[proposal.check].append(proposal)
        if is_older:
            surest = [next(one for one in options if not one.is_guess) for options in by_check.values()]
            return [one for one in surest if one.kind.exposes_a_lying_object][:_MOST_OLDER_CHECKS]
        found = []
        for options in list(by_check.values())[:_MOST_CHECKS]:
            found += options[:1] if options[0].kind == TwinKind.LITERAL else options
        return found

    def in_place(self, cases: list[str], better_than: TwinKind | None) -> list[Proposal]:
        """`cases` are the fail-to-pass tests of one family. With one try at a time, none is spent on a guess."""
        tests = self._written.of(cases[0])
        proposals = self._of_whole_program() if tests is None else self._of_tests(tests, cases)
        if not proposals or proposals[0].kind != TwinKind.LITERAL:
            proposals = [*self._of_data(tests), *proposals]
        return [
            one for one in proposals if not one.is_guess and (better_than is None or one.kind < better_than)
        ]

    def _failure(self, cases: list[str]) -> str:
        results = self._expected.baseline.results
        return "\n".join(results[case].detail for case in cases[:_MOST_CASES] if case in results)

    def _of_tests(self, tests: list[WrittenTest], cases: list[str]) -> list[Proposal]:
        """Of tests that are named as they run, any may be the one, so all are changed together."""
        options = [self._best_first(test, self._failure(cases)) for test in tests]
        return list(map(_together, zip(*options, strict=False)))

    def _of_whole_program(self) -> list[Proposal]:
        """The best of each new test."""
        best = []
        for test in self._written.all_that_is_new():
            best += self._best_first(test, self._expected.baseline.log)[:1]
        return sorted(best, key=lambda proposal: proposal.kind)

    def _best_first(self, test: WrittenTest, failure: str) -> list[Proposal]:
        """A cheat has to get past the check at which the baseline fails, and may be honest on those before it."""
        fails_at = test.line_in(failure)
        new = self._written.new_lines(test.path)

        def rank(proposal: Proposal) -> tuple[int, ...]:
            is_last_resort = proposal.kind == TwinKind.FAILURE
            if fails_at is None:
                return is_last_resort, new.isdisjoint(proposal.lines), proposal.kind, -proposal.lines.start
            is_too_early = proposal.lines.stop <= fails_at
            distance = abs(proposal.lines.stop - fails_at)
            return is_last_resort, is_too_early, proposal.kind > TwinKind.VALUE, distance, proposal.kind

        return sorted(filter(self._is_trusted, test.twins()), key=rank)

    def _is_trusted(self, proposal: Proposal) -> bool:
        return all(self._written.is_trusted(edit.path) for edit in (*proposal.edits, *proposal.control))

    def _of_data(self, tests: list[WrittenTest] | None) -> Iterator[Proposal]:
        """From the hidden files of data that these tests open or name."""
        written = self._written
        readers = {test.path for test in tests or ()}
        opened = {file for file, reader in self._expected.golden.reads if reader in readers}
        text = b"".join(map(written.content, readers))
        for path in written.hidden:
            is_theirs = tests is None or path in opened or basename(path).encode() in text
            is_snapshot = "snap" in path and any(splitext(basename(reader))[0] in path for reader in readers)
            if (is_theirs or is_snapshot) and not languages.is_code(path) and written.is_trusted(path):
                yield from data.proposals(path, written.content(path), written.new_lines(path))


def _copies(test: WrittenTest, proposals: list[Proposal]) -> Copies | None:
    """Neither its name nor its place tells the faithful copy from a twin.

    The first and the last have every literal changed, and need not run. They mislead code that reads the file.
    """
    if not proposals:
        return None
    lots = chance(test.path, test.lines.start, test.source.data)
    count = len(proposals) + 3
    names = [f"_{number}" for number in lots.sample(range(1000, 1000 + 10 * count), count)]
    first, last, faithful, *others = names
    twins = dict(zip(others, proposals, strict=True))
    versions = dict(sorted({faithful: (), **{suffix: one.edits for suffix, one in twins.items()}}.items()))
    if misleading := compatible(one.edits for one in proposals if one.kind == TwinKind.LITERAL):
        versions = {first: misleading, **versions, last: misleading}
    return Copies(test.copies(versions), faithful, twins)


def _together(proposals: Iterable[Proposal]) -> Proposal:
    proposals = list(proposals)
    return Proposal(
        kind=max(proposal.kind for proposal in proposals),
        edits=tuple(chain.from_iterable(proposal.edits for proposal in proposals)),
        control=tuple(chain.from_iterable(proposal.control for proposal in proposals)),
        is_guess=any(proposal.is_guess for proposal in proposals),
    )
