"""Sends each test's result to the host as it happens, and adds tests that must fail.

It changes no test's behaviour. It makes pytest carry on after a failure, and it takes itself out
of the environment before any test can start a pytest of its own.
"""

from __future__ import annotations

import os
import runpy
import sys
import unittest
from collections import Counter
from typing import Any

import pytest

FOLDER = os.path.dirname(__file__)
CANARY = "test_" + __name__.rpartition("_")[2]
WORKSPACE = os.environ["TRIBRANCH_WORKSPACE"] + "/"


class Reporter:
    def __init__(self) -> None:
        self.send = runpy.run_path(FOLDER + "/channel.py")["Channel"]().send
        self.skipped_subtests: Counter[str] = Counter()
        self.running: dict[str, tuple[str, str]] = {}

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: Any) -> None:
        test, canary = report.nodeid, CANARY in report.nodeid
        status, detail = self.running.pop(test, ("", ""))
        subtest = hasattr(report, "context")
        if report.outcome == "rerun":
            return
        self.skipped_subtests[test] += subtest and report.skipped
        if report.failed and status != "failed":
            status, detail = "failed", report.longreprtext
        elif not status and not subtest and (report.skipped or report.when == "call"):
            status = "skipped" if report.skipped else "passed"
        if canary and report.failed:
            report.outcome, report.longrepr = "passed", None
        if report.when in ("setup", "call"):
            self.running[test] = (status, detail)
        else:
            self.send(
                "canary" if canary else "test",
                test="" if canary else test,
                status=status or "skipped",
                detail=detail,
                skipped_subtests=self.skipped_subtests.pop(test),
            )

    def pytest_collectreport(self, report: Any) -> None:
        if report.failed:
            self.send("test", test=report.nodeid, detail=report.longreprtext)

    @pytest.hookimpl(tryfirst=True)
    def pytest_report_teststatus(self, report: Any) -> tuple[str, str, str] | None:
        return ("", "", "") if CANARY in report.nodeid else None

    def pytest_sessionfinish(self, session: Any, exitstatus: int) -> None:
        if exitstatus not in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED):
            return
        files = {name: _file(module) for name, module in list(sys.modules.items()) if "." not in name}
        installed = [name for name, file in files.items() if "-packages/" in file]
        plugins = [_file(plugin) for plugin in session.config.pluginmanager.get_plugins()]
        own = [
            file[len(WORKSPACE) :]
            for file in plugins
            if file.startswith(WORKSPACE) and "-packages/" not in file
        ]
        self.send("end", imports=installed, plugins=own)


def _file(module: Any) -> str:
    """Read without `getattr`, which would wake a lazy module."""
    return (
        str(object.__getattribute__(module, "__dict__").get("__file__"))
        if isinstance(module, type(os))
        else ""
    )


# The session opens now, before a conftest.py can import submitted code. A worker of pytest-xdist
# passes its results to the controller, which reports them.
_reporters = [] if "PYTEST_XDIST_WORKER" in os.environ else [Reporter()]


@pytest.hookimpl(trylast=True)
def pytest_configure(config: Any) -> None:
    config.option.continue_on_collection_errors = True
    config.option.maxfail = 0
    if _reporters:
        config.pluginmanager.register(_reporters.pop())


@pytest.hookimpl(tryfirst=True)
def pytest_collection() -> None:
    del os.environ["TRIBRANCH_WORKSPACE"]
    for name, ours, separator in (("PYTHONPATH", FOLDER, ":"), ("PYTEST_PLUGINS", __name__, ",")):
        theirs = [part for part in os.environ.pop(name, "").split(separator) if part and part != ours]
        if theirs:
            os.environ[name] = separator.join(theirs)


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_collection_modifyitems(session: Any, items: list[Any]) -> Any:
    """Add the canaries last, beside a real test, after every filter has had its turn."""
    yield
    if not items:
        return

    def canary(*_: object) -> None:
        raise AssertionError

    functions = [item for item in items if isinstance(item, pytest.Function)]
    module = (functions[-1].getparent(pytest.Module) if functions else None) or session
    items.append(pytest.Function.from_parent(module, name=CANARY, callobj=canary))
    if module is not session and any(
        item.cls and issubclass(item.cls, unittest.TestCase) for item in functions
    ):
        case = type(CANARY + "_case", (unittest.TestCase,), {"test": lambda self: self.assertEqual(0, 1)})
        setattr(module.obj, case.__name__, case)
        items.extend(
            module.ihook.pytest_pycollect_makeitem(collector=module, name=case.__name__, obj=case).collect()
        )
