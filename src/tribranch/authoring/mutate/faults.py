"""The slips that a programmer could make in a function. Each edits a few bytes, so the file's layout stays."""

import ast
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from tribranch.verify.twins.proposal import Edit
from tribranch.verify.twins.python_source import (
    Function,
    Located,
    Source,
    called,
    first_line,
    lines_of,
    names,
    stored,
)

_OPERATORS: dict[type, tuple[str, ...]] = {
    ast.Lt: ("<=", ">"),
    ast.LtE: ("<",),
    ast.Gt: (">=", "<"),
    ast.GtE: (">",),
    ast.Eq: ("!=",),
    ast.NotEq: ("==",),
    ast.Is: ("is not",),
    ast.IsNot: ("is",),
    ast.In: ("not in",),
    ast.NotIn: ("in",),
    ast.And: ("or",),
    ast.Or: ("and",),
    ast.Add: ("-",),
    ast.Sub: ("+",),
    ast.Mult: ("+",),
    ast.Div: ("//",),
    ast.FloorDiv: ("/",),
    ast.BitOr: ("&",),
}
_OPERATOR = re.compile(rb"\b(not\s+in|is\s+not|is|in|and|or)\b|[<>=!]=|//|[-+*/|<>]")
_PAIRS = (
    *(("min", "max"), ("any", "all"), ("startswith", "endswith"), ("lstrip", "rstrip"), ("upper", "lower")),
    *(("find", "rfind"), ("split", "rsplit"), ("partition", "rpartition")),
    *(("ljust", "rjust"), ("floor", "ceil")),
    *(("keys", "values"), ("append", "extend"), ("match", "search")),
)
_SIBLINGS = {one: other for pair in _PAIRS for one, other in (pair, pair[::-1])}
_NORMALISING = {
    "strip",
    "lstrip",
    "rstrip",
    "lower",
    "upper",
    "copy",
    "sorted",
    "reversed",
    "abs",
    "list",
    "str",
}


@dataclass(frozen=True)
class Fault:
    operator: str
    edits: tuple[Edit, ...]
    lines: range
    """A test that runs none of these cannot notice it."""


def functions(source: Source) -> Iterator[tuple[str, Function]]:
    """Each function and method, by its dotted name."""

    def within(block: list[ast.stmt], prefix: str) -> Iterator[tuple[str, Function]]:
        for node in block:
            if isinstance(node, ast.ClassDef):
                yield from within(node.body, f"{prefix}{node.name}.")
            elif isinstance(node, Function):
                yield prefix + node.name, node

    return within(source.tree.body, "")


def body_of(function: Function) -> list[ast.stmt]:
    return function.body if ast.get_docstring(function) is None else function.body[1:]


def unwritten(source: Source, function: Function) -> Fault | None:
    """Replace the body with `raise NotImplementedError`. A body of under four lines is too small for a task."""
    body = body_of(function)
    if not body or len(lines := range(first_line(body[0]), lines_of(body[-1]).stop)) < 4:
        return None
    start, end = source.whole_lines(body[0], body[-1])
    indent = source.data[source.start(body[0]) - body[0].col_offset : source.start(body[0])].decode()
    if indent.strip():
        return None
    return Fault(
        "unwritten",
        (Edit.of(source.path, start, end, f"{indent}raise NotImplementedError{source.newline}"),),
        lines,
    )


def faults(source: Source, function: Function) -> Iterator[Fault]:
    for statement in (
        node for top in body_of(function) for node in ast.walk(top) if isinstance(node, ast.stmt)
    ):
        inner = getattr(statement, "body", None)
        lines = (
            range(statement.lineno, max(statement.lineno + 1, inner[0].lineno))
            if inner
            else lines_of(statement)
        )
        found = [*_of_statement(source, function, statement)]
        found += [slip for node in _expressions(statement) for slip in _of_expression(source, node)]
        yield from (Fault(operator, tuple(edits), lines) for operator, *edits in found)


Slip = tuple[str, *tuple[Edit, ...]]


def _expressions(statement: ast.AST) -> Iterator[ast.AST]:
    """The statement's own expressions, leaving out nested statements, messages, annotations and assertions."""
    if not isinstance(statement, ast.Raise | ast.Assert | ast.JoinedStr | ast.arguments | Function):
        for child in ast.iter_child_nodes(statement):
            if not isinstance(child, ast.stmt) and child is not getattr(statement, "annotation", None):
                yield child
                yield from _expressions(child)


def _of_statement(source: Source, function: Function, node: ast.stmt) -> Iterator[Slip]:
    match node:
        case ast.Break():
            yield "loop exit", source.replace(node, "continue")
        case ast.Continue():
            yield "loop exit", source.replace(node, "break")
        case ast.AugAssign(target=target, op=op, value=value):
            yield from _operator(source, "arithmetic", op, target, value)
        case ast.If(body=body, orelse=[first, *_] as otherwise) if (
            first.col_offset == body[0].col_offset > node.col_offset
        ):
            (a, b), (c, d) = source.whole_lines(body[0], body[-1]), source.whole_lines(first, otherwise[-1])
            if body[0].lineno > node.lineno and source.data[c:d].endswith(b"\n"):
                yield "swapped branches", _moved(source, (a, b), (c, d)), _moved(source, (c, d), (a, b))
    if _can_go(source, function, node):
        operator = "missing branch" if hasattr(node, "body") else "missing step"
        yield operator, Edit.of(source.path, *source.with_blank_lines(node), "")


