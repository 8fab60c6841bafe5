"""Reading the nodes of a tree."""

import re
from collections.abc import Iterator

from tree_sitter import Node


def text_of(node: Node | None) -> str:
    return (node.text or b"").decode(errors="replace") if node else ""


def lines_of(node: Node) -> range:
    """Counted from 1. A node that ends with its line's newline has no part in the next line."""
    ends_with_newline = node.end_point.column == 0 and node.end_point.row > node.start_point.row
    last = node.end_point.row if ends_with_newline else node.end_point.row + 1
    return range(node.start_point.row + 1, last + 1)


def callee(node: Node) -> str:
    """What a call calls, as it is written. For anything else, nothing."""
    return text_of(node.child_by_field_name("function"))


def arguments(call: Node) -> list[Node]:
    listed = call.child_by_field_name("arguments")
    return [node for node in listed.named_children if node.type != "comment"] if listed else []


def statements(block: Node) -> Iterator[Node]:
    """Of a statement that is only an expression, that expression."""
    for node in block.named_children:
        if node.type == "statement_list":
            yield from statements(node)
            continue
        while node.type in ("expression_statement", "await_expression") and node.named_children:
            node = node.named_children[0]
        yield node


def walk(node: Node, closed: re.Pattern[str] | None = None) -> Iterator[Node]:
    """A node and all below it, in order, without looking into nodes whose type is `closed`."""
    pending = [node]
    while pending:
        node = pending.pop()
        yield node
        if not (closed and closed.search(node.type)):
            pending += reversed(node.children)
