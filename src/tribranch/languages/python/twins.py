"""Twins of Python tests: the checks that a test makes, and how each can be turned against it."""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice, takewhile

from tribranch.languages.edits import Edit
from tribranch.languages.python.expected import Operand, Scope
from tribranch.languages.python.helpers import Helpers
from tribranch.languages.python.syntax import (
    Function,
    called,
    can_leave,
    leaf,
    lines_of,
    names,
    parameters,
    stored,
)
from tribranch.languages.twins import Proposal, TwinKind, chance

_MAX_HELPER_DEPTH = 3
_FAIL = "raise AssertionError"
_ORDER = re.compile(r"assert(Less|Greater)")
_EQUALITY = re.compile(r"_?(assert(?!.*(not|less|greater)).*(equal|close|same).*|eq_)", re.I)
_RAISES = re.compile(r"raises|assertRaises\w*|assert_raises\w*")
_WARNS = re.compile(r"warns|assertWarns\w*")
_TABLES = ("", "range", "zip", "enumerate", "items", "product", "split", "splitlines", "sorted")
"""Calls that only lay out the values that they are given."""
_ERRORS = (
    "IndexError",
    "OverflowError",
    "EOFError",
    "ZeroDivisionError",
    "NotImplementedError",
    "TimeoutError",
)
"""None is a base of another, nor likely to be one of the solution's own errors."""
_WARNINGS = ("BytesWarning", "UnicodeWarning", "ImportWarning", "SyntaxWarning")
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


@dataclass(frozen=True)
class _Check:
    """One claim of a statement."""

    place: tuple[int, ...]
    proposals: list[Proposal]
    expected: Operand | None = None
    """The value that an equality wants."""


def of_test(scope: Scope, helpers: Helpers) -> Iterator[Proposal]:
    yield from of_script(scope, helpers)
    block = scope.body.body
    always_run = next((number for number, node in enumerate(block) if can_leave(node)), len(block))
    yield Proposal(TwinKind.FAILURE, (scope.module.insert(block, _FAIL, at=always_run),))


def of_script(scope: Scope, helpers: Helpers) -> Iterator[Proposal]:
    for statement, check in _Checks(scope, helpers).each():
        for proposal in check.proposals:
            yield replace(proposal, lines=lines_of(statement), check=(*check.place, *proposal.check))


def expected_values(scope: Scope, helpers: Helpers, statement: ast.stmt) -> list[ast.expr]:
    """Where the test itself states what the equalities of one statement want."""
    found = []
    for one, check in _Checks(scope, helpers).each():
        origin = check.expected and check.expected.origin()
        if origin and origin.scope.body is scope.body and one.lineno in lines_of(statement):
            found.append(origin.node)
    return found


