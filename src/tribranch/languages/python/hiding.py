"""Taking tests out of their file, and leaving no gap where they stood."""

import ast
import re

from tribranch.languages.python.syntax import Function, Module

_GAP_UNDER_A_CLASS = re.compile(rb"(?m)^(class .*:\r?\n)\s*\n")


def without(module: Module, tests: set[Function]) -> bytes | None:
    """None if what is left would not be sound."""
    if (gone := _with_emptied_classes(module, tests)) is None:
        return None
    data = b""
    kept_from = 0
    for start, end in sorted(map(module.with_blank_lines, gone)):
        data += module.data[kept_from:start]
        kept_from = max(end, kept_from)
    data += module.data[kept_from:]
    # Two cuts that meet at the top of a class, or at the file's end, leave the blank lines that lay between them.
    data = _GAP_UNDER_A_CLASS.sub(lambda gap: gap[0] if gap[0] in module.data else gap[1], data)
    if not data.strip():
        return b""
    data = data.rstrip() + module.newline.encode()
    return data if Module(module.path, data).tree.body else None


def _with_emptied_classes(module: Module, tests: set[Function]) -> set[ast.stmt] | None:
    """A class that is left empty goes too. None if something else names it."""
    gone: set[ast.stmt] = {*tests}
    for owner in {module.parent[test] for test in tests}:
        if isinstance(owner, ast.ClassDef) and gone.issuperset(owner.body):
            if len(re.findall(rb"\b%s\b" % owner.name.encode(), module.data)) > 1:
                return None
            gone.difference_update(owner.body)
            gone.add(owner)
    return gone
