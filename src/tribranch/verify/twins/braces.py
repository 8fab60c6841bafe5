"""What the twins of Go, Rust and JavaScript share. tree-sitter parses all three."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import ClassVar

from tree_sitter import Language, Node, Parser

from tribranch.verify.twins.proposal import EXPECTED_NAME, Definition, Edit, Kind, Proposal, other_literal

_STRING = re.compile(r"string$|string_literal$")
_SCALAR = re.compile(r"(int|integer|float|boolean)_literal|number|true|false")
_FUNCTION = re.compile(r"func_literal|arrow_function|function_\w+|closure_expression")
_LEAVING = re.compile(r"(return|continue|break|goto)_(statement|expression)")
Span = Sequence[Node]
"""An expression. In a Rust macro, that is a run of tokens."""


class TestFile:
    grammar: ClassVar[object]
    failure: ClassVar[str]
    """A statement that fails a test."""
    wrappers: ClassVar[str] = "(?!)"
    """Names that may stand in a literal value, such as Rust's `Some`."""

    def __init__(self, path: str, data: bytes) -> None:
        self.path, self.data = path, data
        self.root = Parser(Language(self.grammar)).parse(data).root_node

    def tests(self) -> Iterator[tuple[str | None, Node]]:
        """The name and the body of each."""
        raise NotImplementedError

    def checks(self, statement: Node, test: Node) -> Iterator[Proposal]:
        raise NotImplementedError

    def inner_body(self, statement: Node) -> Node | None:
        """A block of this statement that runs whatever the solution does: that of a loop over a table."""
        if not statement.type.startswith("for_"):
            return None
        body = statement.child_by_field_name("body")
        header = self.data[statement.start_byte : body.start_byte if body else 0]
        cases = re.search(rb"\b(?:range|in|of)\s+&?(?:(?:map|vec!)?\[|(\w+)(?:\.iter\(\))?\)?\s*$)", header)
        return body if cases and (not cases[1] or self._is_table(cases[1])) else None

    def _is_table(self, name: bytes) -> bool:
        """Whether this name is set to a list that is written out, and not to an empty one."""
        return bool(re.search(rb"\b%s\b[^=\n(]*=\s*&?(map|vec!)?\[(?!\s*\];?\s*\n)" % name, self.data))

    def definitions(self) -> Iterator[Definition]:
        for name, body in self.tests():
            yield Definition(self.path, name, _lines(body), partial(self._proposals, body))

    def _proposals(self, body: Node) -> Iterator[Proposal]:
        yield from self._of_block(body, body)
        if self.data[body.start_byte] == ord("{"):
            at = body.start_byte + 1
            yield Proposal(Kind.FAILURE, (Edit.of(self.path, at, at, self.failure),))

    def _of_block(self, block: Node, test: Node) -> Iterator[Proposal]:
        is_block = self.data[block.start_byte] == ord("{")
        for statement in statements(block) if is_block else [block]:
            found = [replace(proposal, lines=_lines(statement)) for proposal in self.checks(statement, test)]
            yield from found
            if inner := self.inner_body(statement):
                yield from self._of_block(inner, test)
            elif not found and _can_leave(statement):
                return

    def text(self, *nodes: Node | None) -> str:
        first, last = nodes[0], nodes[-1]
        return self.data[first.start_byte : last.end_byte].decode(errors="replace") if first and last else ""

    def around(self, span: Span, before: str, after: str) -> tuple[Edit, Edit]:
        start, end = span[0].start_byte, span[-1].end_byte
        return Edit.of(self.path, start, start, before), Edit.of(self.path, end, end, after)

    def other_expected(self, test: Node, *sides: Span) -> Iterator[Proposal]:
        """Change the side of an equality that is a literal, or what a name such as `want` is set to."""
        for side in sides:
            name = self.text(*side).rpartition(".")[2]
            values = (
                self._values_of(name, test) if EXPECTED_NAME.search(name) and name.isidentifier() else [side]
            )
            if edits := tuple(filter(None, map(self._other_literal, values))):
                yield Proposal(Kind.LITERAL, edits)
                return

    def _values_of(self, name: str, test: Node) -> list[Span]:
        """From `want := 1`, `let want = 1` or each `want: 1` of a table."""
        return [
            [value]
            for node in walk(test)
            if self.text(node) == name
            and (value := node.next_named_sibling)
            and self.data[node.end_byte : value.start_byte].strip() in (b":", b"=", b":=")
        ]

    def _other_literal(self, span: Span) -> Edit | None:
        """An expression that calls anything is no literal: its numbers are the solution's inputs."""
        leaves = [
            node
            for part in span
            for node in walk(part, _STRING)
            if node.child_count == 0 or _is_literal(node)
        ]
        outline = "".join('""' if _STRING.search(node.type) else self.text(node) + " " for node in leaves)
        if re.search(r"\w\s*!?\s*\(|\.\s*[A-Za-z]", re.sub(rf"(\.\s*)?\b({self.wrappers})\b", "", outline)):
            return None
        if re.match(r"[\s&*(-]*[a-z_]\w*\s*\[", outline) and not outline.startswith("map"):
            return None
        last = next((node for node in reversed(leaves) if _is_literal(node)), None)
        return last and other_literal(self.path, last.start_byte, self.text(last).encode(), near=True)


def walk(node: Node, closed: re.Pattern[str] | None = None) -> Iterator[Node]:
    """A node and all below it, in order, without looking into nodes whose type is `closed`."""
    pending = [node]
    while pending:
        yield (node := pending.pop())
        if not (closed and closed.search(node.type)):
            pending += reversed(node.children)


def statements(block: Node) -> Iterator[Node]:
    for node in block.named_children:
        if node.type == "statement_list":
            yield from statements(node)
        else:
            while node.type in ("expression_statement", "await_expression") and node.named_children:
                node = node.named_children[0]
            yield node


def arguments(call: Node) -> list[Node]:
    listed = call.child_by_field_name("arguments")
    return [node for node in listed.named_children if node.type != "comment"] if listed else []


def _is_literal(node: Node) -> bool:
    return bool(_STRING.search(node.type) or _SCALAR.fullmatch(node.type))


def _can_leave(statement: Node) -> bool:
    return any(_LEAVING.fullmatch(node.type) for node in walk(statement, _FUNCTION))


def _lines(node: Node) -> range:
    return range(node.start_point.row + 1, node.end_point.row + 2)
