"""A repository's tests on its sound code: which of them can be trusted, and which lines each one runs."""

import glob
import shlex
import threading
from collections import Counter
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from posixpath import basename

from tribranch import languages
from tribranch.authoring.screening import what_failed
from tribranch.base.logs import log
from tribranch.base.text import some
from tribranch.errors import SandboxError, TaskError, UsageError
from tribranch.inference.search import runtime_for
from tribranch.languages.conventions import ModuleSystem
from tribranch.languages.ecosystem import Commit
from tribranch.languages.language import Language
from tribranch.languages.runner import RunOptions
from tribranch.sandbox.process import run
from tribranch.sandbox.strain import KILLED
from tribranch.task.report import OUTSIDE_ANY_TEST, Report
from tribranch.task.suite import Suite
from tribranch.verify.guard import is_benchmark, repository_tests
from tribranch.verify.protection.split import Split
from tribranch.verify.steadiness import set_aside
from tribranch.verify.trial import Trial
from tribranch.workspace.workspaces import Workspaces


class Survey:
    """The tests are traced twice, once backwards. That shows the flaky ones, and the code that runs only once."""

    def __init__(
        self,
        workspaces: Workspaces,
        commit: str,
        command: str | None,
        timeout: float | None,
        stop: threading.Event,
    ) -> None:
        trees = workspaces.trees(commit, commit, commit)
        sound = Commit(workspaces.mirror, trees.test)
        self._is_test = Split(workspaces.mirror, trees.test).is_test
        traced = _traced_tests(path for path in sound.tree if self._is_test(path) and not is_benchmark(path))
        if traced is None:
            raise UsageError(
                "`mutate` needs Python tests, such as tests/test_x.py, "
                f"and {workspaces.mirror.name} has none at {commit[:10]}."
            )
        language, self._modules, files = traced
        suite = Suite(
            test_files=tuple(files),
            test_command=command or language.usual_command(sound, "", files) or "",
            timeout=timeout,
            # With no fix to tell by, a lone module that only the tests import would be taken for their helper.
            unprotect=tuple(map(glob.escape, filter(self._is_source, sound.tree))),
        )
        runtime = runtime_for(workspaces, trees, None, [suite], stop)
        by_name = Trial(workspaces.of(workspaces.repo, runtime), trees, suite, stop)
        files = list(filter(self._is_test, repository_tests(by_name))) or files
        self.trial = by_name.with_suite(suite.model_copy(update={"test_files": tuple(files)}))
        plain = self._run(RunOptions())
        self.seconds = plain.seconds
        """How long the tests take when they are not traced."""
        forwards = RunOptions(trace="lines", observe=True)
        backwards = replace(forwards, backwards=True)
        with ThreadPoolExecutor(2) as threads:
            self.report, self._again = threads.map(self._run, (forwards, backwards))
        aside = set_aside(self.trial, [self.report, plain, self._again])
        self.aside = aside.names
        self.sound = self.report.passed - aside.tests
        self._families = set(map(self.trial.runner.family, self.sound))
        self._reaching: dict[tuple[int, int], tuple[str, ...]] = {}
        if self.aside:
            log.warning(f"Set aside, as failing or unsteady before any change: {some(list(self.aside))}.")

    def _run(self, options: RunOptions) -> Report:
        report = self.trial.run(self.trial.golden.changes, options=options)
        if report.broken or not report.having("passed"):
            raise TaskError(f"The repository's own tests do not run. {what_failed(report)}")
        if options.trace and not report.traced:
            raise UsageError("`mutate` can follow only pytest and unittest. Give another --test-command.")
        return report

    def _is_source(self, path: str) -> bool:
        modules = self._modules
        return modules.is_source(path) and not modules.is_tooling(path) and not self._is_test(path)

    def source_files(self) -> list[str]:
        """The source files that the tests run, except those with a second copy that would show an agent the bug."""
        tree = self.trial.workspaces.mirror.tree(self.trial.trees.baseline)
        reached = self.report.reach.keys() & tree.keys()
        paths = sorted(filter(self._is_source, reached.difference(self.report.plugins)))
        same = Counter((basename(path), entry) for path, entry in tree.items())
        copied = {path for path in paths if same[basename(path), tree[path]] > 1}
        copied |= self._modules.compiled_in(tree, paths)
        copied |= self._installed(paths)
        if copied:
            log.warning(f"Left alone, since the sandbox holds a second copy of each: {some(sorted(copied))}.")
        return [path for path in paths if path not in copied]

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

    def reaching(self, path: str, lines: range) -> tuple[str, ...]:
        """The tests that run any of these lines. Empty if the lines also run at import, or to fill a cache.

        A fault there reaches tests that never run the line, and those would be left failing in plain sight.
        """
        masks = (self.report.running(path, lines), self._again.running(path, lines))
        if masks not in self._reaching:
            self._reaching[masks] = self._agreed(*masks)
        return self._reaching[masks]

    def _agreed(self, first: int, second: int) -> tuple[str, ...]:
        """The sound tests behind the masks of the two traced runs, if they are the same."""
        tests = self.report.traced_in(first)
        again = self._again.traced_in(second)
        if OUTSIDE_ANY_TEST in tests | again or tests & self._families != again & self._families:
            return ()
        return tuple(sorted(tests & self._families))


def _traced_tests(paths: Iterable[str]) -> tuple[Language, ModuleSystem, list[str]] | None:
    """Of the languages whose tests can be traced, the one that has most files of them."""
    for language, files in languages.runnable(paths).items():
        if language.is_traced and language.conventions.modules:
            return language, language.conventions.modules, files
    return None
