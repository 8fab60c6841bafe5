"""Following an expected value back to where a Python test states it, and changing it there.

In `check(median(xs), want)`, the helper's `assert a == b` leads to `want`, and `want` to a column of the test's
table. A name is followed only if nothing but comparisons use it. Otherwise it may be an input too, and a right
answer may differ from golden on a new input.
"""

import ast
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from tribranch.languages.edits import Edit
from tribranch.languages.python.syntax import Body, Module, called, leaf, loaded, names, parameters, stored
from tribranch.languages.twins import EXPECTED_NAME, Proposal, TwinKind, chance, other_literal, two_words


@dataclass(frozen=True)
class Scope:
    """The body of a test, or of a helper as one statement calls it."""

    module: Module
    body: Body
    new_lines: frozenset[int] = frozenset()
    """The lines of this file that the test ref changes."""
    arguments: Mapping[str, "Operand"] = field(default_factory=dict)
    is_helper: bool = False

    def tables(self) -> Iterator[tuple[list[str], ast.Call]]:
        """Each `parametrize` above the test or its class, with the names of its columns."""
        for owner in (self.body, self.module.parent.get(self.body)):
            for call in getattr(owner, "decorator_list", ()):
                if called(call) == "parametrize" and len(call.args) > 1:
                    words = (str(c.value) for c in ast.walk(call.args[0]) if isinstance(c, ast.Constant))
                    yield ",".join(words).replace(",", " ").split(), call

    def columns(self) -> set[str]:
        """Those of all its tables."""
        return {column for columns, _ in self.tables() for column in columns}


