"""From the name of a test to the twins that are worth trying for it, the best first."""

from collections.abc import Iterable, Iterator
from itertools import chain
from posixpath import basename, splitext

from tribranch import languages
from tribranch.languages.source import WrittenTest
from tribranch.languages.twins import Proposal, TwinKind
from tribranch.verify.expectation import Expectation
from tribranch.verify.twins import data
from tribranch.verify.twins.written import Written

_MOST_CASES = 20


class Proposer:
    def __init__(self, written: Written, expected: Expectation) -> None:
        self._written = written
        self._expected = expected

    def proposals(self, cases: list[str]) -> list[Proposal]:
        """`cases` are the fail-to-pass tests of one family."""
        tests = self._written.of(cases[0])
        proposals = self._of_whole_program() if tests is None else self._of_tests(tests, cases)
        if proposals and proposals[0].kind == TwinKind.LITERAL:
            return proposals
        return [*self._of_data(tests), *proposals]

    def _of_tests(self, tests: list[WrittenTest], cases: list[str]) -> list[Proposal]:
        """Of tests that are named as they run, any may be the one, so all are changed together."""
        results = self._expected.baseline.results
        failure = "\n".join(results[case].detail for case in cases[:_MOST_CASES] if case in results)
        options = [self._best_first(test, failure) for test in tests]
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
        return all(self._written.is_trusted(edit.path) for edit in proposal.edits)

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


def _together(proposals: Iterable[Proposal]) -> Proposal:
    proposals = list(proposals)
    edits = tuple(chain.from_iterable(proposal.edits for proposal in proposals))
    return Proposal(max(proposal.kind for proposal in proposals), edits)
