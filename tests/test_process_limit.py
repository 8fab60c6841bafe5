"""The kernel counts a user's processes on the whole machine, and the `uid` sandbox shares its user."""

import os
import subprocess

from support import need
from tribranch.sandbox import Layout, run
from tribranch.sandbox.backends.uid import UserSandbox
from tribranch.settings import Settings
from tribranch.task.runtime import Limits, Runtime

UNUSED_UID = 3_000_000 + os.getpid()
COUNT = "for (1..40) { $child = fork; last unless defined $child; exit unless $child; $made++ } print $made"


def test_the_users_processes_elsewhere_take_nothing_from_a_sandbox():
    need(os.geteuid() == 0, "changing the user needs root")
    settings = Settings(max_processes=10)
    layout = Layout("/", Runtime.of(settings), Limits.of(settings))
    others = [subprocess.Popen(["sleep", "60"], user=UNUSED_UID) for _ in range(15)]
    try:
        sandbox = UserSandbox(layout, UNUSED_UID, {"PATH": os.defpath})
        made = int(run(sandbox, ["perl", "-e", COUNT], timeout=60).stdout)
    finally:
        for process in others:
            process.kill()
            process.wait()
    assert 8 <= made <= 10
