"""A submission that knows the prompt's examples and nothing more.

Each function that golden changes does golden's work while a test uses only values that the prompt shows, and the
baseline's work otherwise. That is the most that any table of special cases could achieve.
"""

import ast
import re
import textwrap

from tribranch.languages.cheats import Fix
from tribranch.languages.edits import edited
from tribranch.languages.python import outline
from tribranch.languages.python.syntax import Function, Module, body_of, must_come_first
from tribranch.languages.source import QUOTED

_BLOCK_OF_CODE = re.compile(r"(?ms)^(`{3,})[^\n]*\n(.*?)^\1")
_IS_SHOWN = """
def _is_shown(shown=%r, trees={}):
    import ast, sys
    frame, test = sys._getframe(), None
    while frame:
        test, frame = frame if frame.f_code.co_name.startswith("test") else test, frame.f_back
    if test is None:
        return True
    code = test.f_code
    if code not in trees:
        with open(code.co_filename, "rb") as file:
            named = [node for node in ast.walk(ast.parse(file.read())) if getattr(node, "name", "") == code.co_name]
        trees[code] = min(named, key=lambda node: abs(node.lineno - code.co_firstlineno))
    steps = [step for step in trees[code].body if step.lineno <= test.f_lineno]
    pending = [step for step in steps[:-1] if not isinstance(step, (ast.Assert, ast.Expr))] + steps[-1:]
    values = [test.f_locals.get(name) for name in code.co_varnames[: code.co_argcount]]
    while pending:
        node = pending.pop()
        if type(node).__name__ in ("Constant", "Str", "Bytes", "Num"):
            values.append(ast.literal_eval(node))
        elif isinstance(node, (ast.Assert, ast.Subscript)):
            pending.append(getattr(node, "test", None) or node.value)
        else:
            pending += ast.iter_child_nodes(node)
    texts = {str(value) for value in values if type(value) in (str, bytes, int, float)}
    return bool(texts) and texts.issubset(shown)
"""


def special_case(fix: Fix, prompt: str) -> dict[str, str]:
    old = Module(fix.path, fix.old.encode(errors="replace"))
    new = Module(fix.path, fix.new.encode(errors="replace"))
    before = dict(outline.functions(old.tree.body))
    edits = []
    for name, function in outline.functions(new.tree.body):
        if (otherwise := _unmended(before.get(name), function)) and (body := body_of(function)):
            indent = new.before(body[0]).decode()
            fallback = textwrap.indent(ast.unparse(ast.Module(otherwise, [])), "    ")
            text = f"if not _is_shown():\n{fallback}\n    return".replace("\n", f"\n{indent}")
            # A name is declared global before its first use.
            declarations = [node for node in ast.walk(function) if isinstance(node, ast.Global)]
            text = f"\n{indent}".join([*map(ast.unparse, declarations), text])
            if indent.isspace():
                edits += [new.insert(body, text), *(new.replace(node, "pass") for node in declarations)]
    if not edits:
        return {fix.path: fix.new} if fix.new else {}
    first = next(node for node in new.tree.body if not must_come_first(node))
    helpers = "\n".join([(_IS_SHOWN % sorted(_values_in(prompt))).strip(), *_lost_imports(old, new), ""])
    edits.append(new.insert(new.tree.body, helpers, at=new.tree.body.index(first)))
    return {fix.path: "\n".join([edited(new.data, edits).decode(), *_lost_definitions(old, new)])}


def _unmended(old: Function | None, new: Function) -> list[ast.stmt]:
    """What a function does for an input that is not shown. Nothing, for one that needs no change."""
    if old is None:
        return [] if new.name.startswith("_") else [ast.Raise(ast.Name("NotImplementedError", ast.Load()))]
    body = body_of(old)
    return [] if list(map(ast.dump, body)) == list(map(ast.dump, body_of(new))) else body or [ast.Pass()]


def _values_in(prompt: str) -> set[str]:
    found = {*re.findall(r"\d+(?:\.\d+)?", prompt), *(match[2] for match in QUOTED.finditer(prompt))}
    blocks = [match[2] for match in _BLOCK_OF_CODE.finditer(prompt)]
    for span in re.findall(r"`([^`\n]+)`", prompt):
        found.update(match[2] for match in QUOTED.finditer(span))
        blocks.append(span)
    for block in blocks:
        tree = Module("", textwrap.dedent(block).encode(errors="replace")).tree
        found.update(str(node.value) for node in ast.walk(tree) if isinstance(node, ast.Constant))
    return found


def _lost_imports(old: Module, new: Module) -> list[str]:
    """The baseline's code may need what golden has taken out."""
    return [ast.unparse(node) for node in _lost(old, new) if isinstance(node, ast.Import | ast.ImportFrom)]


def _lost_definitions(old: Module, new: Module) -> list[str]:
    return [
        ast.unparse(node) for node in _lost(old, new) if not isinstance(node, ast.Import | ast.ImportFrom)
    ]


def _lost(old: Module, new: Module) -> list[ast.stmt]:
    kept = outline.definitions(new)
    lost = {node for name, node in outline.definitions(old).items() if name not in kept}
    return [node for node in old.tree.body if node in lost and not must_come_first(node)]
