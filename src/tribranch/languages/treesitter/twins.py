"""How each check of a test can be turned against it."""

from collections.abc import Iterator

from tribranch.languages.edits import Edit
from tribranch.languages.treesitter.checks import Check, Checks
from tribranch.languages.treesitter.literals import literals_in
from tribranch.languages.treesitter.nodes import is_block, lines_of
from tribranch.languages.twins import Proposal, TwinKind, other_literal


def proposals(checks: Checks) -> Iterator[Proposal]:
    for check in checks.all:
        lines = lines_of(check.statement)
        at = check.statement.start_byte
        control = () if check.is_sure else (Edit.of(checks.source.path, at, at, checks.failure),)
        edits = tuple(_other_literals(checks, check))
        # To reach a check with one row of a table is not to reach it with the rows that were changed.
        if edits and (check.is_sure or not checks.tables):
            yield Proposal(TwinKind.LITERAL, edits, lines, (at,), control)
        if check.negation:
            # Where no object can lie, the opposite check expects another answer as surely as a new literal does.
            kind = TwinKind.NEGATION if check.can_be_fooled else TwinKind.VALUE
            yield Proposal(kind, check.negation, lines, (at,), control)
    if is_block(checks.body):
        start = checks.body.start_byte + 1
        yield Proposal(TwinKind.FAILURE, (Edit.of(checks.source.path, start, start, checks.failure),))


def _other_literals(checks: Checks, check: Check) -> Iterator[Edit]:
    values, _ = checks.expected(check) or ([], ())
    for tokens in values:
        *_, last = (literal for token in tokens for literal in literals_in(token))
        sign = (last.text or b"").startswith(b"-")
        if edit := other_literal(
            checks.source.path, last.start_byte + sign, (last.text or b"")[sign:], near=True
        ):
            yield edit
