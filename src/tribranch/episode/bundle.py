"""Packing an overridden GradingRunner for a child Python in the test sandbox.

The sandbox has neither the task files nor the engine, and maybe another Python version. So the class
travels as source, with just the functions, classes, modules and values that its code names.
"""

import ast
import inspect
import json
import logging
import pickle
import sys
import textwrap
from pathlib import Path
from typing import Any

from tribranch.base import syntax
from tribranch.errors import TaskError


def bundle(runner: object, base: type, project: Path) -> str:
    """Steps for inside/run_tests.py. Of the engine, only the class `base` goes along."""
    packer = _Packer(base, project)
    packer.bind("<runner>", "<class>", type(runner))
    for name, value in vars(runner).items():
        packer.bind("<runner>", name, value)
    return json.dumps(packer.steps)


class _Packer:
    def __init__(self, base: type, project: Path) -> None:
        self.steps: list[tuple[str, str, str, str]] = []
        self._base = base
        self._project = project
        self._bound: set[tuple[str, str]] = set()
        self._defined: set[int] = set()

    def bind(self, scope: str, name: str, value: Any) -> None:
        """Make `name` mean `value` in the child's copy of a module."""
        if (scope, name) in self._bound:
            return
        self._bound.add((scope, name))
        origin = value.__name__ if inspect.ismodule(value) else getattr(value, "__module__", None) or ""
        if value is self._base or self._is_projects(origin):
            self._bind_own(scope, name, value)
        elif origin.partition(".")[0] == "tribranch":
            return
        elif inspect.ismodule(value):
            self.steps.append((scope, name, "import", origin))
        else:
            self.steps.append((scope, name, "value", _pickled(name, value)))

    def _bind_own(self, scope: str, name: str, value: Any) -> None:
        definition = inspect.unwrap(value) if callable(value) else value
        if (
            not (inspect.isclass(definition) or inspect.isfunction(definition))
            or definition.__name__ == "<lambda>"
        ):
            raise TaskError(_cannot_travel(name))
        self._define(definition)
        self.steps.append((scope, name, "alias", f"{_scope_of(definition)}:{definition.__name__}"))

    def _define(self, definition: Any) -> None:
        if id(definition) in self._defined:
            return
        self._defined.add(id(definition))
        try:
            source = _source(definition)
        except (OSError, TypeError) as error:
            raise TaskError(_cannot_travel(definition.__name__)) from error
        visible = _visible_from(definition)
        scope = _scope_of(definition)
        self._bound.add((scope, definition.__name__))
        late = _names_in_bodies(source)
        # What the definition itself evaluates comes first. What its bodies name may refer back to it.
        for name in sorted(_names(source) - late):
            if name in visible:
                self.bind(scope, name, visible[name])
        self.steps.append((scope, definition.__name__, "source", ast.unparse(source)))
        for name in sorted(late):
            if name in visible:
                self.bind(scope, name, visible[name])

    def _is_projects(self, module: str) -> bool:
        file = Path(getattr(sys.modules.get(module), "__file__", None) or "/")
        ours = module.partition(".")[0] == "tribranch"
        return (
            not ours
            and file.is_relative_to(self._project)
            and "site-packages" not in file.relative_to(self._project).parts
        )


def _scope_of(definition: Any) -> str:
    return f"<{definition.__module__}>"


def _source(definition: Any) -> ast.stmt:
    """Parsed inside an `if`, because removing the indentation would change multi-line strings."""
    text = syntax.source_of(definition)
    if not text[0].isspace():
        return syntax.parse(text).body[0]
    block = syntax.parse(f"if True:\n{text}").body[0]
    assert isinstance(block, ast.If)
    return block.body[0]


def _visible_from(definition: Any) -> dict[str, Any]:
    visible = dict(vars(sys.modules[definition.__module__]))
    members = vars(definition).values() if inspect.isclass(definition) else [definition]
    for function in filter(inspect.isfunction, (getattr(member, "__func__", member) for member in members)):
        cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
        visible |= {name: cell.cell_contents for name, cell in cells}
    for base in getattr(definition, "__bases__", ()):
        visible.setdefault(base.__name__, base)
    return visible


def _names(node: ast.AST) -> set[str]:
    return {
        found.id
        for found in ast.walk(node)
        if isinstance(found, ast.Name) and isinstance(found.ctx, ast.Load)
    }


def _names_in_bodies(definition: ast.stmt) -> set[str]:
    """The names that only function bodies use."""
    early: set[str] = set()
    pending: list[ast.AST] = [definition]
    while pending:
        node = pending.pop()
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            pending += [*node.decorator_list, node.args]
        else:
            if isinstance(node, ast.Name):
                early.add(node.id)
            pending += ast.iter_child_nodes(node)
    return _names(definition) - early


def _pickled(name: str, value: Any) -> str:
    if type(value).__module__.startswith("structlog"):
        value = logging.getLogger()
    try:
        return pickle.dumps(value, protocol=4).hex()
    except Exception as error:
        raise TaskError(_cannot_travel(name)) from error


def _cannot_travel(name: str) -> str:
    return textwrap.dedent(f"""\
        run_tests() runs in the test sandbox, and {name!r} cannot be sent there with it.
        It can use modules that the sandbox has, plain values, and functions and classes imported by name.""")
