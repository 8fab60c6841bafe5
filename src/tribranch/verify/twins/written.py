"""Where each test of a task is written, and which lines of it are new."""

import functools
import re
from posixpath import dirname, join, normpath, splitext

from tribranch.repo.git import git
from tribranch.repo.tree import File, ancestors, within
from tribranch.verify.conventions import is_code
from tribranch.verify.report import Report
from tribranch.verify.trial import Trial
from tribranch.verify.twins import doctests, python
from tribranch.verify.twins.proposal import Definition
from tribranch.verify.twins.python_source import Source

MAX_FILE_BYTES = 4 << 20


class Written:
    def __init__(self, trial: Trial, golden: Report) -> None:
        self._trial, self._golden = trial, golden
        self._mirror, self.protection = trial.workspaces.mirror, trial.protection(golden)
        self._tree = self._mirror.tree(trial.trees.test)
        self.hidden = [path for path, file in (trial.hidden | self.protection.borrowed).items() if file]
        self.read = functools.cache(self._read)
        self.source = functools.cache(
            lambda path: Source(path, self.read(path).data, is_trusted=self.protection.covers(path))
        )
        self.new_lines = functools.cache(self._diff)
        self.definitions = functools.cache(self._parse)

    def is_unchanged(self, test: str) -> bool:
        """Whether the baseline has this test, word for word."""
        found = self.of(test) or ()
        return bool(found) and all(self.new_lines(one.path).isdisjoint(one.lines) for one in found)

    def of(self, test: str) -> list[Definition] | None:
        """Where a test is written. None for one that stands for a whole program."""
        golden = self._golden
        path, _, line = golden.places.get(test, ":").rpartition(":")
        name = re.split(r"::|\.(?=\w+$)", self._trial.runner.family(test))[-1]
        if path in self._tree:
            return self._at(path, int(line), test)
        if test in golden.by_exit_status or self._trial.suite.program:
            return None
        container = test.partition("::")[0]
        files = [container] if container in self._tree else self._files_of(container)
        written = [definition for path in files for definition in self.definitions(path)]
        named = [definition for definition in written if definition.name in (name, test.rpartition("::")[2])]
        return named or [d for d in written if d.name is None and not d.path.endswith(".py")]

    def _at(self, path: str, line: int, test: str) -> list[Definition]:
        if not path.endswith(".py"):
            return [self._doctest(path, range(line, 1 << 30))]
        functions = [d for d in self.definitions(path) if line in d.lines and d.name]
        starting = [definition for definition in functions if definition.lines.start == line]
        if not starting and b">>> " in (text := self.read(path).data):
            ends = [
                n for n, row in enumerate(text.splitlines(), 1) if n > line and re.search(rb"\"{3}|'{3}", row)
            ]
            if re.search(r"::\w+(\.\w+)*$", test) and ends:
                return [self._doctest(path, range(line, ends[0]))]
        return starting or sorted(functions, key=lambda definition: len(definition.lines))[:1]

    def _doctest(self, path: str, lines: range) -> Definition:
        return Definition(path, None, lines, lambda: doctests.proposals(path, self.read(path).data, lines))

    def _files_of(self, container: str) -> list[str]:
        """Go names a test by its package, and other reports by less. So look at the hidden files, then beside them."""
        folders = set(map(dirname, self.hidden))
        near = [p for p in self._tree if dirname(p) in folders and is_code(p) and self.protection.covers(p)]
        in_package = [path for path in near if dirname(path) and container.endswith("/" + dirname(path))]
        return in_package or near[:200]

    def all_that_is_new(self) -> list[Definition]:
        """Of the hidden files that the suite names, if it names any. Another suite may run the others."""
        named = [path for path in self.hidden if within(path, set(self._trial.suite.test_files))]
        written = (definition for path in named or self.hidden for definition in self.definitions(path))
        return [
            definition
            for definition in written
            if not self.new_lines(definition.path).isdisjoint(definition.lines)
            and (definition.name is None or not definition.path.endswith(".py") or "test" in definition.name)
        ]

    def _read(self, path: str) -> File:
        return self.protection.borrowed.get(path) or self._mirror.read({path: self._tree[path]})[path]

    def _diff(self, path: str) -> frozenset[int]:
        trees = self._trial.trees
        new = trees.golden if path in self.protection.borrowed else trees.test
        patch = git(self._mirror.path, "diff-tree", "-U0", trees.baseline, new, "--", f":(literal){path}")
        hunks = re.findall(rb"(?m)^@@ \S+ \+(\d+)(?:,(\d+))? @@", patch)
        return frozenset(int(start) + step for start, count in hunks for step in range(int(count or 1)))

    def _parse(self, path: str) -> list[Definition]:
        """The grammars are imported late, as most tasks need none."""
        suffix = splitext(path)[1]
        if not is_code(path) or len(text := self.read(path).data) > MAX_FILE_BYTES:
            return []
        if suffix == ".py":
            return list(python.definitions(self.source(path), self.new_lines(path), self._imported))
        from tribranch.verify.twins import go, javascript, rust

        kinds = {".go": go.GoFile, ".rs": rust.RustFile}
        kinds |= dict.fromkeys((".js", ".mjs", ".cjs", ".jsx", ".tsx"), javascript.JavaScriptFile)
        kinds |= dict.fromkeys((".ts", ".mts", ".cts"), javascript.TypeScriptFile)
        return list(kinds[suffix](path, text).definitions()) if suffix in kinds else []

    def _imported(self, source: Source, name: str) -> Source | None:
        dotted = source.imports[name]
        module = dotted.lstrip(".").replace(".", "/")
        dots = len(dotted) - len(dotted.lstrip("."))
        roots = [join(source.path, *[".."] * dots)] if dots else [*ancestors(source.path), "", "src"]
        stems = (normpath(join(root, stem)) for stem in (module, dirname(module)) for root in roots)
        paths = (stem + ending for stem in stems for ending in (".py", "/__init__.py"))
        return next((self.source(path) for path in paths if path in self._tree), None)
