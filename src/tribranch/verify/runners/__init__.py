"""One small module for each test runner."""

import re

from tribranch.errors import TaskError, suggest
from tribranch.verify.runners.base import Runner
from tribranch.verify.runners.custom import Custom
from tribranch.verify.runners.exit_status import ExitStatus
from tribranch.verify.runners.pytest import Pytest
from tribranch.verify.suite import Suite

RUNNERS: dict[str, type[Runner]] = {runner.name: runner for runner in (Pytest, ExitStatus)}


def runner_for(suite: Suite) -> type[Runner]:
    if suite.program:
        return Custom
    if suite.runner is None:
        told = (
            r
            for r in RUNNERS.values()
            if r.command_pattern and re.search(r.command_pattern, suite.test_command)
        )
        return next(told, ExitStatus)
    if suite.runner not in RUNNERS:
        hint = suggest(suite.runner, RUNNERS)
        raise TaskError(f"Unknown runner {suite.runner!r}.{hint} The runners are {', '.join(RUNNERS)}.")
    return RUNNERS[suite.runner]
