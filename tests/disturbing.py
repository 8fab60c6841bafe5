"""Runs `tribranch` with one fault: python disturbing.py KIND SEED STEP COUNT_FILE ARGUMENTS...

A step is the start of a process, on the host or in a sandbox. The fault begins at STEP, and the seed decides how
long it lasts. Only this process and those below it are ever killed. COUNT_FILE gets the number of steps.
"""

import os
import random
import shutil
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

from tribranch import cli
from tribranch.sandbox.process import Process

FILLER = Path(os.environ["XDG_CACHE_HOME"], "filler")


def below(pid):
    found = []
    for children in Path(f"/proc/{pid}/task").glob("*/children"):
        for child in map(int, children.read_text().split()):
            found += [child, *below(child)]
    return found


def kill(dice):
    """One process, a burst of them, or now and then the command itself."""
    time.sleep(dice.choice([0, 0.01, 0.2]))
    if dice.random() < 0.15:
        os.kill(os.getpid(), signal.SIGKILL)
    for _ in range(dice.choice([1, 1, 3, 30])):
        with suppress(OSError, IndexError):
            os.kill(dice.choice(below(os.getpid())[-4:]), signal.SIGKILL)
        time.sleep(0.1)


def fill_disk(dice):
    """For a moment, or until the command has ended."""
    room = shutil.disk_usage(FILLER.parent).free - dice.choice([0, 0, 20_000, 2_000_000])
    with FILLER.open("wb") as file:
        while room > 0:
            with suppress(OSError):
                os.posix_fallocate(file.fileno(), 0, room)
                break
            room -= 100_000
    if seconds := dice.choice([None, 0.3, 2]):
        time.sleep(seconds)
        FILLER.unlink()


def main():
    kind, seed, first, count_file, *arguments = sys.argv[1:]
    fault = {"kill": kill, "disk": fill_disk}.get(kind)
    steps = []

    def counted(start):
        def step(*given, **options):
            start(*given, **options)
            steps.append(None)
            if fault and len(steps) == int(first):
                threading.Thread(target=fault, args=(random.Random(seed),), daemon=True).start()

        return step

    for process in (subprocess.Popen, Process):
        process.__init__ = counted(process.__init__)
    sys.argv = ["tribranch", *arguments]
    try:
        cli.main()
    finally:
        Path(count_file).write_text(str(len(steps)))


if __name__ == "__main__":
    main()
