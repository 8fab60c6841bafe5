"""What must stand above an example for a reader to follow it: imports, new helpers, and a word on fixtures."""

import ast
import copy
from collections.abc import Iterator

from tribranch.languages.python.expected import Scope
from tribranch.languages.python.syntax import (
    Function,
    Module,
    lines_of,
    loaded,
    parameters,
    set_attributes,
    stored,
)

_LONGEST_HELPER = 15
_LONGEST_MEMBER = 20


def context_of(test: Scope, shown: list[ast.stmt]) -> list[str]:
    """A helper is written out only if the hidden file alone has it. The solver can read the others."""
    module = test.module
    used = _names_used(test, shown)
    needed = [node for node in module.tree.body if node is not test.body and used & _defines(node)]
    helpers = [node for node in needed if _is_new_and_short(test, node, _LONGEST_HELPER)]
    older = [node for node in needed if node.lineno not in test.new_lines]
    older_names = [name for node in older for name in used & _defines(node)]
    used |= _dotted_names([*shown, *helpers])

    lines = [*_imports(module, used), *map(module.dedented, helpers), *_members(test, used)]
    fixtures = [name for name in parameters(test.body) if name not in test.columns()]
    if given := dict.fromkeys([*fixtures, *sorted(older_names)]):
        lines.append(f"# With the test suite's {', '.join(given)}:")
    return lines


def _names_used(test: Scope, shown: list[ast.stmt]) -> set[str]:
    """By the shown code, by the test's parameters and by the rows of its tables."""
    tables = [call.args[1] for _, call in test.tables()]
    in_rows: set[str] = set()
    for table in tables:
        in_rows |= loaded(*test.module.elements(table))
    return loaded(*shown) | {*parameters(test.body)} | (in_rows - set(map(ast.unparse, tables)))


def _dotted_names(statements: list[ast.stmt]) -> set[str]:
    parts = (part for node in statements for part in ast.walk(node))
    return {ast.unparse(part) for part in parts if isinstance(part, ast.Name | ast.Attribute)}


def _imports(module: Module, used: set[str]) -> Iterator[str]:
    for node in module.tree.body:
        if isinstance(node, ast.Import | ast.ImportFrom):
            shorter = copy.copy(node)
            shorter.names = [alias for alias in node.names if (alias.asname or alias.name) in used]
            if shorter.names:
                yield ast.unparse(shorter)


def _members(test: Scope, used: set[str]) -> Iterator[str]:
    """What `self.x` stands for, if only the hidden file has it: a member of the test's class, or its set-up."""
    owner = test.module.parent[test.body]
    for member in owner.body if isinstance(owner, ast.ClassDef) else ():
        is_test = getattr(member, "name", "").startswith("test")
        if is_test or not _is_new_and_short(test, member, _LONGEST_MEMBER):
            continue
        gives = {f"self.{name}" for name in _defines(member)} | set(map(ast.unparse, set_attributes(member)))
        if gives & used:
            prefix = "self." if isinstance(member, ast.Assign | ast.AnnAssign) else ""
            yield prefix + test.module.dedented(member)


def _is_new_and_short(test: Scope, node: ast.stmt, most_lines: int) -> bool:
    return node.lineno in test.new_lines and len(lines_of(node)) <= most_lines


def _defines(node: ast.stmt) -> set[str]:
    return {node.name} if isinstance(node, Function | ast.ClassDef) else stored(node)
