"""A failing test as the example of a bug report: the code up to the check that fails, and what happens there."""

import ast
import copy
import re
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from posixpath import splitext

from tribranch.authoring.evidence import Evidence, Failing
from tribranch.verify.twins.proposal import Definition
from tribranch.verify.twins.python_expected import Operand, Scope
from tribranch.verify.twins.python_source import (
    Function,
    Source,
    called,
    first_line,
    lines_of,
    names,
    parameters,
    stored,
)

_MAX_LINES = 45
_LANGUAGES = {".py": "python", ".go": "go", ".rs": "rust"}
_IS_CHECK = re.compile(r"_?(assert|check|verify|expect)|raises$|warns$|eq_$", re.I)


@dataclass(frozen=True)
class Example:
    code: str
    language: str
    now: str
    """What happens on the baseline."""
    is_whole: bool
    """Whether it shows every case and check of its test."""
    question: str = ""
    """The same code with no expected value, if it can be told apart."""


def example(evidence: Evidence, failing: Failing) -> Example | None:
    if (at := failing.definition) is None:
        return None
    if at.name and at.path.endswith(".py"):
        source = evidence.written.source(at.path)
        return python_example(evidence, failing, evidence.detail(failing.cases[0]), source)
    lines = evidence.written.read(at.path).data.decode(errors="replace").splitlines()
    code = textwrap.dedent("\n".join(lines[at.lines.start - 1 : at.lines.stop - 1]))
    return _if_short(Example(code, _LANGUAGES.get(splitext(at.path)[1], "js"), "", is_whole=True))


def python_example(evidence: Evidence, failing: Failing, detail: str, source: Source) -> Example | None:
    """`detail` is how the test fails on the baseline, as it is written in `source`."""
    assert failing.definition
    return _if_short(_Python(evidence, failing, failing.definition, source).example(detail))


def _if_short(found: Example | None) -> Example | None:
    return found if found and found.code.count("\n") < _MAX_LINES and len(found.code) < 4000 else None


def symptom(detail: str) -> str:
    """The error at the end of a Python traceback, less paths, addresses and Python's guess at the fix."""
    marked = re.findall(r"(?m)(?:^E(?: .*)?(?:\n|$))+", detail)
    if marked:
        lines = textwrap.dedent(re.sub(r"(?m)^E", " ", marked[-1])).strip().splitlines()
    else:
        lines = detail.rpartition("\n    ")[2].splitlines()[1:] if "Traceback" in detail else []
    text = "\n".join(
        line[:200]
        for line in lines[:1] + [line for line in lines[1:8] if re.match(r"\s*[-+] (?! *(where|and) )", line)]
    )
    return re.sub(r" \(/[^()]*\)| at 0x[0-9a-fA-F]+|\. Did you mean: .*", "", text)


