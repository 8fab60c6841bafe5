"""A table of cases that a test writes out and loops over."""

import re
from dataclasses import dataclass

from tree_sitter import Node

from tribranch.languages.treesitter.nodes import FUNCTION, Tokens, arguments, callee, items, text_of, walk

_LISTS = ("literal_value", "array", "array_expression", "token_tree", "array_initializer", "initializer_list")
_LOOP = re.compile(r"(enhanced_)?for_\w+")
_HEADING = re.compile(
    rb"for\b[\s(]*(?:const |let |var )?(?P<row>.*?)(?::?= range|\bin\b|\bof\b|\s:\s)"
    rb"\s*&?(?:(?P<name>\w+)(?:\.\w*iter\(\))?\)?\s*$|(map|vec!)?\[)",
    re.S,
)


@dataclass(frozen=True)
class Table:
    brackets: Node
    body: Node
    """That of the loop."""
    loop: Node
    pattern: str
    """What the loop calls a row, or its cells."""

    @property
    def variables(self) -> list[str]:
        return re.findall(r"\w+", self.pattern)

    @property
    def rows(self) -> list[Tokens]:
        return items(self.brackets)

    def column(self, name: str) -> list[Tokens]:
        """The cells that are known by their place: that of a field in Go's struct, or of a name in the loop."""
        kind = self.brackets.prev_named_sibling
        fields = [text_of(node) for node in walk(kind) if node.type == "field_identifier"] if kind else []
        names = fields or self.variables
        cells = []
        for row in self.rows if name in names else ():
            brackets = row[-1]
            while brackets.child_count and brackets.children[0].type not in "([{":
                brackets = brackets.children[-1]
            given = items(brackets)
            if len(given) == len(names) and given[0][0].type != "keyed_element":
                cells.append(given[names.index(name)])
        return cells


def table_of(loop: Node, data: bytes) -> Table | None:
    """None unless this is a loop over rows that are written out, so that it runs whatever the solution does."""
    if _LOOP.fullmatch(loop.type) and (body := loop.child_by_field_name("body")):
        if not (heading := _HEADING.match(data[loop.start_byte : body.start_byte])):
            return None
        places = _declarations(loop, heading["name"]) if heading["name"] else loop.named_children[:-1]
        return _table(places, body, loop, heading["row"].decode(errors="replace").strip())
    rows = _rows_of_callback(loop)
    callback = arguments(loop)[-1][0] if rows and arguments(loop) else None
    if not (rows and callback and (body := callback.child_by_field_name("body"))):
        return None
    parameters = callback.child_by_field_name("parameters") or callback.child_by_field_name("parameter")
    places = _declarations(loop, rows.text or b"") if rows.type == "identifier" else [rows]
    return _table(places, body, loop, text_of(parameters).strip("()"))


def _rows_of_callback(call: Node) -> Node | None:
    """The `rows` of JavaScript's `rows.forEach(f)` or `it.each(rows)(title, f)`."""
    function = call.child_by_field_name("function") if call.type == "call_expression" else None
    if function and callee(function).endswith(".each") and arguments(function):
        rows: Node | None = arguments(function)[0][0]
    else:
        rows = (
            function.child_by_field_name("object") if function and callee(call).endswith(".forEach") else None
        )
    return rows if rows and rows.type in ("identifier", "array") else None


def _table(places: list[Node], body: Node, loop: Node, pattern: str) -> Table | None:
    """Of the last place that holds a list."""
    for place in reversed(places):
        lists = (node for node in walk(place, FUNCTION) if node.type in _LISTS and items(node))
        if brackets := next(lists, None):
            return Table(brackets, body, loop, pattern)
    return None


def _declarations(loop: Node, name: bytes) -> list[Node]:
    """Those in sight of the loop that set this name to a list, the nearest last."""
    setting = re.compile(rb"[^=(\n]*\b%s\b[^=\n]*=\s*&?((map|vec!)?\[|\{)" % re.escape(name))
    found = []
    node = loop
    while node.parent:
        found += [one for one in node.parent.named_children if setting.match(one.text or b"")]
        node = node.parent
    return found[::-1]
