"""Copies of a test function under longer names, so that each of its checks can have a twin in one run."""

import ast
import re
from collections.abc import Iterable, Mapping

from tribranch.languages.edits import Edit, edited
from tribranch.languages.python.syntax import Function, Module


def can_be_copied(module: Module, test: Function) -> bool:
    return module.is_utf8 and isinstance(module.parent[test], ast.Module | ast.ClassDef)


def holds(module: Module, test: Function, edit: Edit) -> bool:
    start, end = module.whole_lines(test, test)
    return edit.path == module.path and start <= edit.start and edit.end <= end


def copies(module: Module, test: Function, versions: Mapping[str, Iterable[Edit]]) -> Edit:
    start, end = module.whole_lines(test, test)
    name = re.compile(rb"def[\s\\]+[^\s(\[]+").search(module.data, module.start(test))
    assert name
    texts = []
    for suffix, edits in versions.items():
        renaming = Edit.of(module.path, name.end(), name.end(), suffix)
        moved = [
            edit.model_copy(update={"start": edit.start - start, "end": edit.end - start})
            for edit in (renaming, *edits)
        ]
        texts.append(edited(module.data[start:end], moved).decode().rstrip("\r\n") + module.newline)
    return Edit.of(module.path, start, end, module.newline.join(texts))
