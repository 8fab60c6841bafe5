"""Writing a Python test of one check again, with other values in it."""

import ast
import re
import textwrap
from collections.abc import Iterator, Sequence
from typing import Any

from tribranch.base import syntax
from tribranch.languages.cases import Answer, Case
from tribranch.languages.edits import Edit, edited
from tribranch.languages.python.syntax import Function, Module, called, first_line

# In the place of the expected value, this hears of the answer through any helper that compares the two.
_ASKING = (
    'type("Asking", (), {"__eq__": lambda self, other: (_ for _ in ()).throw('
    'AssertionError("ans" + "wer<" + ascii(other)[:2000] + ">"))})()'
)
_ANSWER = re.compile(r"AssertionError: answer<(.*)>$", re.M)
_ASSERTION = re.compile(r"assert(?!_?(Raises|Warns|raises))\w*")
_HOW_TO_COMPARE = ("places", "delta", "rel", "abs", "rel_tol", "abs_tol", "rtol", "atol", "decimal", "msg")
_NAMING_CODE = re.compile(r"patch|object|(get|set|has|del)attr|importorskip|subTest")


class PythonCase(Case):
    def __init__(
        self, module: Module, function: Function, expected: list[ast.expr], end: int, indent: str
    ) -> None:
        """`function` ends its module. The test that it came from ends at `end`."""
        self._module = module
        self._function = function
        self._expected = expected
        self._end = end
        self._indent = indent
        self._literals = [node for statement in function.body for node in self._literals_in(statement)]
        self.values = tuple(syntax.literal(ast.unparse(node)) for node in self._literals)
        self.inputs = tuple(number for number, node in enumerate(self._literals) if self._is_input(node))
        self.is_loop = any(isinstance(node, ast.For | ast.While) for node in ast.walk(function.body[-1]))
        if not function.name.startswith(self.prefix):  # The project has set `python_functions`.
            self.prefix = function.name.partition("_")[0]
        self.can_ask = len(expected) == 1 and not self.is_loop

    def test(self, name: str, values: Sequence[Any], answer: Answer | None = None, note: str = "") -> str:
        comment = f"# {note}\n" if note else ""
        return comment + self._written(name, values, repr(answer.value) if answer else None)

    def question(self, name: str, values: Sequence[Any]) -> str:
        return self._written(name, values, _ASKING)

    def answer_in(self, failure: str) -> Answer | None:
        if not (found := _ANSWER.search(failure)):
            return None
        try:
            value = syntax.literal(found[1])
        except (SyntaxError, ValueError, TypeError, RecursionError):
            return None
        return Answer(value) if _is_exact(value) and ascii(value) == found[1] else None

    def placed(self, tests: Sequence[str]) -> tuple[Edit, ...]:
        gap = "\n" if self._indent else "\n\n"
        text = "".join(f"{gap}{textwrap.indent(test, self._indent)}\n" for test in tests)
        is_last_line_open = self._module.data[self._end - 1] not in b"\r\n"
        text = ("\n" if is_last_line_open else "") + text
        return (Edit.of(self._module.path, self._end, self._end, text.replace("\n", self._module.newline)),)

    def _written(self, name: str, values: Sequence[Any], expected: str | None) -> str:
        module = self._module
        texts = {}
        for node, old, new in zip(self._literals, self.values, values, strict=True):
            if repr(new) != repr(old) and not (expected and self._is_expected(node)):
                texts[node] = f"({new!r})" if isinstance(module.parent[node], ast.Attribute) else repr(new)
        if expected:
            texts[self._expected[0]] = expected
        edits = (Edit.of(module.path, module.start(node), module.end(node), texts[node]) for node in texts)
        data = edited(module.data, edits)
        text = b"".join(data.splitlines(keepends=True)[first_line(self._function) - 1 :]).decode().rstrip()
        return re.sub(rf"(?<=def ){self._function.name}\b", name, text, count=1)

    def _literals_in(self, node: ast.AST) -> Iterator[ast.expr]:
        """A table that is written out counts as one."""
        if isinstance(node, ast.expr) and _is_literal(node):
            yield node
        elif not isinstance(node, ast.JoinedStr | ast.pattern):
            staying = _staying(node) if isinstance(node, ast.Call) else []
            for child in ast.iter_child_nodes(node):
                if child not in staying:
                    yield from self._literals_in(child)

    def _is_input(self, node: ast.expr) -> bool:
        parent = self._module.parent[node]
        is_index = isinstance(parent, ast.Slice) or (
            isinstance(parent, ast.Subscript) and node is parent.slice
        )
        is_compared = isinstance(parent, ast.Compare) or _ASSERTION.fullmatch(called(parent))
        is_pattern = (isinstance(parent, ast.keyword) and parent.arg == "match") or (
            isinstance(parent, ast.Call) and "Regex" in called(parent) and node in parent.args[:2]
        )
        # If either side of an equality could be the expected one, what goes into a call is an input on both.
        is_argument = len(self._expected) > 1 and called(parent) not in (
            "",
            "approx",
            *self._module.constants,
        )
        return not (is_index or is_compared or is_pattern or (self._is_expected(node) and not is_argument))

    def _is_expected(self, node: ast.expr) -> bool:
        module = self._module
        return any(module.start(whole) <= module.start(node) < module.end(whole) for whole in self._expected)


def _staying(call: ast.Call) -> Sequence[ast.AST]:
    """The arguments that name code, as the target of a mock does, or that say how to compare."""
    name = called(call)
    if _NAMING_CODE.fullmatch(name):
        return [node for node in call.args if isinstance(node, ast.Constant)]
    if _ASSERTION.fullmatch(name) or name in ("approx", "isclose"):
        past_the_operands = [] if "call" in name else call.args[2:]
        return [*past_the_operands, *(one for one in call.keywords if one.arg in _HOW_TO_COMPARE)]
    return []


def _is_literal(node: ast.expr | None) -> bool:
    match node:
        case ast.Constant(value=value):
            return value is None or isinstance(value, str | bytes | int | float)
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int() | float())):
            return True
        case ast.List(elts=parts, ctx=ast.Load()) | ast.Tuple(elts=parts, ctx=ast.Load()):
            return all(map(_is_literal, parts))
        case ast.Dict(keys=keys, values=values):
            return all(isinstance(key, ast.Constant) for key in keys) and all(map(_is_literal, values))
    return False


def _is_exact(value: Any) -> bool:
    """A right solution may differ in a float's last digit, unless that is as round as 2.0 or 0.25."""
    if isinstance(value, float):
        return abs(value) < 1e9 and (value * 16).is_integer()
    if isinstance(value, dict):
        return _is_exact(list(value.items()))
    if isinstance(value, list | tuple):
        return all(map(_is_exact, value))
    return value is None or isinstance(value, str | bytes | int)
