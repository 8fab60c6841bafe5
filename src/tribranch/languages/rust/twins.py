"""Twins of Rust tests: `assert!`, `assert_eq!` and `assert_ne!`."""

from collections.abc import Iterator
from itertools import groupby

from tree_sitter import Node

from tribranch.languages.edits import Edit
from tribranch.languages.treesitter.nodes import text_of
from tribranch.languages.treesitter.twins import Checks, Tokens
from tribranch.languages.twins import Proposal, TwinKind

_OPPOSITES = {"assert_eq": "assert_ne", "assert_ne": "assert_eq"}


class RustChecks(Checks):
    failure = " assert!(false);"
    wrappers = "Some|Ok|Err|vec|to_string|to_owned|to_vec|into"

    def of_statement(self, statement: Node) -> Iterator[Proposal]:
        if not (macro := statement.child_by_field_name("macro")):
            return
        name = text_of(macro).rpartition("::")[2]
        given = _macro_arguments(statement)
        if name == "assert_eq":
            yield from self.other_expected(*reversed(given[:2]))
        if name in _OPPOSITES:
            edit = Edit.of(self.path, macro.end_byte - len(name), macro.end_byte, _OPPOSITES[name])
            yield Proposal(TwinKind.NEGATION, (edit,))
        elif name == "assert" and given:
            yield Proposal(TwinKind.NEGATION, self.around(given[0], "!(", ")"))


def _macro_arguments(invocation: Node) -> list[Tokens]:
    tokens = invocation.children[-1].children[1:-1]
    runs = groupby(tokens, lambda token: token.type == ",")
    return [list(run) for is_comma, run in runs if not is_comma]
