"""A failing test as the example of a bug report: the code up to the check that fails."""

import ast
import re
from functools import partial

from tribranch.languages.prompts import Example, Failure
from tribranch.languages.python.example_context import Context
from tribranch.languages.python.expected import Scope, cells_of
from tribranch.languages.python.syntax import Function, body_of, called, lines_of, loaded

_FEW_LINES = 20
_IS_CHECK = re.compile(r"_?(assert|check|verify|expect)|raises$|warns$|eq_$", re.I)


def example(test: Scope, failure: Failure, failing_line: int | None) -> Example | None:
    """`failing_line` is the test's own line in the traceback, if it has one."""
    assert isinstance(test.body, Function)
    body = body_of(test.body)
    row = row_of(test, failure.case)
    if not body or (row is None and len(list(test.tables())) > 1):
        return None
    checks = [node for node in body if is_check(test, node)]
    last = body[-1] if failure.is_whole else failing_check(test, failing_line)
    steps = [*_steps(test, body[: body.index(last)], [*_new(test, checks), last]), last]
    if row is None:
        return _loop(test, steps, failure.cases)
    context = Context(test, [*row.values(), *steps])
    values = [f"{column} = {ast.unparse(cell)}" for column, cell in row.items()]
    code = "\n".join([*values, *map(test.module.dedented, steps)])
    return Example(
        code="\n".join([*context.lines, code]),
        language="python",
        context=tuple(context.lines),
        last_line=lines_of(last).stop - 1,
        as_test=partial(context.as_test, code),
    )


def _loop(test: Scope, steps: list[ast.stmt], rows: int) -> Example:
    """For a table that is computed. It is sound only if it has all its rows with nothing hidden beside it."""
    ((columns, call),) = test.tables()
    table = call.args[1]
    context = Context(test, [table, *steps])
    target = ast.Name(", ".join(columns))
    code = ast.unparse(ast.For(target, table, steps, [], lineno=0))
    return Example(
        code="\n".join([*context.lines, code]),
        language="python",
        context=tuple(context.lines),
        last_line=lines_of(steps[-1]).stop - 1,
        as_test=partial(context.as_test, f"assert len(list({ast.unparse(table)})) == {rows}\n{code}"),
        has_every_case=True,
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
    if sum(len(lines_of(node)) for node in steps) < _FEW_LINES:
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


def is_check(test: Scope, node: ast.stmt) -> bool:
    """It asserts something, or is a bare call of a helper that does."""
    helpers = test.module.functions.get(called(node.value), ()) if isinstance(node, ast.Expr) else ()
    return not isinstance(node, Function) and any(map(_asserts, (node, *helpers)))


def _asserts(node: ast.AST) -> bool:
    return any(isinstance(part, ast.Assert) or _IS_CHECK.search(called(part)) for part in ast.walk(node))


def _calls_nothing_and_asserts(node: ast.stmt) -> bool:
    return isinstance(node, ast.Assert) and not any(map(called, ast.walk(node)))
