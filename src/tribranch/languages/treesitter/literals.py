"""Texts and numbers as code spells them. The languages here differ too little in that to need a reader each."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from tree_sitter import Node

from tribranch.languages.treesitter.nodes import text_of, walk

Value = str | int | float
STRING = re.compile(r"(?<!concatenated_)string$|string_literal$")
_SCALAR = re.compile(r"\w*(int|integer|float|floating_point|boolean|number)_literal|number|true|false")
_NUMBER = re.compile(r"(-?(?:0|[1-9]\d{0,17})(?:\.\d+)?)([uifULlFdDn_]\w*)?")
_QUOTED = re.compile(r'(?s)(?P<open>"""|R"\(|b?r#*"|\w?"|[\'`])(?P<text>.*?)(?:\)?"+#*|[\'`])')
_PLAIN_ESCAPES = {"n": "\n", "t": "\t", "r": "\r", "\\": "\\", '"': '"', "'": "'"}
_PRINTED = re.compile(r'"((?:\\.|[^"\\])*)"|(?<![\w.])(-?\d+(?:\.\d+)?)(?![\w.])')


@dataclass(frozen=True)
class Literal:
    """One whose value can be written again with other letters and digits in it."""

    start: int
    end: int
    """Of what lies between its quotes, or before the suffix of its type."""
    value: Value
    quote: str = ""
    """Of a text in which a backslash is an escape."""

    def spelt(self, value: Value) -> str:
        if not self.quote:
            return str(value)
        escaped = {character: f"\\{name}" for name, character in _PLAIN_ESCAPES.items()}
        return re.sub(rf"[\n\t\r\\{self.quote}]", lambda found: escaped[found[0]], str(value))


def is_literal(node: Node) -> bool:
    return node.is_named and bool(STRING.search(node.type) or _SCALAR.fullmatch(node.type))


def literals_in(node: Node) -> Iterator[Node]:
    return filter(is_literal, walk(node, STRING))


def read(node: Node) -> Literal | None:
    """None for a truth value, and for whatever is not plain: a hexadecimal number, say, or a text with a field."""
    written = text_of(node)
    if number := _NUMBER.fullmatch(written):
        return Literal(node.start_byte, node.start_byte + len(number[1]), _number(number[1]))
    quoted = _QUOTED.fullmatch(written)
    if not quoted or "${" in written or written.encode() != node.text:
        return None
    start = node.start_byte + len(quoted["open"])
    end = start + len(quoted["text"].encode())
    if "raw" in node.type or (quoted["open"] in ('"""', "`") and "\\" not in written):
        return Literal(start, end, quoted["text"])
    text = _unescaped(quoted["text"])
    return None if text is None else Literal(start, end, text, quoted["open"][-1])


def values_in(printed: str) -> list[Value | None]:
    """The texts and numbers of a value as a debugger would print it."""
    return [_number(found[2]) if found[2] else _unescaped(found[1]) for found in _PRINTED.finditer(printed)]


def _number(text: str) -> int | float:
    return float(text) if "." in text else int(text)


def _unescaped(text: str) -> str | None:
    escape = re.compile(r"(?s)\\(.)")
    if not _PLAIN_ESCAPES.keys() >= set(escape.findall(text)):
        return None
    return escape.sub(lambda found: _PLAIN_ESCAPES[found[1]], text)
