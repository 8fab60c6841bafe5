"""After functions were made stubs: taking out what only their bodies used, so that it dictates no structure."""

import ast
import copy
from collections import Counter
from collections.abc import Container, Iterator
from pathlib import PurePosixPath

from tribranch.languages.edits import Edit, compatible, edited
from tribranch.languages.python import outline
from tribranch.languages.python.faults import is_stub
from tribranch.languages.python.syntax import Function, Module, lines_of, must_come_first, stored

_PLAIN_DECORATORS = (
    "staticmethod",
    "classmethod",
    "property",
    "cache",
    "contextmanager",
    "dataclass",
    "setter",
)
"""Any other may register what it decorates."""
_LARGEST_VALUE = 60
"""A table with more entries is data, which no solver could be asked to write."""


def names_used(node: ast.AST, *, bare: bool = True) -> Iterator[str]:
    """A text counts, since `getattr` and `__all__` name things so."""
    for part in ast.walk(node):
        match part:
            case ast.Name(id=name, ctx=ast.Load()) if bare:
                yield name
            case ast.AugAssign(target=ast.Name(id=name)) | ast.Name(id=name, ctx=ast.Del()) if bare:
                yield name
            case ast.Global(names=declared) if bare:
                yield from declared
            case ast.Attribute(attr=name):
                yield name
            case ast.Constant(value=str() as name) if name.isidentifier():
                yield name
            case ast.alias(name=dotted) | ast.ImportFrom(module=str() as dotted):
                yield from dotted.split(".")


def pruned(module: Module, original: Module, named_elsewhere: Container[str]) -> bytes:
    """Nothing, for a private module that then holds nothing."""
    while edits := compatible([edit] for edit in _Pruning(module, original, named_elsewhere).edits()):
        if not (shorter := Module(module.path, edited(module.data, edits))).is_parsed:
            break
        module = shorter
    is_empty = all(map(must_come_first, module.tree.body))
    stem = PurePosixPath(module.path).stem
    return b"" if is_empty and _is_private(stem) and stem not in named_elsewhere else module.data


class _Pruning:
    def __init__(self, module: Module, original: Module, named_elsewhere: Container[str]) -> None:
        self._module = module
        self._named_elsewhere = named_elsewhere
        self._used = _uses(module)
        self._used_before = _uses(original)
        self._written = {name for name, node in outline.functions(original.tree.body) if not is_stub(node)}
        self._is_private = any(map(_is_private, PurePosixPath(module.path).with_suffix("").parts))

    def edits(self) -> Iterator[Edit]:
        body = self._module.tree.body
        statements_on = Counter(line for node in body for line in lines_of(node))
        for node in body:
            if any(statements_on[line] > 1 for line in lines_of(node)) or must_come_first(node):
                continue
            if isinstance(node, ast.Import | ast.ImportFrom):
                yield from self._of_import(node)
            elif self._can_go(node, ""):
                yield self._cut(node)
            elif isinstance(node, ast.ClassDef):
                gone = [member for member in node.body if self._can_go(member, f"{node.name}.")]
                yield from map(self._cut, gone[1:] if len(gone) == len(node.body) else gone)

    def _can_go(self, node: ast.stmt, owner: str) -> bool:
        if isinstance(node, ast.Assign | ast.AnnAssign):
            entries = [part for part in ast.walk(node) if isinstance(part, ast.Constant)]
            given = (
                stored(node.target)
                if isinstance(node, ast.AnnAssign)
                else set().union(*map(stored, node.targets))
            )
            is_small = bool(given) and len(entries) <= _LARGEST_VALUE
            return is_small and not owner and all(map(self._has_lost_its_use, given))
        if not isinstance(node, Function | ast.ClassDef):
            return False
        is_private = _is_private(node.name) or (self._is_private and not owner)
        is_plain = all(
            any(word in ast.unparse(line) for word in _PLAIN_DECORATORS) for line in node.decorator_list
        )
        is_named = (
            self._used[node.name] > Counter(names_used(node))[node.name] or node.name in self._named_elsewhere
        )
        has_values = isinstance(node, ast.ClassDef) and any(
            isinstance(member, ast.Assign) for member in node.body
        )
        if not is_private or not is_plain or is_named or has_values:
            return False
        functions = list(outline.functions([node], owner))
        was_carved = [name for name, function in functions if is_stub(function) and name in self._written]
        return len(was_carved) == len(functions) and bool(functions or self._has_lost_its_use(node.name))

    def _has_lost_its_use(self, name: str) -> bool:
        return self._used_before[name] > 0 and not self._used[name] and name not in self._named_elsewhere

    def _of_import(self, node: ast.Import | ast.ImportFrom) -> Iterator[Edit]:
        """A package's own file imports for others."""
        kept = []
        for alias in node.names:
            name = alias.asname or alias.name.partition(".")[0]
            is_offered = self._module.path.endswith("__init__.py") and not _is_private(name)
            is_offered |= f"{PurePosixPath(self._module.path).stem}.{name}" in self._named_elsewhere
            if is_offered or self._used[name] or not self._used_before[name]:
                kept.append(alias)
        if not kept:
            yield self._cut(node)
        elif kept != node.names:
            shorter = copy.copy(node)
            shorter.names = kept
            yield self._module.replace(node, ast.unparse(shorter))

    def _cut(self, node: ast.stmt) -> Edit:
        """The comments above a file's first statement are about the file."""
        module = self._module
        start, end = module.with_blank_lines(node)
        if node is module.tree.body[0] and isinstance(node, ast.Import | ast.ImportFrom):
            start = module.start(node)
        return Edit.of(module.path, start, end, "")


def _uses(module: Module) -> Counter[str]:
    statements = (node for node in module.tree.body if not isinstance(node, ast.Import | ast.ImportFrom))
    return Counter(name for node in statements for name in names_used(node))


def _is_private(name: str) -> bool:
    return name.startswith("_") and not name.endswith("__")
