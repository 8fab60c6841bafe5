"""One small module for each test runner."""

import json
import re

from tribranch.errors import TaskError, suggest
from tribranch.languages.go.runner import Go
from tribranch.languages.javascript.runners.frameworks import Jest, Mocha
from tribranch.languages.javascript.runners.node import Node
from tribranch.languages.javascript.runners.vitest import Vitest
from tribranch.languages.python.runners.custom import Custom
from tribranch.languages.python.runners.pytest import Pytest
from tribranch.languages.python.runners.unittest import Unittest, UnittestScript
from tribranch.languages.reports.exit_status import ExitStatus
from tribranch.languages.reports.junit import JUnit
from tribranch.languages.reports.script import Script
from tribranch.languages.runner import Runner
from tribranch.languages.rust.runner import Cargo
from tribranch.task.suite import Suite

_THROUGH_NPM = (Node, Jest, Vitest, Mocha)
RUNNERS: dict[str, type[Runner]] = {
    r.name: r for r in (Script, Pytest, JUnit, Unittest, Go, Cargo, *_THROUGH_NPM, ExitStatus)
}
"""In the order in which a command is tried against them."""
_NPM_SCRIPT = re.compile(r"\b(?:npm|pnpm|yarn)\s+(?:(?:run|run-script|-[\w=-]+)\s+)*(\w[\w:.-]*)")


def npm_script(command: str, package_json: bytes) -> str:
    """What `npm test` or the like stands for, or nothing.

    Where scripts call each other, only those that start a test runner are returned. Files that a test command
    names are protected, and a linter's script would name the source.
    """
    scripts = _scripts(package_json)
    names = [name for name in _NPM_SCRIPT.findall(command) if name in scripts]
    for name in names:
        names += sorted((scripts.keys() & _NPM_SCRIPT.findall(scripts[name])) - set(names))
    testing = [name for name in names if _first_match(scripts[name], _THROUGH_NPM)]
    return "\n".join(scripts[name] for name in testing or names[:1])


def _scripts(package_json: bytes) -> dict[str, str]:
    try:
        scripts = {
            name: text for name, text in json.loads(package_json)["scripts"].items() if type(text) is str
        }
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return {}
    return {"t": scripts.get("test", ""), **scripts}


def _first_match(command: str, runners: tuple[type[Runner], ...]) -> type[Runner] | None:
    return next((runner for runner in runners if re.search(runner.command_pattern, command)), None)


def runner_for(suite: Suite, package_json: bytes) -> type[Runner]:
    """`package_json` is the test ref's, in which `npm test` may turn out to be `jest`."""
    if suite.program:
        return Custom
    if suite.runner is None:
        return (
            _first_match(suite.test_command, (*RUNNERS.values(), UnittestScript))
            or _first_match(npm_script(suite.test_command, package_json), _THROUGH_NPM)
            or ExitStatus
        )
    if suite.runner not in RUNNERS:
        hint = suggest(suite.runner, RUNNERS)
        raise TaskError(f"Unknown runner {suite.runner!r}.{hint} The runners are {', '.join(RUNNERS)}.")
    return RUNNERS[suite.runner]
