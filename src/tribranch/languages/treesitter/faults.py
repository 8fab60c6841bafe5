"""Slips that a programmer could make in any language with braces. Each keeps the types, so most compile."""

import re
from collections.abc import Iterator

from tree_sitter import Node

from tribranch.languages.edits import Edit
from tribranch.languages.source import Fault, Source
from tribranch.languages.treesitter import literals, nodes
from tribranch.languages.treesitter.nodes import lines_of, text_of

_OTHER_OPERATOR = {
    "boundary": {"<": "<=", "<=": "<", ">": ">=", ">=": ">"},
    "comparison": {"==": "!=", "!=": "==", "===": "!==", "!==": "==="},
    "logic": {"&&": "||", "||": "&&"},
    "arithmetic": {"+": "-", "-": "+", "*": "+", "/": "*", "%": "/", "<<": ">>", ">>": "<<"},
}
_OTHER_WORD = {"true": "false", "false": "true", "break": "continue", "continue": "break"}
_STEPS = re.compile(r"\w*assign\w*|(call|update)_expression|method_invocation|(inc|dec)_statement")
_LEFT_ALONE = re.compile(
    rf"{literals.STRING.pattern}|throw_statement|macro_invocation|comment|_type$|preproc"
)
"""Messages, types and macros."""


def faults(source: Source, body: Node) -> Iterator[Fault]:
    for node in nodes.walk(body, _LEFT_ALONE):
        for operator, start, end, text in _slips(source, node):
            yield Fault(operator, (Edit.of(source.path, start, end, text),), lines_of(node))


def _slips(source: Source, node: Node) -> Iterator[tuple[str, int, int, str]]:
    sign = nodes.operator_of(node)
    if sign and node.type == "unary_expression" and sign.type == "!":
        yield "negation", sign.start_byte, sign.end_byte, ""
    elif sign and not any(literals.STRING.search(side.type) for side in node.children if sign.type == "+"):
        for operator, others in _OTHER_OPERATOR.items():
            if node.type == "binary_expression" and sign.type in others:
                yield operator, sign.start_byte, sign.end_byte, others[sign.type]
    elif not node.child_count and node.type in _OTHER_WORD:
        yield "keyword", node.start_byte, node.end_byte, _OTHER_WORD[node.type]
    elif literals.is_literal(node) and text_of(node).isdecimal() and len(text_of(node)) < 10:
        yield "off by one", node.start_byte, node.end_byte, str(abs(int(text_of(node)) - 1))
    elif _is_a_step(node):
        yield "forgotten", *nodes.whole_lines(source.data, [node]), ""


def _is_a_step(node: Node) -> bool:
    """A statement that assigns or calls something, and is not the last of its block."""
    is_statement = node.type.endswith("_statement") and bool(_STEPS.fullmatch(nodes.expression_of(node).type))
    if not (is_statement and node.parent and node.next_named_sibling):
        return False
    return nodes.is_block(node.parent) or node.parent.type == "statement_list"
