"""The strings of a module, docstrings apart. An f-string keeps its fields, as `{name}`."""

import ast
from collections.abc import Iterator

from tribranch.languages.python.syntax import Module, called
from tribranch.languages.source import WORD, Text


def strings(module: Module) -> Iterator[Text]:
    raised: dict[ast.stmt, str] = {}
    for node, parent in module.parent.items():
        if isinstance(parent, ast.Expr | ast.JoinedStr | ast.FormattedValue):
            continue
        if isinstance(node, ast.expr) and (text := _text_of(node)) is not None:
            statement = module.statement_of(node)
            if statement not in raised:
                raised[statement] = _raised_by(statement)
            yield Text(node.lineno, text, raised[statement])


def _text_of(node: ast.expr) -> str | None:
    match node:
        case ast.JoinedStr(values=parts):
            return "".join(map(_part_of_format, parts))
        case ast.Constant(value=str() as text):
            return text
        case ast.Constant(value=bytes() as data):
            return data.decode(errors="replace")
    return None


def _part_of_format(node: ast.expr) -> str:
    if not isinstance(node, ast.FormattedValue):
        return str(getattr(node, "value", ""))
    word: str = (WORD.findall(ast.unparse(node.value)) or [""])[-1]
    return "{" + word + ("!r" if node.conversion == ord("r") else "") + "}"


def _raised_by(statement: ast.stmt) -> str:
    """The exception that a statement raises, or else the warning that it names."""
    if isinstance(statement, ast.Raise) and statement.exc and called(statement.exc):
        return called(statement.exc)
    words = (called(part) or getattr(part, "id", "") for part in ast.walk(statement))
    return next((word for word in words if word.endswith("Warning")), "")
