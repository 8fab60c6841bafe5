"""The checks of tests in C and C++: `assert`, and the macros of a framework or of the project's own."""

import re

from tree_sitter import Node

from tribranch.languages.edits import Edit
from tribranch.languages.treesitter.checks import Check, Checks
from tribranch.languages.treesitter.nodes import (
    Tokens,
    arguments,
    callee,
    expression_of,
    operator_of,
    text_of,
    unbracketed,
)

_MACRO = re.compile(r"assert|(\w+_)?(ASSERT|CHECK|REQUIRE|EXPECT|VERIFY)(?P<kind>_\w+)?")
_OF_A_CONDITION = (None, "_TRUE", "_FALSE", "_MESSAGE")
_EQUALITY = re.compile(r"EQ(UALS?)?(_|$)|STREQ|NEAR")
_OPPOSITES = {"EQ": "NE", "STREQ": "STRNE", "LT": "GE", "GT": "LE"}
_OPPOSITES_IN_UNITY = {f"TEST_ASSERT_NULL{end}": f"TEST_ASSERT_NOT_NULL{end}" for end in ("", "_MESSAGE")}


class CChecks(Checks):
    failure = " __builtin_trap();"
    wrappers = r"[A-Z]\w*|string|string_view|vector|u?int\d+_t"
    asking = 'ADD_FAILURE() << "answer<" << ::testing::PrintToString(ACTUAL) << ">answer"; '

    @property
    def can_ask(self) -> bool:
        """C cannot print a value of unknown type."""
        return self._is_cpp

    def question(self, actual: str) -> str:
        if b"doctest" in self.source.data:
            return f'FAIL("answer<" << ({actual}) << ">answer"); '
        if b"TEST_CASE" in self.source.data:
            return f'FAIL("answer<" << ::Catch::Detail::stringify({actual}) << ">answer"); '
        return super().question(actual)

    def inner_body(self, statement: Node) -> Node | None:
        """A section of Catch2's is read as a `switch`."""
        is_section = self.source.data.startswith((b"SECTION", b"SUBCASE"), statement.start_byte)
        return statement.child_by_field_name("body") if is_section else super().inner_body(statement)

    def check(self, statement: Node) -> Check | None:
        call = expression_of(statement)
        while text_of(operator_of(call)) == "<<":  # A message follows.
            call = call.named_children[0]
        if not ((macro := _MACRO.fullmatch(callee(call))) and (given := arguments(call))):
            return None
        if macro["kind"] in _OF_A_CONDITION:
            sides = () if macro["kind"] == "_FALSE" else _equal(unbracketed(given[0][0]))
            return Check(statement, given[0], self.around(given[0]), sides, self._is_cpp and bool(sides))
        if re.match(r"_(ANY_)?THROW", macro["kind"]):
            bare = Edit.of(
                self.source.path, statement.start_byte, statement.end_byte, f"{{ {self.written(given[0])}; }}"
            )
            return Check(statement, given[0], (bare,))
        is_equality = _EQUALITY.search(macro["kind"]) and "NOT" not in macro["kind"] and len(given) > 1
        sides = (given[1], given[0]) if is_equality else ()
        is_googles = re.fullmatch(r"(ASSERT|EXPECT)_[A-Z]+", callee(call)) and self._is_cpp
        negation = self.opposite(call, _OPPOSITES if is_googles else _OPPOSITES_IN_UNITY)
        has_message = macro["kind"].endswith("_MESSAGE")
        operands = [node for one in given[: len(given) - has_message][:2] or given for node in one]
        return Check(statement, operands, negation, sides, self._is_cpp)

    @property
    def _is_cpp(self) -> bool:
        return not self.source.path.endswith(".c")


def _equal(condition: Node) -> tuple[Tokens, ...]:
    """The two sides of `a == b` or of `strcmp(a, b) == 0`, the right one first."""
    if text_of(operator_of(condition)) != "==":
        return ()
    left, *_, right = condition.named_children
    if callee(left).endswith("strcmp") and text_of(right) == "0":
        return tuple(arguments(left)[::-1])
    return [right], [left]
