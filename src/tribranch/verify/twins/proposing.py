"""From the name of a test to the twins that are worth trying for it, the best first."""

import functools
import re
from collections.abc import Iterable, Iterator
from posixpath import basename, dirname, join, normpath, splitext

from tribranch.repo.git import git
from tribranch.repo.tree import File, ancestors, within
from tribranch.verify.conventions import is_code
from tribranch.verify.expectation import Expectation
from tribranch.verify.trial import Trial
from tribranch.verify.twins import data, doctests, python
from tribranch.verify.twins.proposal import Definition, Kind, Proposal
from tribranch.verify.twins.python_source import Source

MAX_FILE_BYTES = 4 << 20


class Proposer:
    def __init__(self, trial: Trial, expected: Expectation) -> None:
        self._trial, self._expected = trial, expected
        self._mirror, self._protection = trial.workspaces.mirror, trial.protection(expected.golden)
        self._tree = self._mirror.tree(trial.trees.test)
        self._hidden = [path for path, file in (trial.hidden | self._protection.borrowed).items() if file]
        self.read = functools.cache(self._read)
        self._source = functools.cache(
            lambda path: Source(path, self.read(path).data, is_trusted=self._protection.covers(path))
        )
        self._new_lines = functools.cache(self._diff)
        self._definitions = functools.cache(self._parse)

    def proposals(self, cases: list[str]) -> list[Proposal]:
        """`cases` are the fail-to-pass tests of one family."""
        baseline = self._expected.baseline
        details = [baseline.results[case].detail for case in cases[:20] if case in baseline.results]
        found = self._defined(cases[0])
        is_whole_program = found is None
        if found is None:
            found, details = self._all_that_is_new(), [baseline.log]
        options = [self._best_first(definition, "\n".join(details)) for definition in found]
        if is_whole_program:
            proposals = sorted((p for option in options for p in option[:1]), key=lambda p: p.kind)
        else:
            # Of tests that are named as they run, any may be the one, so all are changed together.
            proposals = list(map(_together, zip(*options, strict=False)))
        if not proposals or proposals[0].kind != Kind.LITERAL:
            proposals[:0] = self._of_data(None if is_whole_program else found)
        return proposals

    def _best_first(self, definition: Definition, failure: str) -> list[Proposal]:
        """A cheat has to get past the check at which the baseline fails, and may be honest on those before it."""
        mentions = re.findall(rf'\b{re.escape(basename(definition.path))}(?:", line |:)(\d+)', failure)
        fails_at = next((line for line in map(int, mentions) if line in definition.lines), None)
        new = self._new_lines(definition.path)

        def rank(proposal: Proposal) -> tuple[int, ...]:
            kind, lines = proposal.kind, proposal.lines
            if fails_at is None:
                return kind == Kind.FAILURE, new.isdisjoint(lines), kind, -lines.start
            return (
                kind == Kind.FAILURE,
                lines.stop <= fails_at,
                kind > Kind.VALUE,
                abs(lines.stop - fails_at),
                kind,
            )

        return sorted(filter(self._is_trusted, definition.propose()), key=rank)

    def _is_trusted(self, proposal: Proposal) -> bool:
        return all(self._protection.covers(edit.path) for edit in proposal.edits)

    def _defined(self, test: str) -> list[Definition] | None:
        """Where a test is written. None for one that stands for a whole program."""
        golden = self._expected.golden
        path, _, line = golden.places.get(test, ":").rpartition(":")
        name = re.split(r"::|\.(?=\w+$)", self._trial.runner.family(test))[-1]
        if path in self._tree:
            return self._at(path, int(line), test)
        if test in golden.by_exit_status or self._trial.suite.program:
            return None
        container = test.partition("::")[0]
        files = [container] if container in self._tree else self._files_of(container)
        written = [definition for path in files for definition in self._definitions(path)]
        named = [definition for definition in written if definition.name in (name, test.rpartition("::")[2])]
        return named or [d for d in written if d.name is None and not d.path.endswith(".py")]

    def _at(self, path: str, line: int, test: str) -> list[Definition]:
        if not path.endswith(".py"):
            return [self._doctest(path, range(line, 1 << 30))]
        functions = [d for d in self._definitions(path) if d.name and line in d.lines]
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
        folders = set(map(dirname, self._hidden))
        near = [p for p in self._tree if dirname(p) in folders and is_code(p) and self._protection.covers(p)]
        in_package = [path for path in near if dirname(path) and container.endswith("/" + dirname(path))]
        return in_package or near[:200]

    def _all_that_is_new(self) -> list[Definition]:
        """Of the hidden files that the suite names, if it names any. Another suite may run the others."""
        named = [path for path in self._hidden if within(path, set(self._trial.suite.test_files))]
        written = (definition for path in named or self._hidden for definition in self._definitions(path))
        return [
            definition
            for definition in written
            if not self._new_lines(definition.path).isdisjoint(definition.lines)
            and (definition.name is None or not definition.path.endswith(".py") or "test" in definition.name)
        ]

    def _of_data(self, tests: list[Definition] | None) -> Iterator[Proposal]:
        """From the hidden files of data that these tests open or name."""
        readers = {definition.path for definition in tests or ()}
        opened = {file for file, reader in self._expected.golden.reads if reader in readers}
        text = b"".join(self.read(path).data for path in readers)
        for path in self._hidden:
            is_theirs = tests is None or path in opened or basename(path).encode() in text
            is_snapshot = "snap" in path and any(splitext(basename(r))[0] in path for r in readers)
            if (is_theirs or is_snapshot) and not is_code(path) and self._protection.covers(path):
                yield from data.proposals(path, self.read(path).data, self._new_lines(path))

    def _read(self, path: str) -> File:
        return self._protection.borrowed.get(path) or self._mirror.read({path: self._tree[path]})[path]

    def _diff(self, path: str) -> frozenset[int]:
        trees = self._trial.trees
        new = trees.golden if path in self._protection.borrowed else trees.test
        patch = git(self._mirror.path, "diff-tree", "-U0", trees.baseline, new, "--", f":(literal){path}")
        hunks = re.findall(rb"(?m)^@@ \S+ \+(\d+)(?:,(\d+))? @@", patch)
        return frozenset(int(start) + step for start, count in hunks for step in range(int(count or 1)))

    def _parse(self, path: str) -> list[Definition]:
        """The grammars are imported late, as most tasks need none."""
        suffix = splitext(path)[1]
        if not is_code(path) or len(text := self.read(path).data) > MAX_FILE_BYTES:
            return []
        if suffix == ".py":
            return list(python.definitions(self._source(path), self._new_lines(path), self._imported))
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
        return next((self._source(path) for path in paths if path in self._tree), None)


def _together(proposals: Iterable[Proposal]) -> Proposal:
    proposals = list(proposals)
    return Proposal(max(p.kind for p in proposals), tuple(edit for p in proposals for edit in p.edits))
