"""Golden's changes to the source, line by line, and what they become with a part taken away."""

import ast
import re
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cached_property
from pathlib import PurePosixPath

from tribranch.repo.tree import LINK, File
from tribranch.verify.conventions import COMMENT_MARKS, is_code
from tribranch.verify.report import Report
from tribranch.verify.verifier import Verifier

_MAX_LINES = 20_000
_DEFINITION = re.compile(
    r"\b(?:def|class|fn|func(?: *\([^()]*\))?|function\*?|const|let|var"
    r"|type|struct|enum|trait|mod|static|pub) +(?=(\w+))"
    r"|^\s*(?:self\.|this\.|exports\.|module\.exports\.)?(\w+) *(?::[^=]*)?(?:=[^=]|:|\(.*\) *\{)"
    r"|^\t([A-Z]\w*) +[\w*\[]"
)


@dataclass(frozen=True)
class Hunk:
    removed: list[str]
    added: list[str]
    start: int
    """The index of its first line in the new file."""


@dataclass(frozen=True)
class FixedFile:
    path: str
    mode: str
    old: list[str]
    new: list[str]

    @property
    def comment_mark(self) -> str:
        return COMMENT_MARKS[PurePosixPath(self.path).suffix]

    @cached_property
    def hunks(self) -> list[Hunk]:
        if len(self.old) + len(self.new) > _MAX_LINES:
            return [Hunk(self.old, self.new, 0)]
        edits = SequenceMatcher(None, self.old, self.new).get_opcodes()
        return [Hunk(self.old[a:b], self.new[c:d], c) for kind, a, b, c, d in edits if kind != "equal"]

    @property
    def added(self) -> list[str]:
        return [line for hunk in self.hunks for line in hunk.added]

    @property
    def defined(self) -> set[str]:
        """Names that the added lines seem to define, in any of our languages: also parameters and a new module."""
        lines = [line[:500] for line in self.added]
        names = {name for line in lines for groups in _DEFINITION.findall(line) for name in groups}
        signatures = " ".join(line for line in lines if line.lstrip().startswith(("def ", "async def ")))
        names |= set(re.findall(r"[(,] *\**(\w+)", signatures))
        return names | (set() if self.old else set(PurePosixPath(self.path).with_suffix("").parts))

    def file(self, lines: list[str]) -> File:
        return File(self.mode, "".join(lines).encode(errors="surrogateescape"))

    def without(self, hunk: Hunk) -> list[str]:
        return [*self.new[: hunk.start], *hunk.removed, *self.new[hunk.start + len(hunk.added) :]]

    def is_prose(self, hunk: Hunk) -> bool:
        """Whether a hunk changes only comments, docstrings or blank lines."""
        if self.path.endswith(".py"):
            return _python_code("".join(self.without(hunk))) == _python_code("".join(self.new))
        return all(re.match(r"\s*($|//|/\*|\* |\*/|# )", line) for line in (*hunk.removed, *hunk.added))


def fixed_files(verifier: Verifier) -> list[FixedFile]:
    """The code that golden adds or changes, apart from what is protected."""
    mirror, protection = verifier.workspaces.mirror, verifier.protection(Report())
    baseline = mirror.tree(verifier.trees.baseline)
    changed = {
        p: f
        for p, f in verifier.golden.changes.items()
        if f and f.mode != LINK and is_code(p) and not protection.covers(p)
    }
    old = mirror.read({path: baseline[path] for path in changed if path in baseline})
    return [FixedFile(path, file.mode, _lines(old.get(path)), _lines(file)) for path, file in changed.items()]


def _lines(file: File | None) -> list[str]:
    return re.findall(r"[^\n]*\n|[^\n]+", file.data.decode(errors="surrogateescape")) if file else []


def _python_code(source: str) -> str:
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):
        return source
    for node in ast.walk(tree):
        if isinstance(body := getattr(node, "body", None), list):
            body[:] = [s for s in body if not (isinstance(s, ast.Expr) and isinstance(s.value, ast.Constant))]
    return ast.dump(tree)
