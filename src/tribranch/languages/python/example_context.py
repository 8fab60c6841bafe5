"""What must stand above an example for a reader to follow it: imports, new helpers, and a word on fixtures.

A helper is written out only if the hidden file alone has it as it is. The solver can read the others.
"""

import ast
import copy
from codecs import BOM_UTF8
from collections.abc import Iterator, Sequence

from tribranch.base import syntax
from tribranch.languages.edits import edited
from tribranch.languages.python.expected import Scope
from tribranch.languages.python.syntax import (
    Function,
    Module,
    called,
    is_prose,
    lines_of,
    must_come_first,
    parameters,
    set_attributes,
    stored,
)


class Context:
    def __init__(self, test: Scope, shown: Sequence[ast.AST]) -> None:
        assert isinstance(test.body, Function)
        self._test = test
        self._function = test.body
        self._module = test.module
        owner = self._module.parent[test.body]
        self._owner = owner if isinstance(owner, ast.ClassDef) else None
        self._decorators = [line for line in test.body.decorator_list if called(line) != "parametrize"]
        self._fixtures = [name for name in parameters(test.body) if name not in test.columns()]
        self._used = {*self._fixtures, "pytestmark", *_words([*shown, *self._decorators])}
        self._written_out = self._new_and_used()
        is_annotated = any(map(_has_annotation, [*shown, *self._written_out]))
        first = filter(must_come_first, self._module.tree.body)
        self._future = [ast.unparse(node) for node in first if is_annotated and not is_prose(node)]

    @property
    def lines(self) -> list[str]:
        written = [self._text_of(node) for node in self._written_out]
        above = [f"# Under @{ast.unparse(line)}" for line in self._decorators]
        older = [node for node in self._module.tree.body if not self._is_new(node)]
        given = [name for node in older for name in sorted(self._used & _defines(node) - {"pytestmark"})]
        given += [
            name for name in self._fixtures if not any(name in _defines(one) for one in self._written_out)
        ]
        if self._owner and "self" in self._used:
            given.insert(0, f"`self` of {self._owner.name}")
        where = self._module.path if older else "the other tests"
        notes = [f"# With {', '.join(dict.fromkeys(given))}, as in {where}:"] if given else []
        return [*self._future, *self._imports(self._used), *written, *above, *notes]

    def as_test(self, code: str, file: bytes, group: str, name: str) -> bytes:
        """It is made of the very text that is shown.

        What an earlier example has added to the file is not added again: a second class of one name is another class.
        """
        function = copy.copy(self._function)
        function.name = name
        function.decorator_list = self._decorators
        function.args = copy.copy(function.args)
        function.args.args = [
            _quoted(one) for one in function.args.args if one.arg not in self._test.columns()
        ]
        function.returns = None
        imports = [line for line in self._imports(self._used) if not line.endswith("*")]
        function.body = syntax.parse("\n".join([*imports, code])).body
        helpers = [node for node in self._written_out if node in self._module.tree.body]
        test: ast.stmt = function
        if self._owner:
            bases = ", ".join(map(ast.unparse, self._owner.bases))
            (test,) = syntax.parse(
                f"class {group}(*[{group}] if {group!r} in dir() else [{bases}]): pass"
            ).body
            assert isinstance(test, ast.ClassDef)
            test.body = [*(node for node in self._written_out if node not in helpers), function]
        needed = self._used | _words(self._owner.bases if self._owner else [])
        needed_imports = syntax.parse("\n".join(self._imports(needed))).body
        statements = [*needed_imports, *helpers, test]
        pieces = [_each_by_itself([node]).encode(errors="backslashreplace") for node in statements]
        added = [piece for piece in pieces if piece not in file]
        future = [] if b"__future__" in file else [line.encode() for line in self._future]
        return b"\n".join([*future, file.removeprefix(BOM_UTF8), *added, b""])

    def _new_and_used(self) -> list[ast.stmt]:
        """Helpers of the file and members of the class, with those that they use in turn."""
        members = self._owner.body if self._owner else []
        others = [
            node for node in (*self._module.tree.body, *members) if node not in (self._function, self._owner)
        ]
        new = [node for node in others if self._is_new(node)]
        found: list[ast.stmt] = []
        while more := [node for node in new if node not in found and self._is_used(node, node in members)]:
            found += more
            self._used |= _words(more)
        return sorted(found, key=lambda node: (node in members, node.lineno))

    def _is_used(self, node: ast.stmt, is_member: bool) -> bool:
        gives = _defines(node)
        if is_member:
            gives |= {f"self.{name}" for name in gives}
            gives |= set() if getattr(node, "name", "").startswith("test") else _set_on_self(node)
        is_automatic = any("autouse" in ast.unparse(line) for line in getattr(node, "decorator_list", ()))
        return is_automatic or not self._used.isdisjoint(gives)

    def _is_new(self, node: ast.stmt) -> bool:
        return not self._test.new_lines.isdisjoint(lines_of(node))

    def _text_of(self, node: ast.stmt) -> str:
        is_attribute = isinstance(node, ast.Assign | ast.AnnAssign) and node not in self._module.tree.body
        return ("self." if is_attribute else "") + self._module.dedented(node)

    def _imports(self, used: set[str]) -> Iterator[str]:
        for node in self._module.tree.body:
            if isinstance(node, ast.Import | ast.ImportFrom):
                shorter = copy.copy(node)
                shorter.names = [one for one in node.names if (one.asname or one.name) in {*used, "*"}]
                if shorter.names:
                    yield ast.unparse(shorter)


def lenient(module: Module) -> bytes:
    """Each name is imported by itself. `exec` lets that stand wherever the import stood."""
    edits = []
    for node in module.tree.body:
        if isinstance(node, ast.ImportFrom) and not must_come_first(node):
            imports = [ast.ImportFrom(node.module, [name], node.level) for name in node.names]
            edits.append(module.replace(node, f"exec({_each_by_itself(imports)!a})"))
        elif isinstance(node, ast.Import):
            edits.append(module.replace(node, f"exec({_each_by_itself([node])!a})"))
    return edited(module.data, edits)


def _each_by_itself(statements: Sequence[ast.stmt]) -> str:
    """One that fails does not keep the others in its file from loading."""
    shrug = ast.ExceptHandler(ast.Name("Exception"), None, [ast.Pass()])
    return ast.unparse(ast.Module([ast.Try([node], [shrug], [], []) for node in statements], []))


def _quoted(parameter: ast.arg) -> ast.arg:
    """A decorator may read its annotation, as Hypothesis does. In quotes, that needs no import until then."""
    annotation = parameter.annotation and ast.Constant(ast.unparse(parameter.annotation))
    return ast.arg(parameter.arg, annotation)


def _has_annotation(node: ast.AST) -> bool:
    return any(getattr(part, "annotation", None) or getattr(part, "returns", None) for part in ast.walk(node))


def _words(nodes: Sequence[ast.AST]) -> set[str]:
    """Names, dotted names and parameters, which may be fixtures."""
    found = set()
    for node in nodes:
        for part in ast.walk(node):
            if isinstance(part, ast.Name | ast.Attribute):
                found.add(ast.unparse(part))
            elif isinstance(part, ast.arg):
                found.add(part.arg)
    return found


def _set_on_self(node: ast.stmt) -> set[str]:
    return {f"self.{attribute.attr}" for attribute in set_attributes(node)}


def _defines(node: ast.stmt) -> set[str]:
    return {node.name} if isinstance(node, Function | ast.ClassDef) else stored(node)
