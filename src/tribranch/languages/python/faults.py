"""The slips that a programmer could make in a function. Each edits a few bytes, so the file's layout stays."""

import ast
import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from tribranch.languages.edits import Edit
from tribranch.languages.python.syntax import (
    Function,
    Located,
    Module,
    body_of,
    called,
    first_line,
    is_prose,
    lines_of,
    names,
    stored,
)
from tribranch.languages.source import Fault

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
_SIBLINGS = {
    "min": "max",
    "any": "all",
    "startswith": "endswith",
    "lstrip": "rstrip",
    "upper": "lower",
    "find": "rfind",
    "split": "rsplit",
    "partition": "rpartition",
    "ljust": "rjust",
    "floor": "ceil",
    "keys": "values",
    "append": "extend",
    "match": "search",
}
_SIBLINGS |= {other: one for one, other in _SIBLINGS.items()}
_NORMALISING = (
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
)

Slip = tuple[str, *tuple[Edit, ...]]
"""An operator's name, and then its edits."""


def stub(module: Module, function: Function) -> Fault | None:
    """Replace the body with `raise NotImplementedError`, unless it does nothing already."""
    body = body_of(function)
    if not body or is_stub(function) or all(isinstance(node, ast.Pass) or is_prose(node) for node in body):
        return None
    if (indent := module.before(body[0]).decode(errors="replace")).strip():
        return None
    text = f"{indent}raise NotImplementedError{module.newline}"
    edit = Edit.of(module.path, *module.body_with_comments(function), text)
    return Fault("unwritten", (edit,), range(first_line(body[0]), lines_of(function).stop))


def is_stub(function: Function) -> bool:
    match body_of(function):
        case [ast.Raise(exc=ast.expr() as error)]:
            return ast.unparse(error).startswith("NotImplementedError")
    return False


def of_value(module: Module, value: ast.stmt) -> Iterator[Fault]:
    for expression in _expressions(value):
        for operator, *edits in _of_expression(module, expression):
            assert isinstance(expression, ast.expr)
            yield Fault(operator, tuple(edits), lines_of(expression))


def faults(module: Module, function: Function) -> Iterator[Fault]:
    nodes = (node for top in body_of(function) for node in ast.walk(top))
    for statement in (node for node in nodes if isinstance(node, ast.stmt)):
        slips = list(_of_statement(module, function, statement))
        for expression in _expressions(statement):
            slips += _of_expression(module, expression)
        for operator, *edits in slips:
            yield Fault(operator, tuple(edits), _own_lines(statement))


def _own_lines(statement: ast.stmt) -> range:
    """Of a statement with a block, only its heading's."""
    if block := getattr(statement, "body", None):
        return range(statement.lineno, max(statement.lineno + 1, block[0].lineno))
    return lines_of(statement)


def _expressions(statement: ast.AST) -> Iterator[ast.AST]:
    """The statement's own expressions, leaving out nested statements, messages, annotations and assertions."""
    if not isinstance(statement, ast.Raise | ast.Assert | ast.JoinedStr | ast.arguments | Function):
        for child in ast.iter_child_nodes(statement):
            if not isinstance(child, ast.stmt) and child is not getattr(statement, "annotation", None):
                yield child
                yield from _expressions(child)


def _of_statement(module: Module, function: Function, node: ast.stmt) -> Iterator[Slip]:
    match node:
        case ast.Break():
            yield "loop exit", module.replace(node, "continue")
        case ast.Continue():
            yield "loop exit", module.replace(node, "break")
        case ast.AugAssign(target=target, op=op, value=value):
            yield from _operator(module, "arithmetic", op, target, value)
        case ast.If(body=body, orelse=[first, *_] as otherwise) if (
            first.col_offset == body[0].col_offset > node.col_offset
        ):
            one = module.whole_lines(body[0], body[-1])
            other = module.whole_lines(first, otherwise[-1])
            if body[0].lineno > node.lineno and module.data[slice(*other)].endswith(b"\n"):
                yield "swapped branches", _moved(module, one, other), _moved(module, other, one)
    if _can_go(module, function, node):
        operator = "missing branch" if hasattr(node, "body") else "missing step"
        yield operator, Edit.of(module.path, *module.with_blank_lines(node), "")


