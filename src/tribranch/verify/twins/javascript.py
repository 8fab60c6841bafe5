"""Twins of JavaScript and TypeScript tests: `assert.equal(a, b)`, and `expect(a).toBe(b)` in Jest's or Chai's words."""

import re
from collections.abc import Iterator

import tree_sitter_typescript
from tree_sitter import Node

from tribranch.verify.twins.braces import TestFile, arguments, walk
from tribranch.verify.twins.proposal import Edit, Kind, Proposal

_DECLARES = re.compile(r"(it|test|specify|t\.test)(\.\w+)*(?P<table>[(`].*)?", re.S)
_ASSERT_EQUAL = re.compile(r"((t\.)?assert(\.strict)?\.|t\.)?(deep)?(strict)?equal", re.I)
_EXPECT_EQUAL = re.compile(
    r"expect\(.*\)\s*\.(toBe|toEqual|toStrictEqual|toHaveLength|to(\.be|\.deep)?\.(equal|eql))", re.S
)
_CHECK = re.compile(r"(t\.)?assert\b|expect\(")


class JavaScriptFile(TestFile):
    grammar = tree_sitter_typescript.language_tsx()
    failure = ' if (Date) throw new Error("failed");'

    def tests(self) -> Iterator[tuple[str | None, Node]]:
        for node in walk(self.root):
            if node.type == "call_expression" and (kind := _DECLARES.fullmatch(self._callee(node))):
                given = arguments(node)
                for body in filter(None, (part.child_by_field_name("body") for part in given[1:])):
                    is_plain = not kind["table"] and re.fullmatch(
                        r"""(['"`])[^\\$]*\1""", self.text(given[0])
                    )
                    yield self.text(given[0])[1:-1] if is_plain else None, body

    def checks(self, statement: Node, test: Node) -> Iterator[Proposal]:
        callee, given = self._callee(statement), arguments(statement)
        if _ASSERT_EQUAL.fullmatch(callee):
            yield from self.other_expected(test, *([side] for side in given[1::-1]))
        elif _EXPECT_EQUAL.fullmatch(callee):
            yield from self.other_expected(test, *([side] for side in given[:1]))
        if _CHECK.match(callee) and "await" not in self.text(statement.parent) and self.text(test)[0] == "{":
            before, after = "(() => { try { ", ' } catch (_) { return; } throw new Error("failed"); })()'
            start, end = self.around([statement], before, after)
            yield Proposal(Kind.NEGATION, (Edit.of(self.path, start.start, start.end, f";{before}"), end))

    def _callee(self, node: Node) -> str:
        return self.text(node.child_by_field_name("function"))


class TypeScriptFile(JavaScriptFile):
    """Where `<T>x` is a cast and no element."""

    grammar = tree_sitter_typescript.language_typescript()
