"""The checks of Java's tests: JUnit's `assertEquals(a, b)` and its kin, and `assertThat(a).isEqualTo(b)`."""

import re

from tree_sitter import Node

from tribranch.languages.treesitter.checks import Check, Checks
from tribranch.languages.treesitter.literals import STRING
from tribranch.languages.treesitter.nodes import Tokens, arguments, expression_of, text_of, walk

_EQUALITY = re.compile(r"assert(Array|Iterable)?Equals")
_FLUENT_EQUALITY = re.compile(r"isEqualTo|hasSize|hasToString|hasMessage|containsExactly")
_MUST_FAIL = ("try { ", ' throw new IllegalStateException("passed"); } catch (AssertionError failed) { }')


class JavaChecks(Checks):
    failure = ' if (true) throw new AssertionError("failed");'
    asking = 'if (true) throw new AssertionError("answer<" + (ACTUAL) + ">answer"); '
    wrappers = r"[A-Z]\w*|of|asList|singleton\w*|valueOf"

    def inner_body(self, statement: Node) -> Node | None:
        if statement.type.startswith("try_") and not any(
            one.type == "catch_clause" for one in statement.children
        ):
            return statement.child_by_field_name("body")
        return super().inner_body(statement)

    def check(self, statement: Node) -> Check | None:
        call = expression_of(statement)
        calls = [
            node
            for node in walk(call)
            if node.type == "method_invocation" and node.start_byte == call.start_byte
        ]
        if not (calls and calls[0] == call and (first := next(filter(_is_assertion, calls), None))):
            return None
        name = text_of(call.child_by_field_name("name"))
        given = arguments(call)
        sides: tuple[Tokens, ...] = ()
        if _EQUALITY.fullmatch(name) and len(given) > 1:
            # JUnit 4 takes its message first, and JUnit 5 last.
            has_message_first = len(given) > 2 and STRING.search(given[0][0].type) and not self._is_junit_5
            sides = tuple(given[1:3] if has_message_first else given[:2])
        elif _FLUENT_EQUALITY.fullmatch(name) and len(given) == 1 and arguments(first):
            sides = (given[0], arguments(first)[0])
        is_compared = sides and call == first
        operands = [node for side in sides for node in side] if is_compared else [call]
        return Check(
            statement, operands, self.around([statement], *_MUST_FAIL), sides, can_be_fooled=bool(sides)
        )

    @property
    def _is_junit_5(self) -> bool:
        return b"org.junit.jupiter" in self.source.data


def _is_assertion(call: Node) -> bool:
    name = text_of(call.child_by_field_name("name"))
    return bool(
        re.fullmatch(
            r"assert(That\w*|All|(Not)?(Null|Same|Equals)|True|False|\w+Equals|Throws\w*|\w+Of)", name
        )
    )
