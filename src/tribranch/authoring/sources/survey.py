"""A repository's tests on its sound code: which of them can be trusted, and which lines each one runs."""

import glob
import shlex
import threading
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from posixpath import basename
from typing import Literal

from tribranch import languages
from tribranch.authoring.job import Job
from tribranch.authoring.screening import what_failed
from tribranch.authoring.sources.history import under
from tribranch.authoring.traces import Traces, both_ways
from tribranch.base.logs import log
from tribranch.base.text import is_utf8, some
from tribranch.errors import SandboxError, TaskError, UsageError
from tribranch.inference.search import runtime_for
from tribranch.languages.conventions import ModuleSystem
from tribranch.languages.ecosystem import Commit
from tribranch.languages.language import Language
from tribranch.languages.runner import RunOptions
from tribranch.repo.tree import LINK
from tribranch.sandbox.process import run
from tribranch.sandbox.strain import KILLED
from tribranch.task.report import Report
from tribranch.task.suite import Suite
from tribranch.verify.guard import is_benchmark, repository_tests
from tribranch.verify.protection.split import Split
from tribranch.verify.steadiness import set_aside
from tribranch.verify.trial import Trial
from tribranch.verify.twins.written import MAX_FILE_BYTES, Written


class Survey:
    """The tests run three times, which shows the flaky ones."""

    def __init__(self, job: Job, ref: str, trace: Literal["lines", "cases"]) -> None:
        workspaces = job.workspaces
        stop = job.crew.stop
        workspaces.mirror.refresh()
        self.commit = commit = workspaces.mirror.resolve(ref)
        trees = workspaces.trees(commit, commit, commit)
        sound = Commit(workspaces.mirror, trees.test)
        self._is_test = Split(workspaces.mirror, trees.test).is_test
        found = _traced_tests(path for path in sound.tree if self._is_test(path) and not is_benchmark(path))
        if found is None:
            raise UsageError(
                "This needs Python tests, such as tests/test_x.py, "
                f"and {workspaces.mirror.name} has none at {commit[:10]}."
            )
        language, self._modules, files = found
        suite = Suite(
            test_files=tuple(files),
            test_command=job.test_command or language.usual_command(sound, "", files) or "",
            timeout=job.timeout,
            # With no fix to tell by, a lone module that only the tests import would be taken for their helper.
            unprotect=tuple(map(glob.escape, filter(self.is_source, sound.tree))),
        )
        runtime = runtime_for(workspaces, trees, None, [suite], stop)
        by_name = Trial(workspaces.of(workspaces.repo, runtime), trees, suite, stop)
        files = list(filter(self._is_test, repository_tests(by_name))) or files
        self.trial = by_name.with_suite(suite.model_copy(update={"test_files": tuple(files)}))
        self.plain = plain = self._run(RunOptions())
        """A run that is not traced."""
        self.report, backwards = both_ways(self._run, RunOptions(trace=trace, observe=True))
        aside = set_aside(self.trial, [self.report, plain, backwards])
        self.aside = aside.names
        self.sound = self.report.passed - aside.tests
        self.written = Written(self.trial, self.report)
        self.is_in_order = list(plain.results) == list(self.report.results)
        """Whether the tests run in the same order each time."""
        traced = self.sound if trace == "cases" else set(map(self.trial.runner.family, self.sound))
        self.traces = Traces(self.report, backwards, traced)
        if self.aside:
            log.warning(f"Set aside, as failing or unsteady before any change: {some(list(self.aside))}.")

    def _run(self, options: RunOptions) -> Report:
        report = self.trial.run(self.trial.golden.changes, options=options)
        if report.broken or not report.having("passed"):
            raise TaskError(f"The repository's own tests do not run. {what_failed(report)}")
        if options.trace and not report.traced:
            raise UsageError("Only pytest and unittest can be followed. Give another --test-command.")
        return report

    def is_source(self, path: str) -> bool:
        modules = self._modules
        return modules.is_source(path) and not modules.is_tooling(path) and not self._is_test(path)

    def source_files(self, within: Sequence[str]) -> list[str]:
        """The source files that the tests run, except those with a second copy that would give the answer away."""
        tree = self.trial.workspaces.mirror.tree(self.trial.trees.baseline)
        reached = self.report.reach.keys() & tree.keys()
        paths = sorted(filter(self.is_source, reached.difference(self.report.plugins)))
        paths = [path for path in paths if not within or any(under(path, top) for top in within)]
        paths = [path for path in paths if is_utf8(self.written.content(path))]
        same = Counter((basename(path), entry) for path, entry in tree.items())
        copied = {path for path in paths if same[basename(path), tree[path]] > 1}
        copied |= self._modules.compiled_in(tree, paths)
        copied |= self._installed(paths)
        if copied:
            log.warning(f"Left alone, since the sandbox holds a second copy of each: {some(sorted(copied))}.")
        return [path for path in paths if path not in copied]

    @cached_property
    def texts(self) -> dict[str, str]:
        """Each file of the repository that holds text."""
        snapshot = self.trial.workspaces.snapshot(self.trial.trees.baseline)
        found = {}
        for path, entry in self.written.paths.items():
            file = snapshot.tree / path
            if entry.mode != LINK and file.is_file() and file.stat().st_size <= MAX_FILE_BYTES:
                found[path] = file.read_text("utf-8", errors="replace")
        return {path: text for path, text in found.items() if "\0" not in text}

    @cached_property
    def lines_run(self) -> int:
        """How many lines of code lie in the functions that the tests run."""
        total = 0
        for source in map(
            self.written.source, filter(self.is_source, self.report.reach.keys() & self.texts.keys())
        ):
            for stub in filter(None, map(source.stub, source.definitions())):
                if self.report.running(source.path, stub.lines):
                    total += len(source.lines_of_code.keys() & stub.lines)
        return total

    def _installed(self, paths: list[str]) -> set[str]:
        names = {self._modules.installed_as(path): path for path in paths}
        script = (
            f"{self._modules.installed_folders} | while read -r folder; do "
            f'for name in {shlex.join(names)}; do [ -f "$folder/$name" ] && echo "$name"; done; done; '
            'for status in "${PIPESTATUS[@]}"; do ((status > 128)) && exit $status; done'
        )
        with self.trial.workspaces.open(self.trial.trees.baseline, "tests", threading.Event()) as workspace:
            found = run(workspace.sandbox, ["/bin/bash", "-s"], stdin=script.encode(), timeout=120)
        if found.status is None or found.status in KILLED:
            raise SandboxError("The search for installed copies of the source was cut short. Try again.")
        return {names[name] for name in found.stdout.text().splitlines() if name in names}


def _traced_tests(paths: Iterable[str]) -> tuple[Language, ModuleSystem, list[str]] | None:
    """Of the languages whose tests can be traced, the one that has most files of them."""
    for language, files in languages.runnable(paths).items():
        if language.is_traced and language.conventions.modules:
            return language, language.conventions.modules, files
    return None
