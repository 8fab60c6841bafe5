"""Sends each test's result to the host as it happens.

It changes no test's behaviour. It makes pytest carry on after a failure and measure no coverage, and it
takes itself out of the environment before any test can start a pytest of its own. PYTEST_DONT_REWRITE
"""

import gc
import os
import runpy
import sys
import unittest
from collections import Counter
from os.path import join, normpath
from traceback import walk_tb
from typing import Any

import pytest

FOLDER = os.path.dirname(__file__)
RAN_TO_THE_END = (0, 1, 5)
"""pytest's exit codes for all passed, some failed and none collected."""
TOLD_IN_FULL = 5
"""To quote a failure's source takes more time than most tests. Later failures give their error and its places."""
_MOST_PLACES = 8
_RARELY = (100_000, 10, 10)

channel = runpy.run_path(FOLDER + "/channel.py")
_above: "list[str]" = []
"""The folder from which pytest counts, for a suite that has a root. Two packages may have tests of one name."""


def _id(nodeid: str) -> str:
    return "/".join([*_above, nodeid])


class Reporter:
    def __init__(self) -> None:
        self.channel = channel["Channel"]()
        self.send = self.channel.send
        self.skipped_subtests: Counter[str] = Counter()
        self.running: dict[str, tuple[str, str]] = {}
        self.may_fail: set[str] = set()
        self.root = ""

    def pytest_collection_finish(self, session: Any) -> None:
        if self.channel.swaps:
            session.items[:] = self.channel.swaps.tests_to_run(
                {_id(one.nodeid): one for one in session.items}
            )

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        self.channel.enter(_id(nodeid))

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: Any) -> None:
        test = _id(report.nodeid)
        file, line, title = report.location
        status, detail = self.running.pop(test, ("", ""))
        subtest = hasattr(report, "context")
        if report.outcome == "rerun":
            self.skipped_subtests.pop(test, 0)
            return
        if subtest and report.skipped:
            self.skipped_subtests[test] += 1
        if hasattr(report, "wasxfail") and not subtest:
            self.may_fail.add(test)
        if report.failed and status != "failed":
            status = "failed"
            detail = report.longreprtext + getattr(report, "places", "")
        elif not status and not subtest and (report.skipped or report.when == "call"):
            status = "skipped" if report.skipped else "passed"
            detail = str(report.longrepr[-1]) if isinstance(report.longrepr, (tuple, list)) else ""
        if report.when in ("setup", "call"):
            self.running[test] = (status, detail)
        elif status:  # An attempt that will be run again has none.
            self.send(
                "test",
                test=test,
                place=f"{channel['own'](normpath(join(self.root, file)))}:{(line or 0) + 1}",
                status=status,
                detail=detail,
                alias=getattr(report, "docstring_line", "") or (report.nodeid if _above else ""),
                may_fail=test in self.may_fail,
                is_doctest=str(title).startswith("[doctest] "),
                skipped_subtests=self.skipped_subtests.pop(test, 0),
            )

    def pytest_collectreport(self, report: Any) -> None:
        if not report.passed:
            self.send("test", _id(report.nodeid), report.longreprtext, status=report.outcome)

    def pytest_sessionfinish(self, session: Any, exitstatus: int) -> None:
        if exitstatus in RAN_TO_THE_END:
            self.channel.end(session.config.pluginmanager.get_plugins())
            # Every result is in. On a large suite, collecting garbage on the way out takes a quarter of the run.
            if hasattr(gc, "freeze"):
                gc.freeze()


# The session opens now, before a conftest.py can import submitted code. A worker of pytest-xdist
# passes its results to the controller, which reports them.
_reporters = [] if "PYTEST_XDIST_WORKER" in os.environ else [Reporter()]
_quoted: "list[str]" = []

# Loading the tests makes many objects and little garbage. The tests themselves run with the usual thresholds.
_thresholds = gc.get_threshold()
gc.set_threshold(*_RARELY)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_finish() -> None:
    if gc.get_threshold()[0] == _RARELY[0]:
        gc.set_threshold(*_thresholds)


def _carry_on(config: Any) -> None:
    options = vars(config.option)
    run_options = channel["OPTIONS"]
    options.update(continue_on_collection_errors=True, maxfail=run_options["most_failures"], stepwise=False)
    options.update(cov_source=[])  # An old pytest-cov looks here too.
    if run_options["trace"] or run_options["seconds_each"] or run_options["swaps"]:
        options.update(numprocesses=0, dist="no", tx=[])  # xdist's workers are neither traced nor timed.


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: Any) -> None:
    """pytest-cov starts here, if it has a source. Its own `--no-cov` would break tests marked `no_cover`."""
    early_config.known_args_namespace.cov_source = []


