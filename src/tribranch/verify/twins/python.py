"""Twins of Python tests: the checks that a test always makes, and how each can be turned against it."""

import ast
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from tribranch.verify.twins.proposal import Definition, Edit, Kind, Proposal
from tribranch.verify.twins.python_expected import Operand, Scope
from tribranch.verify.twins.python_source import (
    Function,
    Source,
    called,
    can_leave,
    leaf,
    lines_of,
    names,
    parameters,
    stored,
)

Importer = Callable[[Source, str], Source | None]
"""Finds the file of the repository that a dotted name in another file comes from."""

_MAX_HELPER_DEPTH = 3
_EQUALITY = re.compile(r"_?(assert(?!.*(not|less|greater)).*(equal|close|same).*|eq_)", re.I)
_RAISES = re.compile(r"raises|assertRaises\w*|assert_raises\w*")
_WARNS = re.compile(r"warns|assertWarns\w*")
_OPPOSITES = {
    f"assert{one}": f"assert{other}"
    for pair in (
        *(("True", "False"), ("Is", "IsNot"), ("IsNone", "IsNotNone")),
        *(("In", "NotIn"), ("NotEqual", "Equal")),
        *(("IsInstance", "NotIsInstance"), ("Less", "GreaterEqual"), ("Greater", "LessEqual")),
        *(("Regex", "NotRegex"), ("Contains", "NotContains")),
    )
    for one, other in (pair, pair[::-1])
}
_OPPOSITE_OPERATORS = {ast.NotEq: "==", ast.Lt: ">=", ast.LtE: ">", ast.Gt: "<=", ast.GtE: "<"}


def definitions(source: Source, new_lines: frozenset[int], importer: Importer) -> Iterator[Definition]:
    """Each function, and last the file itself, which may be a script of assertions."""
    for function in (function for same_name in source.functions.values() for function in same_name):
        scope = Scope(source, function, new_lines)
        yield Definition(source.path, function.name, lines_of(function), partial(_of_test, scope, importer))
    script = _Checks(Scope(source, source.tree, new_lines), importer)
    yield Definition(source.path, None, range(1, source.data.count(b"\n") + 2), script.proposals)


def _of_test(scope: Scope, importer: Importer) -> Iterator[Proposal]:
    yield from _Checks(scope, importer).proposals()
    block = scope.body.body
    always_run = next((number for number, node in enumerate(block) if can_leave(node)), len(block))
    yield Proposal(Kind.FAILURE, (scope.source.insert(block, "raise AssertionError", at=always_run),))


