"""A source file that is read through one query of its grammar.

| A capture | Marks |
|---|---|
| `@function`, `@definition` | A function, or anything else that other files can name. `@name` is its name. |
| `@test` | The body of a test. `@name` is its name. |
| `@string`, `@comment`, `@import`, `@return` | Just that |
| `@attribute` | What may stand between a definition and its comment |
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from typing import ClassVar

from tree_sitter import Language, Node, Parser, Query, QueryCursor

from tribranch.languages.source import Definition, Source, TestTree, Text, WrittenTest
from tribranch.languages.treesitter.nodes import lines_of, text_of
from tribranch.languages.treesitter.twins import Checks
from tribranch.languages.twins import Proposal

Match = dict[str, list[Node]]
_LONGEST_SIGNATURE = 500
_COMMENT_MARKS = re.compile(r"(?m)^[ \t]*(//[/!]?|/\*+|\*/?) ?| ?\*/[ \t]*$")
_QUOTES = re.compile(r"""^\w{0,2}#*["'`]|["'`]#*$""")


@dataclass(frozen=True, eq=False)
class _Test(WrittenTest):
    checks: Checks

    def twins(self) -> Iterator[Proposal]:
        return self.checks.proposals()


class TreeSitterSource(Source):
    grammar: ClassVar[object]
    query: ClassVar[str]
    checks: ClassVar[type[Checks]]

    def __init__(self, path: str, data: bytes) -> None:
        super().__init__(path, data)
        language, self._query = self._compiled()
        self._root = Parser(language).parse(data).root_node
        self.is_parsed = not self._root.has_error

    @classmethod
    @cache
    def _compiled(cls) -> tuple[Language, Query]:
        language = Language(cls.grammar)
        return language, Query(language, cls.query)

    @cached_property
    def _matches(self) -> dict[str, list[Match]]:
        """Under the name of each capture, the matches that have it."""
        found = defaultdict(list)
        for _, match in QueryCursor(self._query).matches(self._root):
            for capture in match:
                found[capture].append(match)
        return found

    def _captured(self, capture: str) -> list[Node]:
        """From the top of the file down."""
        nodes = (match[capture][0] for match in self._matches[capture])
        return sorted(nodes, key=lambda node: node.start_byte)

    def _lines_with(self, capture: str) -> set[int]:
        return {line for node in self._captured(capture) for line in lines_of(node)}

    def definitions(self) -> list[Definition]:
        return self._definitions

    @cached_property
    def _definitions(self) -> list[Definition]:
        found = []
        for capture in ("function", "definition"):
            for match in self._matches[capture]:
                node = match[capture][0]
                signature = self._signature(node)
                documentation = self._comment_above(node)
                for name in match["name"]:
                    is_function = capture == "function"
                    found.append(
                        Definition(text_of(name), lines_of(node), is_function, signature, documentation)
                    )
        return sorted(found, key=lambda definition: definition.lines.start)

    def _signature(self, node: Node) -> str:
        """From the start of its line, where a word such as `export` may stand, to its body or its value."""
        start = max(node.start_byte - node.start_point.column, node.start_byte - _LONGEST_SIGNATURE)
        parts = map(node.child_by_field_name, ("body", "value", "right"))
        if content := next(filter(None, parts), None):
            heading = self.data[start : content.start_byte]
        else:
            heading = self.data[start : node.end_byte].partition(b"\n")[0]
        words = heading[:_LONGEST_SIGNATURE].decode(errors="replace").split()
        return " ".join(words).rstrip(" ={;,:")

    def _comment_above(self, node: Node) -> str:
        above = []
        line = lines_of(node).start - 1
        while line in self._prose or line in self._attributes:
            if line in self._prose:
                above.append(self._rows[line - 1].rstrip())
            line -= 1
        return _COMMENT_MARKS.sub("", b"\n".join(reversed(above)).decode(errors="replace"))

    @cached_property
    def _rows(self) -> list[bytes]:
        return self.data.split(b"\n")

    @cached_property
    def _attributes(self) -> set[int]:
        return self._lines_with("attribute")

    @cached_property
    def _prose(self) -> set[int]:
        lines: set[int] = set()
        for comment in self._captured("comment"):
            row, column = comment.start_point
            if not self._rows[row][:column].strip():
                lines.update(lines_of(comment))
        return lines

    def code(self) -> str:
        pieces = []
        start = 0
        for comment in self._captured("comment"):
            pieces.append(self.data[start : comment.start_byte])
            start = comment.end_byte
        pieces.append(self.data[start:])
        rows = b"".join(pieces).decode(errors="replace").splitlines()
        return "\n".join(row.rstrip() for row in rows if row.strip())

    def strings(self) -> list[Text]:
        passed_over = self._lines_with("import") | self._attributes
        found = [
            Text(lines_of(node).start, _QUOTES.sub("", text_of(node))) for node in self._captured("string")
        ]
        return [one for one in found if one.line not in passed_over]

    def prose_lines(self) -> set[int]:
        return self._prose

    def declaring_lines(self) -> set[int]:
        return super().declaring_lines() | self._lines_with("import") | self._attributes

    def contract_lines(self) -> set[int]:
        return super().contract_lines() | {lines_of(node).start for node in self._captured("return")}

    def tests(self, tree: TestTree) -> list[WrittenTest]:
        found: list[WrittenTest] = []
        for match in self._matches["test"]:
            body = match["test"][0]
            found.append(_Test(self, self.test_name(match), lines_of(body), self.checks(self, body)))
        return sorted(found, key=lambda test: test.lines.start)

    def test_name(self, match: Match) -> str | None:
        """None if it is only known as the test runs."""
        return text_of(match["name"][0])
