"""Twins of Rust tests: `assert!`, `assert_eq!` and `assert_ne!`."""

from collections.abc import Iterator
from itertools import groupby

import tree_sitter_rust
from tree_sitter import Node

from tribranch.verify.twins.braces import TestFile, walk
from tribranch.verify.twins.proposal import Edit, Kind, Proposal

_OPPOSITES = {"assert_eq": "assert_ne", "assert_ne": "assert_eq"}


class RustFile(TestFile):
    grammar = tree_sitter_rust.language()
    failure = " assert!(false);"
    wrappers = "Some|Ok|Err|vec|to_string|to_owned|to_vec|into"

    def tests(self) -> Iterator[tuple[str | None, Node]]:
        for node in walk(self.root):
            if node.type == "function_item" and (body := node.child_by_field_name("body")):
                yield self.text(node.child_by_field_name("name")), body

    def checks(self, statement: Node, test: Node) -> Iterator[Proposal]:
        if not (macro := statement.child_by_field_name("macro")):
            return
        name, tokens = self.text(macro).rpartition("::")[2], statement.children[-1].children[1:-1]
        parts = [
            list(part) for is_comma, part in groupby(tokens, lambda token: token.type == ",") if not is_comma
        ]
        if name == "assert_eq":
            yield from self.other_expected(test, *parts[1::-1])
        if name in _OPPOSITES:
            edit = Edit.of(self.path, macro.end_byte - len(name), macro.end_byte, _OPPOSITES[name])
            yield Proposal(Kind.NEGATION, (edit,))
        elif name == "assert" and parts:
            yield Proposal(Kind.NEGATION, self.around(parts[0], "!(", ")"))
