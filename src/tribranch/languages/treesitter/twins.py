"""The checks that a test always makes, and how each can be turned against it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import ClassVar

from tree_sitter import Node

from tribranch.languages.edits import Edit
from tribranch.languages.source import Source
from tribranch.languages.treesitter.nodes import lines_of, statements, text_of, walk
from tribranch.languages.twins import EXPECTED_NAME, Proposal, TwinKind, other_literal

# The types of nodes.
_STRING = re.compile(r"string$|string_literal$")
_SCALAR = re.compile(r"(int|integer|float|boolean)_literal|number|true|false")
_FUNCTION = re.compile(r"func_literal|arrow_function|function_\w+|closure_expression")
_LEAVING = re.compile(r"(return|continue|break|goto)_(statement|expression)")

Tokens = Sequence[Node]
"""An expression. In a Rust macro, that is a run of tokens."""


class Checks:
    """Those of one test. A language says which statements are checks."""

    failure: ClassVar[str]
    """A statement that fails a test."""
    wrappers: ClassVar[str] = "(?!)"
    """Names that may stand in a literal value, such as Rust's `Some`."""

    def __init__(self, source: Source, body: Node) -> None:
        self.path = source.path
        self.body = body
        self._data = source.data

    def of_statement(self, statement: Node) -> Iterator[Proposal]:
        raise NotImplementedError

    def inner_body(self, statement: Node) -> Node | None:
        """A block of this statement that runs whatever the solution does: that of a loop over a table."""
        if not statement.type.startswith("for_") or not (body := statement.child_by_field_name("body")):
            return None
        header = self._data[statement.start_byte : body.start_byte]
        cases = re.search(rb"\b(?:range|in|of)\s+&?(?:(?:map|vec!)?\[|(\w+)(?:\.iter\(\))?\)?\s*$)", header)
        return body if cases and (not cases[1] or self._is_table(cases[1])) else None

    def _is_table(self, name: bytes) -> bool:
        """Whether this name is set to a list that is written out, and not to an empty one."""
        return bool(re.search(rb"\b%s\b[^=\n(]*=\s*&?(map|vec!)?\[(?!\s*\];?\s*\n)" % name, self._data))

    def proposals(self) -> Iterator[Proposal]:
        yield from self._of_block(self.body)
        if is_block(self.body):
            start = self.body.start_byte + 1
            yield Proposal(TwinKind.FAILURE, (Edit.of(self.path, start, start, self.failure),))

    def _of_block(self, block: Node) -> Iterator[Proposal]:
        for statement in statements(block) if is_block(block) else [block]:
            found = [
                replace(proposal, lines=lines_of(statement)) for proposal in self.of_statement(statement)
            ]
            yield from found
            if inner := self.inner_body(statement):
                yield from self._of_block(inner)
            elif not found and _can_leave(statement):
                return

    def around(self, tokens: Tokens, before: str, after: str) -> tuple[Edit, Edit]:
        start = tokens[0].start_byte
        end = tokens[-1].end_byte
        return Edit.of(self.path, start, start, before), Edit.of(self.path, end, end, after)

    def other_expected(self, *sides: Tokens) -> Iterator[Proposal]:
        """Change the side of an equality that is a literal, or what a name such as `want` is set to."""
        for side in sides:
            written = self._data[side[0].start_byte : side[-1].end_byte].decode(errors="replace")
            name = written.rpartition(".")[2]
            is_named = name.isidentifier() and EXPECTED_NAME.search(name)
            values = self._values_of(name) if is_named else [side]
            if edits := tuple(filter(None, map(self._other_literal, values))):
                yield Proposal(TwinKind.LITERAL, edits)
                return

    def _values_of(self, name: str) -> list[Tokens]:
        """From `want := 1`, `let want = 1` or each `want: 1` of a table."""
        values: list[Tokens] = []
        for node in walk(self.body):
            if text_of(node) == name and (value := node.next_named_sibling):
                between = self._data[node.end_byte : value.start_byte].strip()
                if between in (b":", b"=", b":="):
                    values.append([value])
        return values

    def _other_literal(self, tokens: Tokens) -> Edit | None:
        nodes = (node for token in tokens for node in walk(token, _STRING))
        leaves = [node for node in nodes if node.child_count == 0 or _is_literal(node)]
        literals = list(filter(_is_literal, leaves))
        if not literals or self._takes_inputs(leaves):
            return None
        return other_literal(self.path, literals[-1].start_byte, literals[-1].text or b"", near=True)

    def _takes_inputs(self, leaves: list[Node]) -> bool:
        """An expression that calls or indexes anything is no literal: its numbers are the solution's inputs."""
        outline = "".join('""' if _STRING.search(node.type) else text_of(node) + " " for node in leaves)
        unwrapped = re.sub(rf"(\.\s*)?\b({self.wrappers})\b", "", outline)
        calls = re.search(r"\w\s*!?\s*\(|\.\s*[A-Za-z]", unwrapped)
        indexes = re.match(r"[\s&*(-]*[a-z_]\w*\s*\[", outline) and not outline.startswith("map")
        return bool(calls or indexes)


def is_block(node: Node) -> bool:
    return node.child_count > 0 and node.children[0].type == "{"


def _is_literal(node: Node) -> bool:
    return bool(_STRING.search(node.type) or _SCALAR.fullmatch(node.type))


def _can_leave(statement: Node) -> bool:
    return any(_LEAVING.fullmatch(node.type) for node in walk(statement, _FUNCTION))