class _Checks:
    def __init__(self, scope: Scope, helpers: Helpers, depth: int = 0) -> None:
        self._scope = scope
        self._module = scope.module
        self._helpers = helpers
        self._depth = depth
        local = stored(scope.body) | {*parameters(scope.body)}
        self._fixed = (scope.module.constants - local) | scope.columns()
        """Names whose values do not depend on the solution."""

    def each(self) -> Iterator[tuple[ast.stmt, _Check]]:
        """A check that some right answer might not reach gets a control, which shows whether a submission does."""
        sure = set(self._always_run(self._scope.body.body))
        for block in _blocks(self._scope.body):
            for number, statement in enumerate(block):
                for check in () if self._may_be_cut_short(statement) else self._of_statement(statement):
                    if statement not in sure:
                        check = _controlled(check, self._module.insert(block, _FAIL, at=number))
                    yield statement, check

    def _may_be_cut_short(self, node: ast.AST) -> bool:
        """Whether an error in it is caught. A right answer may then raise one, and pass whatever is expected."""
        while node is not self._scope.body:
            around = self._module.parent[node]
            if _catches(around) and node in getattr(around, "body", ()):
                return True
            node = around
        return False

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
                case ast.With(body=body) | ast.AsyncWith(body=body) | ast.Try(body=body):
                    yield from self._always_run(body)
            if can_leave(node):
                return

    def _is_fixed(self, node: ast.expr) -> bool:
        return self._fixed.issuperset(name.id for name in names(node))

    def _learn(self, target: ast.AST, value: ast.expr) -> None:
        """An empty list is not fixed, nor is a buffer: the solution's results are about to fill it."""
        may_be_filled = ast.unparse(value) in ("[]", "{}") or called(value) not in _TABLES
        is_fixed = self._is_fixed(value) and not may_be_filled
        self._fixed = self._fixed | stored(target) if is_fixed else self._fixed - stored(target)

    def _of_statement(self, statement: ast.stmt) -> Iterator[_Check]:
        match statement:
            case ast.Assert(test=claim):
                yield from self._of_claim(claim)
            case ast.With(items=items) | ast.AsyncWith(items=items):
                for item in items:
                    yield from self._of_expected_error(item.context_expr)
            case ast.Expr(value=ast.Call() as call) | ast.Expr(value=ast.Await(value=ast.Call() as call)):
                yield from self._of_expected_error(call)
                yield from self._of_call(call)

    def _of_claim(self, claim: ast.expr) -> Iterator[_Check]:
        module = self._module
        negation = [Proposal(TwinKind.NEGATION, module.surround(claim, "not (", ")"))]
        proposals: list[Proposal] = []
        match claim:
            case ast.BoolOp(op=ast.And(), values=parts):
                for part in parts:
                    yield from self._of_claim(part)
                return
            case ast.Compare(left=left, ops=[ast.Eq(), *_], comparators=[right, *_]):
                yield from self._of_equality(left, right, negation)
                return
            case ast.Compare(ops=[ast.Is()], comparators=[ast.Constant(value=bool()) as truth]):
                proposals += islice(Operand(self._scope, truth).changes(), 1)
            case ast.Compare(left=text, ops=[ast.In()]):
                proposals += self._of_wanted_text(text)
            case ast.Call(args=[text]) if called(claim) in ("startswith", "endswith"):
                proposals += self._of_wanted_text(text)
            case ast.Compare(left=left, ops=[op], comparators=[right]) if type(op) in _OPPOSITE_OPERATORS:
                # Unlike `not`, this asks the object another question, to which a liar also says yes.
                gap = module.end(left), module.start(right)
                if found := re.compile(rb"[<>!]=?").search(module.data, *gap):
                    edit = Edit.of(module.path, *found.span(), _OPPOSITE_OPERATORS[type(op)])
                    proposals.append(Proposal(TwinKind.VALUE, (edit,)))
        yield self._check(claim, proposals + negation)

    def _of_equality(self, left: ast.expr, right: ast.expr, last_resort: list[Proposal]) -> Iterator[_Check]:
        """If either side could be the expected one, either could lie."""
        sides = (Operand(self._scope, right), Operand(self._scope, left))
        likeliest = max(side.likelihood() for side in sides)
        for side in sides:
            if side.likelihood() == likeliest:
                yield self._check(side.node, [*side.changes(), *last_resort], side)

    def _of_wanted_text(self, node: ast.expr) -> Iterator[Proposal]:
        """Only text will do: a right answer may hold other numbers besides the wanted one."""
        origin = Operand(self._scope, node).origin()
        if origin.node is leaf(origin.node) and isinstance(getattr(origin.node, "value", 0), str | bytes):
            yield from origin.changes(sought=True)

    def _of_expected_error(self, call: ast.expr) -> Iterator[_Check]:
        is_error = _RAISES.fullmatch(called(call))
        if (is_error or _WARNS.fullmatch(called(call))) and isinstance(call, ast.Call) and call.args:
            module = self._module
            kinds = _ERRORS if is_error else _WARNINGS
            unnamed = [kind for kind in kinds if kind != ast.unparse(call.args[0])]
            others = chance(module.path, module.start(call), module.text(call)).sample(unnamed, 2)
            yield self._check(call, [Proposal(TwinKind.LITERAL, (module.replace(call.args[0], *others),))])

    def _of_call(self, call: ast.Call) -> Iterator[_Check]:
        name = called(call)
        arguments = [node for node in call.args if not isinstance(node, ast.Starred)]
        opposite = []
        if name in _OPPOSITES and isinstance(call.func, ast.Attribute):
            end = self._module.end(call.func)
            edit = Edit.of(self._module.path, end - len(name), end, _OPPOSITES[name])
            opposite.append(Proposal(TwinKind.VALUE if _ORDER.match(name) else TwinKind.NEGATION, (edit,)))
        if helper := self._helper(call):
            for _, check in _Checks(helper, self._helpers, self._depth + 1).each():
                yield replace(check, place=(self._module.start(call), *check.place))
        elif _EQUALITY.fullmatch(name) and len(arguments) > 1:
            yield from self._of_equality(arguments[0], arguments[1], opposite)
        elif re.fullmatch(r"assert_\w+_with|assert_any_call", name) and arguments:
            yield self._check(call, list(Operand(self._scope, arguments[-1]).changes()))
        elif name == "assertIn" and arguments:
            yield self._check(call, [*self._of_wanted_text(arguments[0]), *opposite])
        elif opposite:
            yield self._check(call, opposite)

    def _check(self, node: ast.expr, proposals: list[Proposal], expected: Operand | None = None) -> _Check:
        return _Check((self._module.start(node),), proposals, expected)

    def _helper(self, call: ast.Call) -> Scope | None:
        if self._depth >= _MAX_HELPER_DEPTH or not (found := self._helpers.called_by(call, self._module)):
            return None
        module, function = found
        by_place = takewhile(lambda node: not isinstance(node, ast.Starred), call.args)
        given = dict(zip(parameters(function), by_place, strict=False))
        given |= {keyword.arg: keyword.value for keyword in call.keywords if keyword.arg}
        bound = {name: Operand(self._scope, node) for name, node in given.items()}
        return Scope(module, function, arguments=bound, is_helper=True)


def _catches(node: ast.AST) -> bool:
    if isinstance(node, ast.With | ast.AsyncWith):
        words = [called(item.context_expr) for item in node.items]
        return any(_RAISES.fullmatch(word) or word == "suppress" for word in words)
    return any(not isinstance(handler.body[-1], ast.Raise) for handler in getattr(node, "handlers", ()))


def _controlled(check: _Check, control: Edit) -> _Check:
    """The control shows only that some row of a loop is reached, so all rows change together."""
    rows = [one for one in check.proposals if one.check]
    whole = [one for one in check.proposals if not one.check]
    if rows:
        whole.insert(0, Proposal(rows[0].kind, tuple(edit for row in rows for edit in row.edits)))
    return replace(check, proposals=[replace(one, control=one.control or (control,)) for one in whole])


def _blocks(node: ast.AST) -> Iterator[list[ast.stmt]]:
    """Every list of statements in a body, however deep. Of a file, less its functions: those are tests of their own."""
    for part in ("body", "orelse", "finalbody"):
        if isinstance(block := getattr(node, part, None), list) and block:
            yield block
    for child in ast.iter_child_nodes(node):
        is_test = isinstance(node, ast.Module) and isinstance(child, Function | ast.ClassDef)
        if not is_test and not isinstance(child, ast.expr):
            yield from _blocks(child)