class _Python:
    def __init__(self, evidence: Evidence, failing: Failing, at: Definition, source: Source) -> None:
        self._evidence, self._failing, self._at, self._source = evidence, failing, at, source
        self._new = evidence.written.new_lines(at.path)
        self._test = next(f for f in self._source.functions[at.name or ""] if lines_of(f) == at.lines)

    def example(self, detail: str) -> Example | None:
        body = self._test.body[bool(ast.get_docstring(self._test)) :]
        if not body or (values := self._case()) is None:
            return None
        line = self._at.line_in(detail)
        checks = list(filter(self._is_check, body))
        new = [node for node in checks if not self._new.isdisjoint(lines_of(node))]
        last = next((node for node in body if line in lines_of(node)), None) or (new or checks or body)[0]
        # What fails before any check, such as an unknown keyword, needs the check too: that says what is wanted.
        last = next((node for node in checks if node.lineno >= last.lineno), last)
        if (
            len(self._failing.cases) > 1 and checks
        ):  # Other cases stay unshown, so this one can be shown whole.
            last = max(last, checks[-1], key=lambda node: node.lineno)
        steps = self._steps([node for node in body if node.lineno < last.lineno], [*new, last])
        lead = [*self._context([*steps, last]), *values, *map(self._text, steps)]
        later = [node for node in checks if node.lineno > last.lineno]
        is_whole = len(self._failing.cases) == 1 and not later
        asked = self._asked(last)
        used = {name.id for node in (*steps, *([asked] if asked else ())) for name in names(node)}
        question = [part for part in lead if part not in values or part.partition(" =")[0] in used]
        return Example(
            "\n".join([*lead, self._text(last)]),
            "python",
            symptom(detail),
            is_whole,
            "\n".join([*question, self._text(asked)]) if asked else "",
        )

    def _is_check(self, node: ast.stmt) -> bool:
        """It asserts something, or is a bare call of a helper that does."""
        helpers = self._source.functions.get(called(node.value), ()) if isinstance(node, ast.Expr) else ()
        return not isinstance(node, Function) and any(map(_checks, (node, *helpers)))

    def _steps(self, earlier: list[ast.stmt], wanted: list[ast.stmt]) -> list[ast.stmt]:
        """An older check may set something up, so it stays, unless the example would then be too long."""
        steps = [node for node in earlier if node in wanted or not _only_checks(node)]
        if sum(len(lines_of(node)) for node in steps) < _MAX_LINES // 2:
            return steps
        kept = [
            node
            for node in steps
            if node in wanted or not (isinstance(node, ast.Assert | ast.Expr) and self._is_check(node))
        ]
        used = {name.id for node in (*kept, *wanted) for name in names(node)}
        return [node for node in kept if not isinstance(node, Function) or node.name in used]

    def _case(self) -> list[str] | None:
        """The first failing row of each table, as assignments. None if the rows are not written out."""
        tables = list(Scope(self._source, self._test).tables())
        family = self._evidence.trial.runner.family
        every = [
            test for test in self._evidence.expected.golden.results if family(test) == self._failing.family
        ]
        index, values = every.index(self._failing.cases[0]), []
        written = [(columns, call, self._rows(call.args[1])) for columns, call in tables]
        if not all(rows for _, _, rows in written):
            return None
        # The top decorator varies fastest. A fixture with parameters of its own varies slowest of all.
        for columns, call, rows in written:
            index, place = divmod(index, len(rows))
            cells = _cells(
                rows[place], is_tuple=len(columns) > 1 or not isinstance(call.args[0], ast.Constant)
            )
            if len(cells) != len(columns):
                return None
            values += [f"{column} = {ast.unparse(cell)}" for column, cell in zip(columns, cells, strict=True)]
        return values

    def _rows(self, table: ast.expr) -> list[ast.expr]:
        for node in self._source.tree.body:
            if isinstance(node, ast.Assign) and ast.unparse(table) in stored(node):
                table = node.value
        return list(getattr(table, "elts", ()))

    def _context(self, shown: list[ast.stmt]) -> Iterator[str]:
        """The imports that the code uses, the helpers that only the hidden file has, and its fixtures."""
        used = {name.id for node in shown for name in names(node)} | {*parameters(self._test)}
        tables = [call for _, call in Scope(self._source, self._test).tables()]
        used |= {name.id for call in tables for part in self._rows(call.args[1]) for name in names(part)} - {
            ast.unparse(call.args[1]) for call in tables
        }
        needed = [node for node in self._source.tree.body if node is not self._test and used & _defines(node)]
        helpers = [node for node in needed if node.lineno in self._new and len(lines_of(node)) <= 15]
        older = [name for node in needed if node.lineno not in self._new for name in used & _defines(node)]
        parts = (part for node in (*shown, *helpers) for part in ast.walk(node))
        used |= {ast.unparse(part) for part in parts if isinstance(part, ast.Name | ast.Attribute)}
        for node in self._source.tree.body:
            if isinstance(node, ast.Import | ast.ImportFrom):
                aliases = [alias for alias in node.names if (alias.asname or alias.name) in used]
                if aliases:
                    shorter = copy.copy(node)
                    shorter.names = aliases
                    yield ast.unparse(shorter)
        yield from map(self._text, helpers)
        for member in self._members(used):
            yield ("self." if isinstance(member, ast.Assign | ast.AnnAssign) else "") + self._text(member)
        columns = {column for columns, _ in Scope(self._source, self._test).tables() for column in columns}
        fixtures = [name for name in parameters(self._test) if name not in columns]
        if given := dict.fromkeys([*fixtures, *sorted(older)]):
            yield f"# With the test suite's {', '.join(given)}:"

    def _members(self, used: set[str]) -> list[ast.stmt]:
        """What `self.x` stands for, if only the hidden file has it: a member of the test's class, or its set-up."""

        def gives(node: ast.stmt) -> set[str]:
            set_here = (
                p for p in ast.walk(node) if isinstance(p, ast.Attribute) and isinstance(p.ctx, ast.Store)
            )
            return {*(f"self.{name}" for name in _defines(node)), *map(ast.unparse, set_here)}

        owner = self._source.parent[self._test]
        members = owner.body if isinstance(owner, ast.ClassDef) else []
        new = (node for node in members if node.lineno in self._new and len(lines_of(node)) <= 20)
        return [
            node for node in new if not getattr(node, "name", "").startswith("test") and gives(node) & used
        ]

    def _asked(self, check: ast.stmt) -> ast.expr | None:
        match check:
            case ast.Assert(test=ast.Compare(left=left, ops=[ast.Eq()], comparators=[right])):
                pass
            case ast.Expr(value=ast.Call(args=[left, right, *_]) as call) if "Equal" in called(call):
                pass
            case _:
                return None
        return min(left, right, key=lambda side: Operand(Scope(self._source, self._test), side).likelihood())

    def _text(self, node: ast.stmt | ast.expr) -> str:
        if isinstance(node, ast.expr):
            return ast.unparse(node)
        lines = self._source.data.decode("utf-8-sig", errors="replace").splitlines()[
            first_line(node) - 1 : node.end_lineno
        ]
        if lines[0][: node.col_offset].strip():
            return ast.unparse(node)
        # Inside a string of several lines, the indentation is part of the text.
        inside = {
            number - first_line(node)
            for part in ast.walk(node)
            if isinstance(part, ast.Constant | ast.JoinedStr)
            and self._source.text(part).endswith((b'"""', b"'''"))
            for number in range(part.lineno + 1, (part.end_lineno or 0) + 1)
        }
        indent = lines[0][: node.col_offset]
        return "\n".join(line if n in inside else line.removeprefix(indent) for n, line in enumerate(lines))


def _cells(row: ast.expr, *, is_tuple: bool) -> list[ast.expr]:
    """A row of a table is a bare value only if its one column is named by a bare string."""
    if called(row) == "param":
        return list(getattr(row, "args", ()))
    return list(getattr(row, "elts", ())) if is_tuple else [row]


def _defines(node: ast.stmt) -> set[str]:
    return {node.name} if isinstance(node, Function | ast.ClassDef) else stored(node)


def _checks(node: ast.AST) -> bool:
    return any(isinstance(part, ast.Assert) or _IS_CHECK.search(called(part)) for part in ast.walk(node))


def _only_checks(node: ast.stmt) -> bool:
    """An earlier assertion that calls nothing is no step on the way."""
    return isinstance(node, ast.Assert) and not any(map(called, ast.walk(node)))