@pytest.hookimpl(tryfirst=True)
def pytest_cmdline_main(config: Any) -> None:
    """Plugins such as xdist copy these options when they are configured."""
    _carry_on(config)


@pytest.hookimpl(trylast=True)
def pytest_configure(config: Any) -> None:
    _carry_on(config)
    root = str(getattr(config, "rootpath", None) or config.rootdir)
    if channel["OPTIONS"]["root"]:
        _above[:] = filter(None, [channel["own"](root)])
    if _reporters:
        _reporters[0].root = root
        config.pluginmanager.register(_reporters.pop())


@pytest.hookimpl(tryfirst=True)
def pytest_collection(session: Any) -> None:
    if session.config.pluginmanager.has_plugin("dsession"):
        return  # xdist's controller runs no test, and may have to start another worker.
    for name, ours, separator in (("PYTHONPATH", FOLDER, ":"), ("PYTEST_PLUGINS", __name__, ",")):
        theirs = [part for part in os.environ.pop(name, "").split(separator) if part not in ("", ours)]
        if theirs:
            os.environ[name] = separator.join(theirs)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item: Any, call: Any) -> Any:
    """What the host needs goes in the report, which is all that xdist passes on."""
    option = item.config.option
    style = getattr(option, "tbstyle", "auto")
    is_brief = channel["OPTIONS"]["terse"] or len(_quoted) >= TOLD_IN_FULL
    if is_brief:
        option.tbstyle = "line"
    outcome = yield
    option.tbstyle = style
    report = outcome.get_result()
    report.docstring_line = _docstring_line(item)
    if report.failed and not is_brief:
        _quoted.append(report.nodeid)
    elif report.failed and call.excinfo:
        report.places = _places(call.excinfo.tb)


def _docstring_line(item: Any) -> str:
    """unittest's logs name a test by it."""
    case = getattr(item, "cls", None)
    is_unittest = isinstance(case, type) and issubclass(case, unittest.TestCase)
    method = getattr(case, item.name, None) if is_unittest else None
    docstring = str(method.__doc__ or "") if method else ""
    return docstring.strip().partition("\n")[0].strip()


def _places(traceback: Any) -> str:
    """The first frames that lie in the workspace, and the last of all."""
    frames = [(frame.f_code.co_filename, line) for frame, line in walk_tb(traceback)]
    own = [(file, line) for file, line in frames[:-1] if channel["own"](file)]
    return "".join(f'\n  File "{file}", line {line}' for file, line in own[:_MOST_PLACES] + frames[-1:])


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup() -> None:
    if channel["OPTIONS"]["later"]:
        pytest.skip("only named")


def pytest_collectstart(collector: Any) -> None:
    """A file with no wanted test is not collected, since that can take longer than its tests.

    Before pytest 8, a package counts as a file.
    """

    def only_import() -> "list[Any]":
        getattr(collector, "obj", None)
        return []

    is_file = isinstance(collector, pytest.File) and not collector.nodeid.endswith("__init__.py")
    if is_file and type(collector).__name__ != "Package" and not channel["is_wanted"](_id(collector.nodeid)):
        collector.collect = only_import if channel["OPTIONS"]["import_all"] else list


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items: "list[Any]") -> None:
    items[:] = [item for item in items if channel["is_selected"](_id(item.nodeid))]
    if channel["OPTIONS"]["backwards"]:
        items.reverse()
    # Only sound code is observed, and a test that fails there is set aside whatever its input.
    if (channel["OPTIONS"]["terse"] or channel["OPTIONS"]["observe"]) and "hypothesis" in sys.modules:
        for item in items:
            _stop_at_first_failure(getattr(item, "function", None), sys.modules["hypothesis"])


def _stop_at_first_failure(test: Any, hypothesis: Any) -> None:
    """Hypothesis would go on to seek the smallest input that fails. That takes minutes, and changes no result."""
    test = getattr(test, "__func__", test)
    own = getattr(test, "_hypothesis_internal_use_settings", None)
    if own:
        phases = [phase for phase in own.phases if phase.name not in ("shrink", "explain")]
        test._hypothesis_internal_use_settings = hypothesis.settings(own, phases=phases)
