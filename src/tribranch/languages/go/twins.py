"""Twins of Go tests: `if got != want { t.Error() }`, and testify's assertions."""

import re
from collections.abc import Iterator

from tree_sitter import Node

from tribranch.languages.treesitter.nodes import arguments, callee, statements, text_of
from tribranch.languages.treesitter.twins import Checks
from tribranch.languages.twins import Proposal, TwinKind

_TESTIFY_EQUAL = re.compile(r"(assert|require)\.(Equal|EqualValues|Exactly)")
_FAILING = re.compile(r"\.(Error|Fatal|Fail)")


class GoChecks(Checks):
    failure = " t.FailNow();"

    def inner_body(self, statement: Node) -> Node | None:
        if callee(statement).endswith(".Run") and (given := arguments(statement)):
            return given[-1].child_by_field_name("body")
        return super().inner_body(statement)

    def of_statement(self, statement: Node) -> Iterator[Proposal]:
        if _TESTIFY_EQUAL.fullmatch(callee(statement)):
            yield from self.other_expected(*([node] for node in arguments(statement)[1:3]))
        condition = statement.child_by_field_name("condition")
        consequence = statement.child_by_field_name("consequence")
        if condition and consequence and _fails_the_test(consequence):
            yield from self.other_expected(*([side] for side in _unequal(condition)))
            yield Proposal(TwinKind.NEGATION, self.around([condition], "!(", ")"))


def _fails_the_test(block: Node) -> bool:
    return any(_FAILING.search(callee(statement)) for statement in statements(block))


def _unequal(condition: Node) -> list[Node]:
    """The two sides of `a != b` or of `!reflect.DeepEqual(a, b)`, the right one first."""
    operator = text_of(condition.child_by_field_name("operator"))
    operands = condition.named_children
    if operator == "!=":
        return operands[::-1]
    if operator == "!" and callee(operands[-1]).endswith("Equal"):
        return arguments(operands[-1])[::-1]
    return []
