"""Twins of Python tests: the checks that a test always makes, and how each can be turned against it."""

import ast
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import takewhile

from tribranch.languages.edits import Edit
from tribranch.languages.python.expected import Operand, Scope
from tribranch.languages.python.helpers import Helpers
from tribranch.languages.python.syntax import (
    called,
    can_leave,
    leaf,
    lines_of,
    names,
    parameters,
    stored,
)
from tribranch.languages.twins import Proposal, TwinKind

_MAX_HELPER_DEPTH = 3
_EQUALITY = re.compile(r"_?(assert(?!.*(not|less|greater)).*(equal|close|same).*|eq_)", re.I)
_RAISES = re.compile(r"raises|assertRaises\w*|assert_raises\w*")
_WARNS = re.compile(r"warns|assertWarns\w*")
_OPPOSITES = {
    "assertTrue": "assertFalse",
    "assertIs": "assertIsNot",
    "assertIsNone": "assertIsNotNone",
    "assertIn": "assertNotIn",
    "assertEqual": "assertNotEqual",
    "assertIsInstance": "assertNotIsInstance",
    "assertLess": "assertGreaterEqual",
    "assertGreater": "assertLessEqual",
    "assertRegex": "assertNotRegex",
    "assertContains": "assertNotContains",
}
_OPPOSITES |= {other: one for one, other in _OPPOSITES.items()}
_OPPOSITE_OPERATORS = {ast.NotEq: "==", ast.Lt: ">=", ast.LtE: ">", ast.Gt: "<=", ast.GtE: "<"}


def of_test(scope: Scope, helpers: Helpers) -> Iterator[Proposal]:
    yield from _Checks(scope, helpers).proposals()
    block = scope.body.body
    always_run = next((number for number, node in enumerate(block) if can_leave(node)), len(block))
    yield Proposal(TwinKind.FAILURE, (scope.module.insert(block, "raise AssertionError", at=always_run),))


def of_script(scope: Scope, helpers: Helpers) -> Iterator[Proposal]:
    return _Checks(scope, helpers).proposals()


class _Checks:
    def __init__(self, scope: Scope, helpers: Helpers, depth: int = 0) -> None:
        self._scope = scope
        self._module = scope.module
        self._helpers = helpers
        self._depth = depth
        local = stored(scope.body) | {*parameters(scope.body)}
        self._fixed = (scope.module.constants - local) | scope.columns()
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
        module = self._module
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
                gap = module.end(left), module.start(right)
                if found := re.compile(rb"[<>!]=?").search(module.data, *gap):
                    edit = Edit.of(module.path, *found.span(), _OPPOSITE_OPERATORS[type(op)])
                    yield Proposal(TwinKind.VALUE, (edit,))
        yield Proposal(TwinKind.NEGATION, module.surround(claim, "not (", ")"))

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
            yield Proposal(TwinKind.LITERAL, (self._module.replace(call.args[0], *others),))

    def _of_call(self, call: ast.Call) -> Iterator[Proposal]:
        name = called(call)
        arguments = [node for node in call.args if not isinstance(node, ast.Starred)]
        if helper := self._helper(call):
            yield from _Checks(helper, self._helpers, self._depth + 1).proposals()
        elif _EQUALITY.fullmatch(name) and len(arguments) > 1:
            yield from self._of_equality(*arguments[:2])
        elif re.fullmatch(r"assert_\w+_with|assert_any_call", name) and arguments:
            yield from Operand(self._scope, arguments[-1]).changes()
        elif name == "assertIn" and arguments:
            yield from self._of_wanted_text(arguments[0])
        if name in _OPPOSITES and isinstance(call.func, ast.Attribute):
            end = self._module.end(call.func)
            yield Proposal(
                TwinKind.NEGATION, (Edit.of(self._module.path, end - len(name), end, _OPPOSITES[name]),)
            )

    def _helper(self, call: ast.Call) -> Scope | None:
        if self._depth >= _MAX_HELPER_DEPTH or not (found := self._helpers.called_by(call, self._module)):
            return None
        module, function = found
        by_place = takewhile(lambda node: not isinstance(node, ast.Starred), call.args)
        given = dict(zip(parameters(function), by_place, strict=False))
        given |= {keyword.arg: keyword.value for keyword in call.keywords if keyword.arg}
        bound = {name: Operand(self._scope, node) for name, node in given.items()}
        return Scope(module, function, arguments=bound, is_helper=True)