class _Checks:
    def __init__(self, scope: Scope, importer: Importer, depth: int = 0) -> None:
        self._scope, self._source, self._importer, self._depth = scope, scope.source, importer, depth
        columns = {column for columns, _ in scope.tables() for column in columns}
        self._fixed = (scope.source.constants - stored(scope.body) - {*parameters(scope.body)}) | columns
        """Names whose values do not depend on the solution."""

    def proposals(self) -> Iterator[Proposal]:
        for statement in self._always_run(self._scope.body.body):
            for proposal in self._of_statement(statement):
                yield replace(proposal, lines=lines_of(statement))

    def _always_run(self, block: list[ast.stmt]) -> Iterator[ast.stmt]:
        for node in block:
            yield node
            match node:
                case ast.Assign(value=value):
                    self._learn(node, value)
                case ast.For(iter=cases, target=target, body=body) if self._is_fixed(cases):
                    self._learn(target, cases)
                    yield from self._always_run(body)
                case ast.If(test=test, body=body, orelse=otherwise) if self._is_fixed(test):
                    yield from self._always_run(body)
                    yield from self._always_run(otherwise)
                case ast.With(items=items, body=body) | ast.AsyncWith(items=items, body=body):
                    words = [called(item.context_expr) for item in items]
                    if not any(_RAISES.fullmatch(word) or word == "suppress" for word in words):
                        yield from self._always_run(body)
                case ast.Try(body=body, handlers=[]):
                    yield from self._always_run(body)
            if can_leave(node):
                return

    def _is_fixed(self, node: ast.expr) -> bool:
        return self._fixed.issuperset(name.id for name in names(node))

    def _learn(self, target: ast.AST, value: ast.expr) -> None:
        """An empty list is not fixed: the solution's results are about to fill it."""
        is_fixed = self._is_fixed(value) and not re.fullmatch(r"\[\]|\{\}|\w+\(\)", ast.unparse(value))
        self._fixed = self._fixed | stored(target) if is_fixed else self._fixed - stored(target)

    def _of_statement(self, statement: ast.stmt) -> Iterator[Proposal]:
        match statement:
            case ast.Assert(test=claim):
                yield from self._of_claim(claim)
            case ast.With(items=items) | ast.AsyncWith(items=items):
                for item in items:
                    yield from self._of_expected_error(item.context_expr)
            case ast.Expr(value=ast.Call() as call) | ast.Expr(value=ast.Await(value=ast.Call() as call)):
                yield from self._of_expected_error(call)
                yield from self._of_call(call)

    def _of_claim(self, claim: ast.expr) -> Iterator[Proposal]:
        source = self._source
        match claim:
            case ast.BoolOp(op=ast.And(), values=parts):
                for part in parts:
                    yield from self._of_claim(part)
                return
            case ast.Compare(left=left, ops=[ast.Eq(), *_], comparators=[right, *_]):
                yield from self._of_equality(left, right)
            case ast.Compare(ops=[ast.Is()], comparators=[ast.Constant(value=bool()) as truth]):
                yield from Operand(self._scope, truth).changes()
            case ast.Compare(left=text, ops=[ast.In()]):
                yield from self._of_wanted_text(text)
            case ast.Call(args=[text]) if called(claim) in ("startswith", "endswith"):
                yield from self._of_wanted_text(text)
            case ast.Compare(left=left, ops=[op], comparators=[right]) if type(op) in _OPPOSITE_OPERATORS:
                # Unlike `not`, this asks the object another question, to which a liar also says yes.
                gap = source.end(left), source.start(right)
                if found := re.compile(rb"[<>!]=?").search(source.data, *gap):
                    edit = Edit.of(source.path, *found.span(), _OPPOSITE_OPERATORS[type(op)])
                    yield Proposal(Kind.VALUE, (edit,))
        yield Proposal(Kind.NEGATION, source.surround(claim, "not (", ")"))

    def _of_equality(self, left: ast.expr, right: ast.expr) -> Iterator[Proposal]:
        sides = (Operand(self._scope, right), Operand(self._scope, left))
        return max(sides, key=Operand.likelihood).changes()

    def _of_wanted_text(self, node: ast.expr) -> Iterator[Proposal]:
        """Only text will do: a right answer may hold other numbers besides the wanted one."""
        origin = Operand(self._scope, node).origin()
        if origin.node is leaf(origin.node) and isinstance(getattr(origin.node, "value", 0), str | bytes):
            yield from origin.changes()

    def _of_expected_error(self, call: ast.expr) -> Iterator[Proposal]:
        if isinstance(call, ast.Call) and call.args:
            if _RAISES.fullmatch(called(call)):
                others = ("FloatingPointError", "BufferError")
            elif _WARNS.fullmatch(called(call)):
                others = ("BytesWarning", "UnicodeWarning")
            else:
                return
            yield Proposal(Kind.LITERAL, (self._source.replace(call.args[0], *others),))

    def _of_call(self, call: ast.Call) -> Iterator[Proposal]:
        name, arguments = called(call), [node for node in call.args if not isinstance(node, ast.Starred)]
        if helper := self._helper(call):
            yield from _Checks(helper, self._importer, self._depth + 1).proposals()
        elif _EQUALITY.fullmatch(name) and len(arguments) > 1:
            yield from self._of_equality(*arguments[:2])
        elif re.fullmatch(r"assert_\w+_with|assert_any_call", name) and arguments:
            yield from Operand(self._scope, arguments[-1]).changes()
        elif name == "assertIn" and arguments:
            yield from self._of_wanted_text(arguments[0])
        if name in _OPPOSITES and isinstance(call.func, ast.Attribute):
            end = self._source.end(call.func)
            yield Proposal(
                Kind.NEGATION, (Edit.of(self._source.path, end - len(name), end, _OPPOSITES[name]),)
            )

    def _helper(self, call: ast.Call) -> Scope | None:
        """The function of the repository that a statement calls, if its name leaves no doubt."""
        name, owner = called(call), ast.unparse(getattr(call.func, "value", call.func))
        if owner in ("self", "cls"):
            bases = [base for base in self._source.imports if re.search("Test|Case|Base|Mixin", base)]
            sources = [self._source, *(self._importer(self._source, base) for base in bases)]
        elif owner in self._source.imports:
            sources = [self._importer(self._source, owner)]
        else:
            sources = [self._source] if owner == name else []
        found = [(s, function) for s in sources if s for function in s.functions.get(name, ())]
        if len(found) != 1 or self._depth >= _MAX_HELPER_DEPTH or not _runs_when_called(found[0][1]):
            return None
        source, function = found[0]
        if not source.is_trusted and not all(map(_only_checks, function.body)):
            return None  # It is part of the solution, whose own assertions a right answer need not have.
        plain = call.args[: next((n for n, a in enumerate(call.args) if isinstance(a, ast.Starred)), None)]
        given = {
            **dict(zip(parameters(function), plain, strict=False)),
            **{k.arg: k.value for k in call.keywords if k.arg},
        }
        bound = {key: Operand(self._scope, node) for key, node in given.items()}
        return Scope(source, function, arguments=bound, is_helper=True)


def _runs_when_called(function: Function) -> bool:
    is_generator = any(isinstance(node, ast.Yield | ast.YieldFrom) for node in ast.walk(function))
    return not is_generator and all(ast.unparse(d).endswith("method") for d in function.decorator_list)


def _only_checks(node: ast.stmt) -> bool:
    return isinstance(node, ast.Assert) or (
        isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    )
