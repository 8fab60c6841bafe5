"""What is known of a task once its tests have run. Its prompt is written from this, and audited against it."""

import ast
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from tribranch.repo.git import git
from tribranch.verify.expectation import Expectation
from tribranch.verify.fix import FixedFile, fixed_files
from tribranch.verify.trial import Trial
from tribranch.verify.twins.proposal import Definition
from tribranch.verify.twins.python_source import Source, lines_of
from tribranch.verify.twins.written import Written

WORD = re.compile(r"[^\W\d]\w*")
QUOTED = re.compile(r"""(["'`])((?:\\.|(?!\1)[^\\\n]){1,500})\1""")


@dataclass(frozen=True)
class Failing:
    """A test function with its fail-to-pass cases."""

    family: str
    cases: list[str]
    definition: Definition | None


class Evidence:
    def __init__(self, trial: Trial, expected: Expectation) -> None:
        self.trial, self.expected, self.mirror = trial, expected, trial.workspaces.mirror
        self.written = Written(trial, expected.golden)

    @cached_property
    def fix(self) -> list[FixedFile]:
        return fixed_files(self.trial)

    @cached_property
    def failing(self) -> list[Failing]:
        """Older tests that only fail to load tell nothing, and are left out."""
        older, cases = {*self.expected.baseline.unchanged}, defaultdict(list)
        for test in [t for t in self.expected.fail_to_pass if t not in older] or self.expected.fail_to_pass:
            cases[self.trial.runner.family(test)].append(test)
        found = ((family, tests, self.written.of(tests[0]) or []) for family, tests in cases.items())
        return [Failing(family, tests, at[0] if len(at) == 1 else None) for family, tests, at in found]

    def detail(self, test: str) -> str:
        """How a test fails on the baseline."""
        return self.expected.baseline.result(test, self.expected.golden).detail

    def docstring(self, failing: Failing) -> str:
        """The first paragraph of a Python test's, on one line."""
        if not (at := failing.definition) or not at.path.endswith(".py"):
            return ""
        functions = self.written.source(at.path).functions.get(at.name or "", ())
        text = next((ast.get_docstring(f) or "" for f in functions if f.lineno in at.lines), "")
        return re.sub(r"\(?(#\d+|https?://\S+)\)?", "", " ".join(text.partition("\n\n")[0].split())).strip()

    @cached_property
    def _telling_lines(self) -> dict[str, set[int]]:
        """The lines of the tests that are new, or belong to a test that fails."""
        lines = defaultdict(set, {path: {*self.written.new_lines(path)} for path in self.written.hidden})
        for failing in self.failing:
            if (at := failing.definition) and len(at.lines) < 10_000:
                lines[at.path].update(at.lines)
        return {path: wanted - self._prose(path) for path, wanted in lines.items()}

    def _prose(self, path: str) -> set[int]:
        """A test's comments and docstring may speak of golden's insides, and need none of them."""
        if not path.endswith(".py"):
            return set()
        source = self.written.source(path)
        texts = (n for n in source.parent if isinstance(n, ast.Expr) and isinstance(n.value, ast.Constant))
        comments = {
            n for n, line in enumerate(source.data.splitlines(), 1) if line.lstrip().startswith(b"# ")
        }
        return comments.union(*(lines_of(node) for node in texts if b">>> " not in source.text(node)))

    @cached_property
    def test_text(self) -> str:
        files = ((self.written.read(path).data, wanted) for path, wanted in self._telling_lines.items())
        lines = (line for data, wanted in files for n, line in enumerate(data.splitlines(), 1) if n in wanted)
        return b"\n".join(lines).decode(errors="replace")

    @cached_property
    def test_words(self) -> set[str]:
        return set(WORD.findall(self.test_text))

    @cached_property
    def test_strings(self) -> set[str]:
        """A pattern is read as the text that it matches. In a file of data, every line counts."""
        found = {match[2] for match in QUOTED.finditer(self.test_text)}
        for path, wanted in self._telling_lines.items():
            if path.endswith(".py"):
                found |= {text for node, text in strings(self.written.source(path)) if node.lineno in wanted}
            elif not self.written.definitions(path):
                lines = self.written.read(path).data.decode(errors="replace").splitlines()
                found |= {line for number, line in enumerate(lines, 1) if number in wanted}
        return found | {re.sub(r"\\(\W)|^\^|\$$", r"\1", text) for text in found}

    def in_baseline(self, texts: Iterable[str], *, as_words: bool = True) -> set[str]:
        """Those of these texts that some file of the baseline holds."""
        if not (patterns := "\n".join(text for text in texts if text.isprintable())):
            return set()
        options = ("-hoIF" + ("w" if as_words else ""), "-f", "-", self.trial.trees.baseline)
        found = git(self.mirror.path, "grep", *options, stdin=patterns.encode(), allow=1)
        return set(found.decode(errors="replace").split("\n"))


def strings(source: Source) -> Iterable[tuple[ast.expr, str]]:
    """The strings of a Python file, docstrings apart. An f-string keeps its fields, as `{name}`."""
    for node, parent in source.parent.items():
        if isinstance(parent, ast.Expr | ast.JoinedStr | ast.FormattedValue):
            continue
        if isinstance(node, ast.JoinedStr):
            yield node, "".join(map(_part_of_format, node.values))
        elif isinstance(node, ast.Constant) and isinstance(node.value, str | bytes):
            yield node, node.value if isinstance(node.value, str) else node.value.decode(errors="replace")


def _part_of_format(node: ast.expr) -> str:
    if not isinstance(node, ast.FormattedValue):
        return str(getattr(node, "value", ""))
    word: str = (WORD.findall(ast.unparse(node.value)) or [""])[-1]
    return "{" + word + ("!r" if node.conversion == ord("r") else "") + "}"
