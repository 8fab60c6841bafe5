"""A failing test as the example of a bug report: the code up to the check that fails, and what happens there."""

import ast
import re

from tribranch.languages.prompts import MAX_EXAMPLE_LINES, Example, Failure, Symptom
from tribranch.languages.python.example_context import context_of
from tribranch.languages.python.expected import Operand, Scope, cells_of
from tribranch.languages.python.syntax import Function, body_of, called, lines_of, loaded
from tribranch.languages.python.tracebacks import symptom

_IS_CHECK = re.compile(r"_?(assert|check|verify|expect)|raises$|warns$|eq_$", re.I)


def example(test: Scope, failure: Failure, failing_line: int | None) -> Example | None:
    """`failing_line` is the test's own line in the traceback, if it has one."""
    assert isinstance(test.body, Function)
    body = body_of(test.body)
    row = row_of(test, failure.case)
    if not body or row is None:
        return None
    values = {column: f"{column} = {ast.unparse(cell)}" for column, cell in row.items()}
    checks = [node for node in body if is_check(test, node)]
    last = failing_check(test, failing_line)
    if failure.failing_cases > 1:  # Other cases stay unshown, so this one can be shown whole.
        last = max([last, *checks], key=body.index)
    steps = _steps(test, body[: body.index(last)], [*_new(test, checks), last])

    context = context_of(test, [*steps, last])
    lead = list(map(test.module.dedented, steps))
    question = ""
    if asked := _asked(test, last):
        used = loaded(*steps, asked)
        inputs = [line for name, line in values.items() if name in used]
        question = "\n".join([*context, *inputs, *lead, ast.unparse(asked)])
    return Example(
        code="\n".join([*context, *values.values(), *lead, test.module.dedented(last)]),
        language="python",
        now=symptom(failure.detail) or Symptom(),
        context=tuple(context),
        question=question,
    )


def failing_check(test: Scope, failing_line: int | None) -> ast.stmt:
    """What fails before any check, such as an unknown keyword, needs the next check too: that says what is wanted."""
    assert isinstance(test.body, Function)
    body = body_of(test.body)
    checks = [node for node in body if is_check(test, node)]
    at_the_line = [node for node in body if failing_line in lines_of(node)]
    failing = (at_the_line or _new(test, checks) or checks or body)[0]
    return next((node for node in checks if node.lineno >= failing.lineno), failing)


def _new(test: Scope, statements: list[ast.stmt]) -> list[ast.stmt]:
    return [node for node in statements if not test.new_lines.isdisjoint(lines_of(node))]


def _steps(test: Scope, earlier: list[ast.stmt], wanted: list[ast.stmt]) -> list[ast.stmt]:
    """An older check may set something up, so it stays, unless the example would then be too long."""
    steps = [node for node in earlier if node in wanted or not _calls_nothing_and_asserts(node)]
    if sum(len(lines_of(node)) for node in steps) < MAX_EXAMPLE_LINES // 2:
        return steps

    def is_older_check(node: ast.stmt) -> bool:
        return node not in wanted and isinstance(node, ast.Assert | ast.Expr) and is_check(test, node)

    kept = [node for node in steps if not is_older_check(node)]
    used = loaded(*kept, *wanted)
    return [node for node in kept if not isinstance(node, Function) or node.name in used]


def row_of(test: Scope, case: int) -> dict[str, ast.expr] | None:
    """For each column of the test's tables, this case's value. None if that is not written out.

    The top decorator varies fastest. A fixture with parameters of its own varies slowest of all.
    """
    row: dict[str, ast.expr] = {}
    for columns, call in test.tables():
        if not (rows := test.module.elements(call.args[1])):
            return None
        case, place = divmod(case, len(rows))
        # A row is a bare value only if its one column is named by a bare string.
        cells = cells_of(rows[place], is_tuple=len(columns) > 1 or not isinstance(call.args[0], ast.Constant))
        if len(cells) != len(columns):
            return None
        row.update(zip(columns, cells, strict=True))
    return row


def _asked(test: Scope, check: ast.stmt) -> ast.expr | None:
    """The side of an equality that is not the expected value."""
    match check:
        case ast.Assert(test=ast.Compare(left=left, ops=[ast.Eq()], comparators=[right])):
            pass
        case ast.Expr(value=ast.Call(args=[left, right, *_]) as call) if "Equal" in called(call):
            pass
        case _:
            return None
    return min(left, right, key=lambda side: Operand(test, side).likelihood())


def is_check(test: Scope, node: ast.stmt) -> bool:
    """It asserts something, or is a bare call of a helper that does."""
    helpers = test.module.functions.get(called(node.value), ()) if isinstance(node, ast.Expr) else ()
    return not isinstance(node, Function) and any(map(_asserts, (node, *helpers)))


def _asserts(node: ast.AST) -> bool:
    return any(isinstance(part, ast.Assert) or _IS_CHECK.search(called(part)) for part in ast.walk(node))


def _calls_nothing_and_asserts(node: ast.stmt) -> bool:
    return isinstance(node, ast.Assert) and not any(map(called, ast.walk(node)))
