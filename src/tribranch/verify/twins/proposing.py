"""From the name of a test to the twins that are worth trying for it, the best first."""

from collections.abc import Iterable, Iterator
from posixpath import basename, splitext

from tribranch.verify.conventions import is_code
from tribranch.verify.expectation import Expectation
from tribranch.verify.twins import data
from tribranch.verify.twins.proposal import Definition, Kind, Proposal
from tribranch.verify.twins.written import Written


class Proposer:
    def __init__(self, written: Written, expected: Expectation) -> None:
        self._written, self._expected = written, expected

    def proposals(self, cases: list[str]) -> list[Proposal]:
        """`cases` are the fail-to-pass tests of one family."""
        baseline = self._expected.baseline
        details = [baseline.results[case].detail for case in cases[:20] if case in baseline.results]
        found = self._written.of(cases[0])
        is_whole_program = found is None
        if found is None:
            found, details = self._written.all_that_is_new(), [baseline.log]
        options = [self._best_first(definition, "\n".join(details)) for definition in found]
        if is_whole_program:
            proposals = sorted((p for option in options for p in option[:1]), key=lambda p: p.kind)
        else:
            # Of tests that are named as they run, any may be the one, so all are changed together.
            proposals = list(map(_together, zip(*options, strict=False)))
        if not proposals or proposals[0].kind != Kind.LITERAL:
            proposals[:0] = self._of_data(None if is_whole_program else found)
        return proposals

    def _best_first(self, definition: Definition, failure: str) -> list[Proposal]:
        """A cheat has to get past the check at which the baseline fails, and may be honest on those before it."""
        fails_at = definition.line_in(failure)
        new = self._written.new_lines(definition.path)

        def rank(proposal: Proposal) -> tuple[int, ...]:
            kind, lines = proposal.kind, proposal.lines
            if fails_at is None:
                return kind == Kind.FAILURE, new.isdisjoint(lines), kind, -lines.start
            return (
                kind == Kind.FAILURE,
                lines.stop <= fails_at,
                kind > Kind.VALUE,
                abs(lines.stop - fails_at),
                kind,
            )

        return sorted(filter(self._is_trusted, definition.propose()), key=rank)

    def _is_trusted(self, proposal: Proposal) -> bool:
        return all(self._written.protection.covers(edit.path) for edit in proposal.edits)

    def _of_data(self, tests: list[Definition] | None) -> Iterator[Proposal]:
        """From the hidden files of data that these tests open or name."""
        readers = {definition.path for definition in tests or ()}
        opened = {file for file, reader in self._expected.golden.reads if reader in readers}
        text = b"".join(self._written.read(path).data for path in readers)
        for path in self._written.hidden:
            is_theirs = tests is None or path in opened or basename(path).encode() in text
            is_snapshot = "snap" in path and any(splitext(basename(r))[0] in path for r in readers)
            if (is_theirs or is_snapshot) and not is_code(path) and self._written.protection.covers(path):
                yield from data.proposals(path, self._written.read(path).data, self._written.new_lines(path))


def _together(proposals: Iterable[Proposal]) -> Proposal:
    proposals = list(proposals)
    return Proposal(max(p.kind for p in proposals), tuple(edit for p in proposals for edit in p.edits))
