"""The checks of Rust's tests: `assert!`, `assert_eq!` and `assert_ne!`."""

from tree_sitter import Node

from tribranch.languages.treesitter.checks import Check, Checks
from tribranch.languages.treesitter.nodes import arguments, callee, expression_of


class RustChecks(Checks):
    failure = " assert!(false);"
    asking = 'if true { panic!("answer<{:?}>answer", ACTUAL); } '
    wrappers = r"[A-Z]\w*|from|join|vec|json|to_string|to_owned|to_vec|into"

    def check(self, statement: Node) -> Check | None:
        macro = expression_of(statement)
        name = callee(macro).rpartition("::")[2] if macro.type == "macro_invocation" else ""
        given = arguments(macro) if name else []
        if name == "assert" and given:
            is_comparison = any(token.type in ("==", "!=") for token in given[0])
            return Check(statement, given[0], self.around(given[0]), can_be_fooled=is_comparison)
        if name in ("assert_eq", "assert_ne") and len(given) > 1:
            sides = (given[1], given[0]) if name == "assert_eq" else ()
            opposite = self.opposite(macro, {"assert_eq": "assert_ne"})
            return Check(statement, [*given[0], *given[1]], opposite, sides, can_be_fooled=True)
        return None
