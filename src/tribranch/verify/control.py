"""The control behind every 0: golden must have passed the same tests, in this process, a moment ago.

A fixture expires, a limit is lowered, a toolchain is removed. Then right work fails too, and that is no score.
"""

import threading
import time
from collections.abc import Iterable
from dataclasses import dataclass, field

from tribranch.base.text import some, tail
from tribranch.errors import GraderError, SandboxError
from tribranch.languages.runner import RunOptions
from tribranch.task.report import Report
from tribranch.verify.building import BUILD_FAILED
from tribranch.verify.expectation import Expectation
from tribranch.verify.trial import Trial

FRESH_SECONDS = 300
_DAY = 86_400
_BUILD = "\0the build"


@dataclass
class _Passes:
    """When golden last began a run in which it passed each test."""

    at: dict[str, float] = field(default_factory=dict)
    used: float = 0
    turn: threading.Lock = field(default_factory=threading.Lock)


_known: dict[object, _Passes] = {}
"""It belongs to the process, since it says what this machine does. Its key holds all else that a run depends on."""
_lock = threading.Lock()


class Control:
    def __init__(self, trial: Trial) -> None:
        self._trial = trial
        now = time.time()
        with _lock:
            unused = [key for key, passes in _known.items() if passes.used < now - 2 * FRESH_SECONDS]
            for key in unused:
                del _known[key]
            key = (trial.key, trial.workspaces.limits, trial.suite.timeout)
            self._passes = _known.setdefault(key, _Passes())
            self._passes.used = now

    def note(self, golden: Report) -> None:
        """Any run of golden is a control for the tests that it passes."""
        if not golden.broken:
            self._passes.at |= dict.fromkeys(golden.having("passed"), time.time() - golden.seconds)

    def check(self, expected: Expectation, report: Report, unmet: Iterable[str]) -> None:
        """Raise unless golden passes the tests that this report does not. Those who ask at once share one run.

        A run that was cut short or disturbed needs a control that began after it did. None counts past midnight,
        since ids and fixtures may hold the date.
        """
        now = time.time()
        since = max(now - FRESH_SECONDS, now - now % _DAY)
        if report.cut_short or report.disturbance:
            since = now - report.seconds
        with self._passes.turn:
            if report.broken == BUILD_FAILED and self._passes.at.get(_BUILD, 0) < since:
                self._build()
                self._passes.at[_BUILD] = now
            if stale := [test for test in unmet if self._passes.at.get(test, 0) < since]:
                self._run(expected, [*stale, *expected.fail_to_pass], whole=bool(report.broken))

    def _build(self) -> None:
        built = self._trial.build(self._trial.golden.changes, always=True)
        if built.failure is not None:
            error = SandboxError if built.disturbance else GraderError
            raise error(f"The build failed, and golden's does too.\n{tail(built.failure)}")

    def _run(self, expected: Expectation, tests: list[str], *, whole: bool) -> None:
        """A test may pass only after others, so a failure counts only in a whole run."""
        trial = self._trial
        only = None if whole else tuple(dict.fromkeys(map(trial.runner.family, tests)))
        control = trial.run(trial.golden.changes, expected.golden, RunOptions(only=only))
        failed = [
            test for test in dict.fromkeys(tests) if control.result(test, expected.golden).status != "passed"
        ]
        if not (control.broken or failed):
            self.note(control)
        elif not whole:
            self._run(expected, tests, whole=True)
        else:
            self._passes.at.clear()
            problem = (
                f"its test run {control.broken}" if control.broken else f"it no longer passes {some(failed)}"
            )
            raise GraderError(
                f"The submission failed, and the control failed too: golden was run, and {problem}. "
                f"A limit, a toolchain or the date may have changed.\n{tail(control.log)}"
            )