@dataclass(frozen=True)
class Operand:
    scope: Scope
    node: ast.expr

    def origin(self) -> "Operand":
        """The argument or the assigned value that a name stands for."""
        if not self._is_only_compared():
            return self
        assert isinstance(self.node, ast.Name)
        match self._bindings():
            case [] if self.node.id in self.scope.arguments:
                return self.scope.arguments[self.node.id].origin()
            case [ast.Assign(targets=[ast.Name()], value=value) | ast.AnnAssign(value=ast.expr() as value)]:
                return Operand(self.scope, value).origin()
        return self

    def likelihood(self) -> tuple[bool, ...]:
        """How much this side of a comparison looks like the expected one."""
        node = self.origin().node
        is_named = any(EXPECTED_NAME.search(getattr(part, "id", "")) for part in (self.node, node))
        is_column = getattr(node, "id", "") in self.scope.columns()
        return bool(leaf(node)), is_named, is_column, not any(map(called, ast.walk(node)))

    def changes(self, *, sought: bool = False) -> Iterator[Proposal]:
        """Ways to expect something else, the most telling first. In a loop, each row is a check of its own."""
        origin = self.origin()
        module = origin.scope.module
        cells = origin._cells()
        if edits := _literals(module, [origin.node], sought=sought):
            yield Proposal(TwinKind.LITERAL, edits)
        elif cells and origin._bindings():
            for edit in _literals(module, cells):
                yield Proposal(TwinKind.LITERAL, (edit,), check=(edit.start,))
        elif edits := _literals(module, cells):
            yield Proposal(TwinKind.LITERAL, edits)
        if not sought:
            yield from origin._altered()

    def _altered(self) -> Iterator[Proposal]:
        """A value of the same type is tried first, since a lying object may look at that. Any text will do at last."""
        module = self.scope.module
        lots = chance(module.path, module.start(self.node), module.text(self.node))
        words = list(map(repr, two_words(lots)))
        step = lots.randrange(3, 30)
        guesses = (
            ("(", f" + {step})", f" + {3 * step})"),
            ("(", *(f" + {word})" for word in words)),
            ("(", " * 2)", " * 3)"),
            ("{**", *(f", {word}: {step}}}" for word in words)),
        )
        for before, *after in guesses if self._is_given() else ():
            edits = module.surround(self.node, f"{before}(", *(f"){text}" for text in after))
            yield Proposal(TwinKind.VALUE, edits, is_guess=True)
        yield Proposal(TwinKind.VALUE, (module.replace(self.node, *words),))

    def _is_given(self) -> bool:
        """Whether the solution has no part in its value. Arithmetic on a lying object would only crash."""
        calls = (part for part in ast.walk(self.node) if isinstance(part, ast.Call))
        is_computed = any(not self.scope.module.constants >= loaded(call.func) for call in calls)
        return not is_computed and all(isinstance(node, ast.For) for node in self._bindings())

    def _is_only_compared(self) -> bool:
        if not isinstance(self.node, ast.Name):
            return False
        uses = [name for name in names(self.scope.body) if name.id == self.node.id]
        return all(use is self.node or _is_harmless(use, self.scope.module) for use in uses)

    def _bindings(self) -> list[ast.stmt]:
        """The statements that give this name a value."""
        wanted = getattr(self.node, "id", None)
        stores = (name for name in names(self.scope.body, ast.Store) if name.id == wanted)
        return list(map(self.scope.module.statement_of, stores))

    def _is_column(self) -> bool:
        """Whether a loop, or the test's parameters, give this name its values."""
        match self._bindings() if self._is_only_compared() else None:
            case [ast.For(target=target)]:
                return ast.unparse(self.node) in stored(target)
            case []:
                return ast.unparse(self.node) in parameters(self.scope.body) and not self.scope.is_helper
        return False

    def _cells(self) -> list[ast.expr]:
        """This name's values in the table of cases, if that is written out. In a loop, the new ones come first."""
        if not self._is_column():
            return []
        name = ast.unparse(self.node)
        scope = self.scope
        for loop in self._bindings():
            assert isinstance(loop, ast.For)
            targets = getattr(loop.target, "elts", [loop.target])
            cells = self._column(loop.iter, list(map(ast.unparse, targets)))
            return sorted(cells, key=lambda cell: (cell.lineno not in scope.new_lines, -cell.lineno))
        # A fixture can take a column as its input.
        has_fixtures = set(parameters(scope.body)) - scope.columns()
        for columns, call in scope.tables():
            if name in columns and "indirect" not in (keyword.arg for keyword in call.keywords):
                is_its_own = call in getattr(scope.body, "decorator_list", ())
                is_safe = is_its_own and (not has_fixtures or EXPECTED_NAME.search(name))
                return self._column(call.args[1], columns) if is_safe else []
        return []

    def _column(self, table: ast.expr, columns: list[str]) -> list[ast.expr]:
        name = ast.unparse(self.node)
        if name not in columns:
            return []
        rows = [
            cells_of(row, is_tuple=len(columns) > 1) for row in getattr(self._written_out(table), "elts", [])
        ]
        return [cells[columns.index(name)] for cells in rows if len(cells) == len(columns)]

    def _written_out(self, table: ast.expr) -> ast.expr:
        """The list behind a table's name, unless another test shares it."""
        for body in (self.scope.body, self.scope.module.tree):
            match Operand(Scope(self.scope.module, body), table).origin().node:
                case ast.List() | ast.Tuple() as found:
                    return found
        return table


def cells_of(row: ast.expr, *, is_tuple: bool) -> list[ast.expr]:
    """The values in a row of a table of cases. With one column, a row may be the bare value."""
    if called(row) == "param":
        return list(getattr(row, "args", ()))
    return list(getattr(row, "elts", ())) if is_tuple else [row]


def _is_harmless(use: ast.Name, module: Module) -> bool:
    """Whether a name is only compared here, or shown: `assert x == name`, `print(name)` or a failure's message."""
    parent = module.parent[use]
    if isinstance(parent, ast.Compare) and isinstance(module.parent[parent], ast.Assert):
        return True
    if called(parent).startswith("assertEqual"):
        return True
    node: ast.AST = use
    while not isinstance(node, ast.stmt):
        child = node
        node = module.parent[child]
        if called(node) in ("print", "subTest") or (isinstance(node, ast.Assert) and child is node.msg):
            return not any(
                called(part) not in ("", "print", "subTest", "repr", "format") for part in ast.walk(child)
            )
    return False


def _literals(module: Module, nodes: list[ast.expr], *, sought: bool = False) -> tuple[Edit, ...]:
    edits = []
    for node in filter(None, map(leaf, nodes)):
        edits.append(other_literal(module.path, module.start(node), module.text(node), sought=sought))
    return tuple(filter(None, edits))
