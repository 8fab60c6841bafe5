"""One test run: a tree in a new sandbox, a command, and the report that it sends.

This is the one place that says whether a run was healthy. `Trial.run` acts on that.
"""

import os
import re
import threading
import time
from shlex import quote

from tribranch.base.command import CommandResult, Exit
from tribranch.errors import SandboxError
from tribranch.languages.runner import Launch, Runner
from tribranch.repo.tree import Changes
from tribranch.runtime import services
from tribranch.sandbox import strain
from tribranch.sandbox.base import SYSTEM_PATH
from tribranch.sandbox.process import Output, Stopped, escape, run
from tribranch.task.report import Report
from tribranch.workspace.workspace import Workspace
from tribranch.workspace.workspaces import Workspaces

MAX_REPORT_BYTES = 256 << 20
MAX_LOG_BYTES = 200_000
NO_SERVICE = "could not start its services"
_LOST = "lost its sandbox"
_SIGN_OF_FAULT = re.compile(
    rf"{strain.FULL_DISK.pattern}|SIGKILL|SIGTERM|Killed|signal: killed|crashed while running|Cannot allocate memory"
    r"|(?i:code|status|assert)\W{1,3}(-9|-15|137|143)\b"
)
"""What a test may say when the machine fails it. That proves nothing, and only earns it a second run."""


def run_tests(
    workspaces: Workspaces,
    baseline: str,
    changes: Changes,
    runner: Runner,
    stop: threading.Event,
    data: bytes | None = None,
) -> Report:
    """Whatever the tree does to the run, the answer is a report. A sandbox that will not start is raised."""
    timeout = runner.suite.timeout or workspaces.limits.test_timeout
    timeout = min(timeout, runner.options.seconds or timeout)
    channel = Output(MAX_REPORT_BYTES)
    with workspaces.open(baseline, "tests", stop) as workspace:
        began = time.monotonic()
        try:
            workspace.lay(changes)
            services.start(workspace.sandbox, data)
            script = os.fsencode(_script(runner, runner.launch()))
            done = run(
                workspace.sandbox,
                ["/bin/bash", "-s"],
                stdin=script,
                timeout=timeout,
                limit=MAX_LOG_BYTES,
                stdout=channel,
            )
            report = _read(runner, done, channel, timeout)
            report = _with_health(report, done, workspace)
        except Stopped:
            raise
        except SandboxError as error:
            loss = NO_SERVICE if isinstance(error, services.NotStarted) else _LOST
            return Report(broken=loss, cut_short=True, disturbance=loss, is_doubtful=True, log=str(error))
        workspace.check()
    return report.model_copy(update={"seconds": time.monotonic() - began})


def _read(runner: Runner, done: CommandResult, channel: Output, timeout: float) -> Report:
    log = str(done.stderr)
    try:
        if not channel.whole:
            raise ValueError(f"it is over {MAX_REPORT_BYTES >> 20} MB")
        report = runner.read(bytes(channel), -1 if done.status is None else done.status, log)
    except ValueError as error:
        report = Report(broken=f"sent a report that cannot be read ({error})")
    broken = report.broken
    if done.status is None:
        broken = f"timed out after {timeout:g} s"
    elif done.status == 127 and (broken or not report.results):
        broken = "could not find its test runner (exit code 127)"
    elif not broken and not report.results:
        broken = f"reported no test, and ended with exit code {done.status}"
    cut_short = bool(broken) and (done.status is None or done.status >= 126)
    return report.model_copy(update={"broken": broken, "cut_short": cut_short, "log": report.log or log})


def _with_health(report: Report, done: CommandResult, workspace: Workspace) -> Report:
    disturbance = None
    if workspace.strain.filled_disk_of(workspace.sandbox):
        disturbance = "found the disk full"
    elif report.broken or done.status == Exit.KILLED:
        disturbance = strain.disturbance(workspace.sandbox, done)
    is_doubtful = bool(disturbance or report.broken)
    if failed := report.having("failed"):
        said = [report.log, *(report.results[test].detail for test in failed)]
        is_doubtful |= workspace.strain.memory_ran_short or any(map(_SIGN_OF_FAULT.search, said))
    return report.model_copy(update={"disturbance": disturbance, "is_doubtful": is_doubtful})


def _script(runner: Runner, launch: Launch) -> str:
    """Standard output carries the channel and nothing else. The command prints to standard error."""
    lines = [
        f"path=$PATH; PATH={SYSTEM_PATH}",
        f"mkdir -m 700 {runner.folder} && mkfifo {runner.channel} || exit",
        f"pwd -P >{runner.folder}/workspace",
    ]
    lines += [f"printf %b {quote(escape(data))} >{path} || exit" for path, data in launch.files.items()]
    lines += [
        # With no reader, the reporter would wait until the time is up.
        f"{{ cat {runner.channel} || kill -KILL $$; }} & exec 3>{runner.channel} >&2",
        f"PATH=$path /bin/bash -c {quote(launch.command)} </dev/null 3>&-",
        "status=$?; exec 3>&-; wait; exit $status",
    ]
    return "{\n" + "\n".join(lines) + "\n}\n"
