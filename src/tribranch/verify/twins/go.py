"""Twins of Go tests: `if got != want { t.Error() }`, and testify's assertions."""

import re
from collections.abc import Iterator

import tree_sitter_go
from tree_sitter import Node

from tribranch.verify.twins.braces import TestFile, arguments, statements
from tribranch.verify.twins.proposal import Kind, Proposal


class GoFile(TestFile):
    grammar = tree_sitter_go.language()
    failure = " t.FailNow();"

    def tests(self) -> Iterator[tuple[str | None, Node]]:
        for node in self.root.named_children:
            if node.type == "function_declaration" and (body := node.child_by_field_name("body")):
                yield self.text(node.child_by_field_name("name")), body

    def inner_body(self, statement: Node) -> Node | None:
        if self._callee(statement).endswith(".Run") and (given := arguments(statement)):
            return given[-1].child_by_field_name("body")
        return super().inner_body(statement)

    def checks(self, statement: Node, test: Node) -> Iterator[Proposal]:
        if re.fullmatch(r"(assert|require)\.(Equal|EqualValues|Exactly)", self._callee(statement)):
            yield from self.other_expected(test, *([node] for node in arguments(statement)[1:3]))
        condition, body = map(statement.child_by_field_name, ("condition", "consequence"))
        if (
            condition
            and body
            and any(re.search(r"\.(Error|Fatal|Fail)", self._callee(s)) for s in statements(body))
        ):
            yield from self.other_expected(test, *([side] for side in self._unequal(condition)))
            yield Proposal(Kind.NEGATION, self.around([condition], "!(", ")"))

    def _unequal(self, condition: Node) -> list[Node]:
        """The two sides of `a != b` or of `!reflect.DeepEqual(a, b)`."""
        operator, operands = self.text(condition.child_by_field_name("operator")), condition.named_children
        if operator == "!=":
            return operands[::-1]
        if operator == "!" and self._callee(operands[-1]).endswith("Equal"):
            return arguments(operands[-1])[::-1]
        return []

    def _callee(self, node: Node) -> str:
        return self.text(node.child_by_field_name("function"))