def _can_go(module: Module, function: Function, node: ast.stmt) -> bool:
    """Whether the statement can be deleted with no SyntaxError or NameError, which would give the place away."""
    block = next(b for b in vars(module.parent[node]).values() if isinstance(b, list) and node in b)
    is_alone = not module.before(node).strip()
    shares_line = any(other is not node and other.lineno == node.end_lineno for other in block)
    statements = body_of(function) if block is function.body else block
    if len(statements) < 2 or not is_alone or shares_line:
        return False
    is_call = isinstance(node, ast.Expr) and bool(called(node.value))
    is_step = is_call or isinstance(node, ast.Assign | ast.AugAssign)
    is_branch = isinstance(node, ast.If | ast.For) and not node.orelse and len(lines_of(node)) <= 8
    earlier = {name.id for name in names(function, ast.Store) if name.lineno < node.lineno}
    given = {part.arg for part in ast.walk(function.args) if isinstance(part, ast.arg)}
    later = {name.id for name in names(function) if name.lineno > (node.end_lineno or 0)}
    return (is_step or is_branch) and (stored(node) & later) <= earlier | given


def _of_expression(module: Module, node: ast.AST) -> Iterator[Slip]:
    match node:
        case ast.Compare(left=left, ops=[op], comparators=[right]):
            yield from _operator(module, "comparison", op, left, right)
        case ast.BinOp(left=left, op=op, right=right) if not any(
            isinstance(getattr(side, "value", 0), str) for side in (left, right)
        ):
            yield from _operator(module, "arithmetic", op, left, right)
        case ast.BoolOp(op=op, values=values):
            yield from _operator(module, "logic", op, *values[-2:])
            yield from _one_fewer(module, "missing condition", values)
        case ast.UnaryOp(op=ast.Not()) if module.text(node).startswith(b"not "):
            yield "logic", Edit.of(module.path, module.start(node), module.start(node) + 4, "")
        case ast.Constant(value=bool() as truth):
            yield "flag", module.replace(node, str(not truth))
        case ast.Constant(value=int() as number) if module.text(node).isdigit():
            yield "off by one", module.replace(node, str(number + 1))
            if number > 0:
                yield "off by one", module.replace(node, str(number - 1))
        case (
            ast.Tuple(elts=parts, ctx=ast.Load()) | ast.List(elts=parts, ctx=ast.Load()) | ast.Set(elts=parts)
        ) if len(parts) > 2:
            yield from _one_fewer(module, "missing case", parts)
        case ast.IfExp(body=one, orelse=other):
            yield "swapped branches", *_swapped(module, one, other)
        case ast.Call():
            yield from _of_call(module, node)


def _of_call(module: Module, call: ast.Call) -> Iterator[Slip]:
    name = called(call)
    given = call.args
    if name in _SIBLINGS:
        end = module.end(call.func)
        yield "wrong call", Edit.of(module.path, end - len(name), end, _SIBLINGS[name])
    is_plain = isinstance(call.func, ast.Name) and len(given) == 1
    subject = given[0] if is_plain else getattr(call.func, "value", None)
    if name in _NORMALISING and isinstance(subject, ast.Name | ast.Attribute | ast.Call | ast.Subscript):
        yield "missing call", _in_place_of(module, call, subject)
    has_two_names = len(given) == 2 and all(isinstance(part, ast.Name) for part in given)
    if has_two_names and name not in ("isinstance", "getattr", "hasattr"):
        yield "swapped arguments", *_swapped(module, given[0], given[1])
    if call.keywords and call.keywords[-1].arg:
        last_two: list[Located] = [*(call.keywords[-2:-1] or given[-1:]), call.keywords[-1]]
        yield from list(_one_fewer(module, "missing argument", last_two))[1:]


def _in_place_of(module: Module, old: ast.expr, new: ast.expr) -> Edit:
    return module.replace(old, module.text(new).decode())


def _swapped(module: Module, one: ast.expr, other: ast.expr) -> tuple[Edit, Edit]:
    return _in_place_of(module, one, other), _in_place_of(module, other, one)


def _operator(
    module: Module, name: str, operator: ast.AST, left: ast.expr, right: ast.expr
) -> Iterator[Slip]:
    gap = module.end(left), module.start(right)
    if b"#" not in module.data[slice(*gap)] and (found := _OPERATOR.search(module.data, *gap)):
        for other in _OPERATORS.get(type(operator), ()):
            yield name, Edit.of(module.path, *found.span(), other)


def _one_fewer(module: Module, name: str, parts: Sequence[Located]) -> Iterator[Slip]:
    """Delete each part in turn, with its separator: `a, b, c` becomes `b, c`, `a, c` and `a, b`."""
    for number, (before, part) in enumerate(pairwise(parts)):
        if not re.search(rb"[()#]", module.data[module.end(before) : module.start(part)]):
            if number == 0:
                yield name, Edit.of(module.path, module.start(before), module.start(part), "")
            yield name, Edit.of(module.path, module.end(before), module.end(part), "")


def _moved(module: Module, to: tuple[int, int], taken: tuple[int, int]) -> Edit:
    return Edit.of(module.path, *to, module.data[slice(*taken)].decode())
