"""One small module for each test runner."""

import re

from tribranch.errors import TaskError, suggest
from tribranch.task.suite import Suite
from tribranch.verify.runners.base import Runner
from tribranch.verify.runners.cargo import Cargo
from tribranch.verify.runners.custom import Custom
from tribranch.verify.runners.exit_status import ExitStatus
from tribranch.verify.runners.go import Go
from tribranch.verify.runners.junit import JUnit
from tribranch.verify.runners.node import Node
from tribranch.verify.runners.pytest import Pytest
from tribranch.verify.runners.script import Script
from tribranch.verify.runners.unittest import Unittest

RUNNERS: dict[str, type[Runner]] = {
    r.name: r for r in (Script, Pytest, JUnit, Unittest, Go, Cargo, Node, ExitStatus)
}
"""In the order in which a command is tried against them."""
_NPM_SCRIPT = re.compile(r"\b(?:npm|pnpm|yarn)\s+(?:run\s+)?([\w:-]+)")


def npm_script(command: str, package_json: bytes) -> str:
    """What `npm test` or the like stands for, or nothing."""
    name = _NPM_SCRIPT.search(command)
    script = name and re.search(
        rf'"{name[1]}"\s*:\s*"((?:[^"\\]|\\.)*)"', package_json.decode(errors="replace")
    )
    return script[1] if script else ""


def runner_for(suite: Suite, package_json: bytes) -> type[Runner]:
    """`package_json` is the test ref's, in which `npm test` may turn out to be `node --test`."""
    if suite.program:
        return Custom
    if suite.runner is None:
        told = next(
            (r for r in RUNNERS.values() if re.search(r.command_pattern, suite.test_command)), ExitStatus
        )
        through_npm = re.search(Node.command_pattern, npm_script(suite.test_command, package_json))
        return Node if told is ExitStatus and through_npm else told
    if suite.runner not in RUNNERS:
        hint = suggest(suite.runner, RUNNERS)
        raise TaskError(f"Unknown runner {suite.runner!r}.{hint} The runners are {', '.join(RUNNERS)}.")
    return RUNNERS[suite.runner]
