"""Twins of JavaScript and TypeScript tests: `assert.equal(a, b)`, and `expect(a).toBe(b)` in Jest's or Chai's words."""

import re
from collections.abc import Iterator

from tree_sitter import Node

from tribranch.languages.treesitter.nodes import arguments, callee, text_of
from tribranch.languages.treesitter.twins import Checks, is_block
from tribranch.languages.twins import Proposal, TwinKind

_ASSERT_EQUAL = re.compile(r"((t\.)?assert(\.strict)?\.|t\.)?(deep)?(strict)?equal", re.I)
_EXPECT_EQUAL = re.compile(
    r"expect\(.*\)\s*\.(toBe|toEqual|toStrictEqual|toHaveLength|to(\.be|\.deep)?\.(equal|eql))", re.S
)
_CHECK = re.compile(r"(t\.)?assert\b|expect\(")
_MUST_THROW = (";(() => { try { ", ' } catch (_) { return; } throw new Error("failed"); })()')


class JavaScriptChecks(Checks):
    failure = ' if (Date) throw new Error("failed");'

    def of_statement(self, statement: Node) -> Iterator[Proposal]:
        called = callee(statement)
        given = [[node] for node in arguments(statement)]
        if _ASSERT_EQUAL.fullmatch(called):
            yield from self.other_expected(*reversed(given[:2]))
        elif _EXPECT_EQUAL.fullmatch(called):
            yield from self.other_expected(*given[:1])
        if _CHECK.match(called) and is_block(self.body) and "await" not in text_of(statement.parent):
            yield Proposal(TwinKind.NEGATION, self.around([statement], *_MUST_THROW))
