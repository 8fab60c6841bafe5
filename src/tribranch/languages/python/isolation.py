"""Cutting a Python test down to one check, with the steps that it needs and one row of its table."""

import ast
import copy
from collections import Counter
from collections.abc import Iterator

from tribranch.base import syntax
from tribranch.languages.cases import Case
from tribranch.languages.prompts import Failure
from tribranch.languages.python import copies, twins
from tribranch.languages.python.cases import PythonCase
from tribranch.languages.python.examples import failing_check, is_check, row_of
from tribranch.languages.python.expected import Scope
from tribranch.languages.python.helpers import Helpers
from tribranch.languages.python.syntax import Function, Module, body_of, called, loaded, stored

_MOST_ROWS = 3
_MOST_LATER_CHECKS = 5


class Isolated:
    def __init__(self, test: Scope, helpers: Helpers, failure: Failure, failing_line: int | None) -> None:
        assert isinstance(test.body, Function)
        self._test = test
        self._function = test.body
        self._helpers = helpers
        self._body = body_of(test.body)
        self._tables = [table for table in test.tables() if table[1] in test.body.decorator_list]
        row = row_of(test, failure.case)
        is_direct = all(keyword.arg != "indirect" for _, call in self._tables for keyword in call.keywords)
        can_isolate = (
            self._body and row is not None and is_direct and copies.can_be_copied(test.module, test.body)
        )
        self._columns = {column for columns, _ in self._tables for column in columns}
        self._row = [_assignment(name, cell) for name, cell in (row or {}).items() if name in self._columns]
        self._at = self._body.index(failing_check(test, failing_line)) if can_isolate else None

    def shown(self) -> list[Case]:
        if self._at is None:
            return []
        *steps, last = (*self._row, *self._body[: self._at + 1])
        bodies = [self._needed([*steps, *unrolled]) for unrolled in self._rows_of(last, steps)]
        bodies += [self._needed([*steps, last]), [*steps, last]]
        return self._cases(bodies)

    def later(self) -> list[Case]:
        if self._at is None:
            return []
        ends = [end for end in range(self._at + 1, len(self._body)) if is_check(self._test, self._body[end])]
        bodies = []
        for end in ends[:_MOST_LATER_CHECKS]:
            steps = [*self._row, *(node for node in self._body[:end] if not is_check(self._test, node))]
            # A step whose result only another check reads may still print, or write a file.
            bodies += [self._needed([*steps, self._body[end]]), [*steps, self._body[end]]]
        return self._cases(bodies)

    def _cases(self, bodies: list[list[ast.stmt]]) -> list[Case]:
        distinct = {tuple(map(id, body)): body for body in bodies}
        return list(filter(None, map(self._case, distinct.values())))

    def _needed(self, statements: list[ast.stmt]) -> list[ast.stmt]:
        """The last, and those before it but for other checks and for values that only they use."""
        *steps, last = statements
        kept = [last]
        needed = loaded(last)
        for node in reversed(steps):
            is_plain = isinstance(node, ast.Assign) and not any(map(_is_a_part, node.targets))
            if is_check(self._test, node) or (is_plain and needed.isdisjoint(stored(node))):
                continue
            needed = (needed - stored(node) if is_plain else needed) | loaded(node)
            kept.append(node)
        return kept[::-1]

    def _rows_of(self, loop: ast.stmt, steps: list[ast.stmt]) -> Iterator[list[ast.stmt]]:
        """A loop over a table that is written out, as single turns. The new rows are the likeliest to fail."""
        if not isinstance(loop, ast.For):
            return
        table = loop.iter
        for node in steps:
            if isinstance(node, ast.Assign) and ast.unparse(loop.iter) in stored(node):
                table = node.value
        rows = reversed(self._test.module.elements(table))
        for row in sorted(rows, key=lambda row: row.lineno not in self._test.new_lines)[:_MOST_ROWS]:
            names = getattr(loop.target, "elts", [loop.target])
            cells = getattr(row, "elts", []) if len(names) > 1 else [row]
            if len(names) == len(cells):
                yield [*map(_assignment, map(ast.unparse, names), cells), *_without_subtest(loop.body)]

    def _case(self, body: list[ast.stmt]) -> Case | None:
        """The new function is read again at the end of its file, where its names mean what they did."""
        module = self._test.module
        function = copy.copy(self._function)
        function.body = _with_numbers_spelt_out(list(map(_without_message, body)))
        function.decorator_list = [line for line in function.decorator_list if called(line) != "parametrize"]
        function.args = copy.copy(function.args)
        function.args.args = [one for one in function.args.args if one.arg not in self._columns]
        try:
            text = ast.unparse(function).encode(errors="backslashreplace")
        except (ValueError, RecursionError):  # A huge number, or a sum of a thousand terms.
            return None
        longer = Module(module.path, module.data + b"\n\n" + text + b"\n")
        alone = longer.tree.body[-1] if longer.is_parsed else None
        if not (isinstance(alone, Function) and syntax.compiles(alone)):
            return None
        expected = twins.expected_values(Scope(longer, alone), self._helpers, alone.body[-1])
        end = module.whole_lines(self._function, self._function)[1]
        indent = module.before(self._function).decode()
        return PythonCase(longer, alone, expected, end, indent)


def _assignment(name: str, value: ast.expr) -> ast.stmt:
    return ast.Assign([ast.Name(name, ast.Store())], value, lineno=value.lineno)


def _is_a_part(target: ast.expr) -> bool:
    return any(isinstance(node, ast.Attribute | ast.Subscript) for node in ast.walk(target))


def _without_subtest(body: list[ast.stmt]) -> list[ast.stmt]:
    *steps, last = body
    if isinstance(last, ast.With) and called(last.items[0].context_expr) == "subTest":
        return [*steps, *last.body]
    return body


def _without_message(node: ast.stmt) -> ast.stmt:
    return ast.Assert(node.test) if isinstance(node, ast.Assert) else node


def _with_numbers_spelt_out(body: list[ast.stmt]) -> list[ast.stmt]:
    """Each use of a name that only ever holds one number is then a value of its own."""
    settings = Counter(name for node in body for name in stored(node))
    settings.update(part.arg for node in body for part in ast.walk(node) if isinstance(part, ast.arg))
    numbers: dict[str, ast.expr] = {}
    others = []
    for node in body:
        match node:
            case ast.Assign([ast.Name(name)], ast.Constant(int())) if (
                settings[name] == 1 and node is not body[-1]
            ):
                numbers[name] = node.value
            case _:
                others.append(node)

    class SpellingOut(ast.NodeTransformer):
        def visit_Name(self, node: ast.Name) -> ast.expr:
            return numbers.get(node.id, node)

    return [SpellingOut().visit(copy.deepcopy(node)) for node in others] if numbers else body