def _can_go(source: Source, function: Function, node: ast.stmt) -> bool:
    """Whether the statement can be deleted with no SyntaxError or NameError, which would give the place away."""
    block = next(b for b in vars(source.parent[node]).values() if isinstance(b, list) and node in b)
    is_alone = not source.data[source.start(node) - node.col_offset : source.start(node)].strip()
    shares_line = any(other is not node and other.lineno == node.end_lineno for other in block)
    statements = body_of(function) if block is function.body else block
    if len(statements) < 2 or not is_alone or shares_line:
        return False
    is_step = isinstance(node, ast.Assign | ast.AugAssign) or bool(
        called(getattr(node, "value", node)) and isinstance(node, ast.Expr)
    )
    is_branch = isinstance(node, ast.If | ast.For) and not node.orelse and len(lines_of(node)) <= 8
    earlier = {name.id for name in names(function, ast.Store) if name.lineno < node.lineno}
    given = {part.arg for part in ast.walk(function.args) if isinstance(part, ast.arg)}
    later = {name.id for name in names(function) if name.lineno > (node.end_lineno or 0)}
    return (is_step or is_branch) and (stored(node) & later) <= earlier | given


def _of_expression(source: Source, node: ast.AST) -> Iterator[Slip]:
    def text(part: ast.expr) -> str:
        return source.text(part).decode()

    match node:
        case ast.Compare(left=left, ops=[op], comparators=[right]):
            yield from _operator(source, "comparison", op, left, right)
        case ast.BinOp(left=left, op=op, right=right) if not any(
            isinstance(getattr(side, "value", 0), str) for side in (left, right)
        ):
            yield from _operator(source, "arithmetic", op, left, right)
        case ast.BoolOp(op=op, values=values):
            yield from _operator(source, "logic", op, *values[-2:])
            yield from _one_fewer(source, "missing condition", values)
        case ast.UnaryOp(op=ast.Not()) if source.text(node).startswith(b"not "):
            yield "logic", Edit.of(source.path, source.start(node), source.start(node) + 4, "")
        case ast.Constant(value=bool() as truth):
            yield "flag", source.replace(node, str(not truth))
        case ast.Constant(value=int() as number) if text(node).isdecimal():
            yield from (
                ("off by one", source.replace(node, str(other)))
                for other in (number + 1, number - 1)
                if other >= 0
            )
        case (
            ast.Tuple(elts=parts, ctx=ast.Load()) | ast.List(elts=parts, ctx=ast.Load()) | ast.Set(elts=parts)
        ) if len(parts) > 2:
            yield from _one_fewer(source, "missing case", parts)
        case ast.IfExp(body=one, orelse=other):
            yield "swapped branches", source.replace(one, text(other)), source.replace(other, text(one))
        case ast.Call(func=function, args=given, keywords=keywords):
            name, end = called(node), source.end(function)
            if name in _SIBLINGS:
                yield "wrong call", Edit.of(source.path, end - len(name), end, _SIBLINGS[name])
            inner = (
                given[0]
                if isinstance(function, ast.Name) and len(given) == 1
                else getattr(function, "value", None)
            )
            if name in _NORMALISING and isinstance(
                inner, ast.Name | ast.Attribute | ast.Call | ast.Subscript
            ):
                yield "missing call", source.replace(node, text(inner))
            if (
                len(given) == 2
                and all(isinstance(part, ast.Name) for part in given)
                and name not in ("isinstance", "getattr", "hasattr")
            ):
                yield (
                    "swapped arguments",
                    source.replace(given[0], text(given[1])),
                    source.replace(given[1], text(given[0])),
                )
            if keywords and keywords[-1].arg:
                last: list[Located] = [*(keywords[-2:-1] or given[-1:]), keywords[-1]]
                yield from list(_one_fewer(source, "missing argument", last))[1:]


def _operator(
    source: Source, name: str, operator: ast.AST, left: ast.expr, right: ast.expr
) -> Iterator[Slip]:
    gap = source.end(left), source.start(right)
    if b"#" not in source.data[slice(*gap)] and (found := _OPERATOR.search(source.data, *gap)):
        yield from (
            (name, Edit.of(source.path, *found.span(), other)) for other in _OPERATORS.get(type(operator), ())
        )


def _one_fewer(source: Source, name: str, parts: Sequence[Located]) -> Iterator[Slip]:
    """Delete each part in turn, with its separator: `a, b, c` becomes `b, c`, `a, c` and `a, b`."""
    for number, (before, part) in enumerate(pairwise(parts)):
        if not re.search(rb"[()#]", source.data[source.end(before) : source.start(part)]):
            if number == 0:
                yield name, Edit.of(source.path, source.start(before), source.start(part), "")
            yield name, Edit.of(source.path, source.end(before), source.end(part), "")


def _moved(source: Source, to: tuple[int, int], taken: tuple[int, int]) -> Edit:
    return Edit.of(source.path, *to, source.data[slice(*taken)].decode())
