"""Golden's changes to the source, line by line, and what they become with a part taken away."""

import ast
import re
from collections.abc import Callable
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cached_property
from pathlib import PurePosixPath

from tribranch.base import syntax
from tribranch.repo.mirror import Mirror
from tribranch.repo.tree import LINK, File, differing
from tribranch.task.task import Trees
from tribranch.verify.conventions import COMMENT_MARKS, is_code
from tribranch.verify.report import Report
from tribranch.verify.trial import Trial
from tribranch.verify.twins.python_source import Function, Source, lines_of

_MAX_LINES = 20_000
_DEFINITION = re.compile(
    r"\b(?:def|class|fn|func(?: *\([^()]*\))?|function\*?|const|let|var"
    r"|type|struct|enum|trait|mod|static|pub) +(?=(\w+))"
    r"|^\s*(?:self\.|this\.|exports\.|module\.exports\.)?(\w+) *(?::[^=]*)?(?:=[^=]|:|\(.*\) *\{)"
    r"|^\t([A-Z]\w*) +[\w*\[]"
)
_FUNCTION = re.compile(r"\s*(?:[\w()]+ )*(?:fn|func(?: \([^()]*\))?|function\*?) +(\w+)")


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
    def removed(self) -> list[str]:
        return [line for hunk in self.hunks for line in hunk.removed]

    @cached_property
    def added_at(self) -> set[int]:
        """The numbers of the added lines, counted from 1."""
        return {hunk.start + 1 + step for hunk in self.hunks for step in range(len(hunk.added))}

    @cached_property
    def before(self) -> Source:
        """The old file as Python. In another language, it holds nothing."""
        return Source(self.path, self.file(self.old).data * self.path.endswith(".py"))

    @cached_property
    def after(self) -> Source:
        return Source(self.path, self.file(self.new).data * self.path.endswith(".py"))

    def place_of(self, hunk: Hunk) -> str:
        """The function or class that a hunk lies in, such as `Ledger.refund`. Outside one, nothing."""
        lines = [n for n, line in enumerate(hunk.added, hunk.start + 1) if line.strip()] or [hunk.start]
        if not self.path.endswith(".py"):
            headers = (_FUNCTION.match(line) for line in reversed(self.new[: lines[0]]))
            return next((header[1] for header in headers if header), "")
        names, body = [], self.after.tree.body
        while found := [
            n for n in body if isinstance(n, Function | ast.ClassDef) and lines[0] in lines_of(n)
        ]:
            names.append(found[0].name)
            body = found[0].body if isinstance(found[0], ast.ClassDef) else []
        return ".".join(names)

    @property
    def defined(self) -> set[str]:
        """Names that the added lines seem to define, in any of our languages: also parameters and a new module."""
        lines = [line[:500] for line in self.added]
        names = {name for line in lines for groups in _DEFINITION.findall(line) for name in groups}
        signatures = " ".join(line for line in lines if line.lstrip().startswith(("def ", "async def ")))
        names |= set(re.findall(r"[(,] *\**(\w+)", signatures))
        return names | (set() if self.old else set(PurePosixPath(self.path).with_suffix("").parts))

    def code_in(self, lines: list[str]) -> list[str]:
        """These lines less their strings and comments, and less those that then hold nothing."""
        prose = rf"""(["'`]).*?\1|{re.escape(self.comment_mark)}.*"""
        return [code for line in lines if (code := re.sub(prose, "", line[:500]).strip())]

    def file(self, lines: list[str]) -> File:
        return File(self.mode, "".join(lines).encode(errors="surrogateescape"))

    def replacing(self, pattern: str, text: str) -> File:
        """The new file, with a change in each added line."""
        lines = enumerate(self.new, 1)
        return self.file([re.sub(pattern, text, line) if n in self.added_at else line for n, line in lines])

    def without(self, *hunks: Hunk) -> list[str]:
        lines = list(self.new)
        for hunk in reversed(hunks):
            lines[hunk.start : hunk.start + len(hunk.added)] = hunk.removed
        return lines

    @cached_property
    def _code(self) -> str:
        return _python_code("".join(self.new))

    def is_prose(self, hunk: Hunk) -> bool:
        """Whether a hunk changes only comments, docstrings or blank lines."""
        if self.path.endswith(".py"):
            return _python_code("".join(self.without(hunk))) == self._code
        return all(re.match(r"\s*($|//|/\*|\* |\*/|# )", line) for line in (*hunk.removed, *hunk.added))


def fixed_files(trial: Trial) -> list[FixedFile]:
    """The code that golden adds or changes, apart from what is protected."""
    covers = trial.protection(Report()).covers
    return changed_files(
        trial.workspaces.mirror, trial.trees, lambda path: is_code(path) and not covers(path)
    )


def changed_files(mirror: Mirror, trees: Trees, is_wanted: Callable[[str], bool]) -> list[FixedFile]:
    """What golden makes of these files. One that it deletes has no new lines."""
    baseline, golden = mirror.tree(trees.baseline), mirror.tree(trees.golden)
    paths = sorted(filter(is_wanted, differing(baseline, golden)))
    old, new = (
        mirror.read({path: tree[path] for path in paths if path in tree}) for tree in (baseline, golden)
    )
    modes = {path: file.mode for path, file in (old | new).items()}
    return [
        FixedFile(path, modes[path], _lines(old.get(path)), _lines(new.get(path)))
        for path in paths
        if modes[path] != LINK
    ]


def _lines(file: File | None) -> list[str]:
    return re.findall(r"[^\n]*\n|[^\n]+", file.data.decode(errors="surrogateescape")) if file else []


def _python_code(source: str) -> str:
    try:
        tree = syntax.parse(source)
    except (SyntaxError, ValueError):
        return source
    for node in ast.walk(tree):
        if isinstance(body := getattr(node, "body", None), list):
            body[:] = [s for s in body if not (isinstance(s, ast.Expr) and isinstance(s.value, ast.Constant))]
    return ast.dump(tree)
