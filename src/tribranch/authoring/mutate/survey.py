"""A repository's tests on its sound code: which of them can be trusted, and which lines each one runs."""

import glob
import re
import shlex
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import reduce
from operator import or_
from posixpath import basename

from tribranch import languages
from tribranch.authoring.screening import what_failed
from tribranch.base.logs import log
from tribranch.base.text import some
from tribranch.errors import SandboxError, TaskError, UsageError
from tribranch.inference.search import runtime_for
from tribranch.languages.ecosystem import Commit
from tribranch.languages.runner import RunOptions
from tribranch.sandbox.process import run
from tribranch.sandbox.strain import KILLED
from tribranch.task.report import Report
from tribranch.task.suite import Suite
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
        mirror, trees = workspaces.mirror, workspaces.trees(commit, commit, commit)
        self._is_test = Split(mirror, trees.test).is_test
        tests = [path for path in mirror.tree(trees.test) if path.endswith(".py") and self._is_test(path)]
        language, files = languages.main_tests(tests)
        if not files:
            raise UsageError(
                f"`mutate` needs Python tests, such as tests/test_x.py, and {mirror.name} has none at {commit[:10]}."
            )
        usual = language.usual_command(Commit(mirror, trees.test), "", files)
        suite = Suite(test_files=tuple(files), test_command=command or usual or "", timeout=timeout)
        # With no fix to tell by, a lone module that only the tests import would be taken for their helper.
        source = (path for path in mirror.tree(trees.test) if path.endswith(".py") and self._is_source(path))
        suite = suite.model_copy(update={"unprotect": tuple(map(glob.escape, source))})
        runtime = runtime_for(workspaces, trees, None, suite, stop)
        self.trial = Trial(workspaces.of(workspaces.repo, runtime), trees, suite, stop)
        plain = self._run(RunOptions())
        self.seconds = plain.seconds
        """How long the tests take when they are not traced."""
        with ThreadPoolExecutor(2) as threads:
            ways = (RunOptions(trace=True, observe=True, backwards=backwards) for backwards in (False, True))
            self.report, self._again = threads.map(self._run, ways)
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
        return not self._is_test(path) and ("/" in path or not re.search("test|^setup|^manage", path))

    def source_files(self) -> list[str]:
        """The source files that the tests run, except those with a second copy that would show an agent the bug."""
        tree = self.trial.workspaces.mirror.tree(self.trial.trees.baseline)
        known = (
            path for path in sorted(self.report.reach) if path in tree and path not in self.report.plugins
        )
        paths = [path for path in known if path.endswith(".py") and self._is_source(path)]
        same = Counter((basename(path), entry) for path, entry in tree.items())
        compiled = {basename(path).partition(".")[0] for path in tree if path.endswith(".pyc")}
        copied = {p for p in paths if same[basename(p), tree[p]] > 1 or basename(p)[:-3] in compiled}
        copied |= self._installed(paths)
        if copied:
            log.warning(f"Left alone, since the sandbox holds a second copy of each: {some(sorted(copied))}.")
        return [path for path in paths if path not in copied]

    def _installed(self, paths: list[str]) -> set[str]:
        names = {re.sub(r"^(src|lib)/", "", path): path for path in paths}
        script = (
            "python -c 'import sys; print(*sys.path, sep=chr(10))' | grep -e -packages | while read -r folder; do "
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
        first, second = (_mask(report, path, lines) for report in (self.report, self._again))
        if (first, second) not in self._reaching:
            tests, again = _tests(self.report, first), _tests(self._again, second)
            is_steady = "" not in tests | again and tests & self._families == again & self._families
            self._reaching[first, second] = tuple(sorted(tests & self._families)) if is_steady else ()
        return self._reaching[first, second]


def _mask(report: Report, path: str, lines: range) -> int:
    masks = report.reach.get(path, {})
    return reduce(or_, (int(masks.get(line, "0"), 16) for line in lines), 0)


def _tests(report: Report, mask: int) -> set[str]:
    return {test for test, bit in zip(report.traced, f"{mask:b}"[::-1], strict=False) if bit == "1"}
