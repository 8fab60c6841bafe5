"""Taking the tests that expose a bug out of their files, and leaving no gap where they stood."""

import ast
import re

from tribranch.repo.tree import Changes, File
from tribranch.verify.twins.python_source import Function, Source, lines_of
from tribranch.verify.twins.written import Written


def without(written: Written, tests: list[str]) -> Changes | None:
    """The test files with these tests cut out. None if one is not a function of its own, such as a doctest."""
    places: dict[str, set[range]] = {}
    for test in tests:
        match written.of(test):
            case [at] if at.name and written.protection.covers(at.path):
                places.setdefault(at.path, set()).add(at.lines)
            case _:
                return None
    changes: Changes = {}
    for path, wanted in places.items():
        source = written.source(path)
        nodes = {node for named in source.functions.values() for node in named if lines_of(node) in wanted}
        if (data := _cut(source, nodes)) is None:
            return None
        changes[path] = File(written.read(path).mode, data)
    return changes


def _cut(source: Source, functions: set[Function]) -> bytes | None:
    """A class that is left empty goes too, unless something else names it."""
    gone: set[ast.stmt] = {*functions}
    for owner in {source.parent[function] for function in functions} - {source.tree}:
        if isinstance(owner, ast.ClassDef) and gone.issuperset(owner.body):
            if len(re.findall(rb"\b%s\b" % owner.name.encode(), source.data)) > 1:
                return None
            gone = gone - {*owner.body} | {owner}
    data, kept_from = b"", 0
    for start, end in sorted(map(source.with_blank_lines, gone)):
        data, kept_from = data + source.data[kept_from : max(start, kept_from)], max(end, kept_from)
    data += source.data[kept_from:]
    # Two cuts that meet at the top of a class, or at the file's end, leave the blank lines that lay between them.
    data = re.sub(
        rb"(?m)^(class .*:\r?\n)\s*\n", lambda found: found[0] if found[0] in source.data else found[1], data
    )
    if not data.strip():
        return b""
    data = data.rstrip() + source.newline.encode()
    return data if Source(source.path, data).tree.body else None
