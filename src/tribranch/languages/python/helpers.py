"""Following a call in a test to the function of the repository that makes its checks."""

import ast
import re
from posixpath import dirname, join, normpath

from tribranch.languages.python.syntax import Function, Module, called, is_prose
from tribranch.languages.source import TestTree
from tribranch.repo.tree import ancestors

_BASE_CLASS = re.compile("Test|Case|Base|Mixin")


class Helpers:
    def __init__(self, tree: TestTree) -> None:
        self._tree = tree
        self._modules: dict[str, Module] = {}

    def called_by(self, call: ast.Call, caller: Module) -> tuple[Module, Function] | None:
        """None unless its name leaves no doubt, and its checks are ones that any right answer meets."""
        found = []
        for module in self._homes(call, caller):
            found += [(module, function) for function in module.functions.get(called(call), ())]
        if len(found) != 1:
            return None
        module, function = found[0]
        # A function of the solution may have assertions of its own, which a right answer need not have.
        is_the_tests = self._tree.is_trusted(module.path) or all(map(_only_checks, function.body))
        return found[0] if is_the_tests and _runs_when_called(function) else None

    def _homes(self, call: ast.Call, caller: Module) -> list[Module]:
        """The modules in which the called function may be defined."""
        owner = ast.unparse(getattr(call.func, "value", call.func))
        if owner in ("self", "cls"):
            bases = filter(_BASE_CLASS.search, caller.imports)
            return [caller, *filter(None, (self._imported(caller, base) for base in bases))]
        if owner in caller.imports:
            return list(filter(None, [self._imported(caller, owner)]))
        return [caller] if owner == called(call) else []

    def _imported(self, caller: Module, name: str) -> Module | None:
        """The file of the repository that an imported name comes from."""
        dotted = caller.imports[name]
        levels = len(dotted) - len(dotted.lstrip("."))
        roots = [join(caller.path, *[".."] * levels)] if levels else [*ancestors(caller.path), "", "src"]
        as_path = dotted.lstrip(".").replace(".", "/")
        stems = [normpath(join(root, stem)) for stem in (as_path, dirname(as_path)) for root in roots]
        for stem in stems:
            for path in (f"{stem}.py", f"{stem}/__init__.py"):
                if path in self._tree.paths:
                    return self._parsed(path)
        return None

    def _parsed(self, path: str) -> Module:
        if path not in self._modules:
            self._modules[path] = Module(path, self._tree.content(path))
        return self._modules[path]


def _runs_when_called(function: Function) -> bool:
    is_generator = any(isinstance(node, ast.Yield | ast.YieldFrom) for node in ast.walk(function))
    return not is_generator and all(ast.unparse(line).endswith("method") for line in function.decorator_list)


def _only_checks(node: ast.stmt) -> bool:
    return isinstance(node, ast.Assert) or is_prose(node)
