"""One test run: a tree in a new sandbox, a command, and the report that it sends."""

import os
import threading
import time
from shlex import quote

from tribranch.errors import SandboxError
from tribranch.repo.tree import Changes
from tribranch.sandbox.base import SYSTEM_PATH
from tribranch.sandbox.process import Output, Stopped, escape, run
from tribranch.verify.report import Report
from tribranch.verify.runners.base import Launch, Runner
from tribranch.workspace.workspaces import Workspaces

MAX_REPORT_BYTES = 256 << 20
MAX_LOG_BYTES = 200_000


def run_tests(
    workspaces: Workspaces, baseline: str, changes: Changes, runner: Runner, stop: threading.Event
) -> Report:
    """Whatever the tree does to the run, the answer is a report. A sandbox that will not start is raised."""
    timeout = runner.suite.timeout or workspaces.limits.test_timeout
    timeout = min(timeout, runner.orders.seconds or timeout)
    channel = Output(MAX_REPORT_BYTES)
    with workspaces.open(baseline, "tests", stop) as workspace:
        began = time.monotonic()
        try:
            workspace.lay(changes)
            script = os.fsencode(_script(runner, runner.launch()))
            done = run(
                workspace.sandbox,
                ["/bin/bash", "-s"],
                stdin=script,
                timeout=timeout,
                limit=MAX_LOG_BYTES,
                stdout=channel,
            )
        except Stopped:
            raise
        except SandboxError as error:
            return Report(broken="lost its sandbox", cut_short=True, log=str(error))
        workspace.check()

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
    seconds = time.monotonic() - began
    return report.model_copy(
        update={"broken": broken, "cut_short": cut_short, "seconds": seconds, "log": report.log or log}
    )


def _script(runner: Runner, launch: Launch) -> str:
    """Standard output carries the channel and nothing else. The command prints to standard error."""
    lines = [
        f"path=$PATH; PATH={SYSTEM_PATH}",
        f"mkdir -m 700 {runner.folder} && mkfifo {runner.channel} || exit",
        f"pwd -P >{runner.folder}/workspace",
    ]
    lines += [f"printf %b {quote(escape(data))} >{path} || exit" for path, data in launch.files.items()]
    lines += [
        f"cat {runner.channel} & exec 3>{runner.channel} >&2",
        f"PATH=$path /bin/bash -c {quote(launch.command)} </dev/null 3>&-",
        "status=$?; exec 3>&-; wait; exit $status",
    ]
    return "{\n" + "\n".join(lines) + "\n}\n"
