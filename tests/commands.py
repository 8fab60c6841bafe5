"""Calling `tribranch` and `imagectl` without starting Python and importing the package each time.

Each call runs the command's `main` in a fork of one process that has only imported it. So a call has its own
folder, variables, signals and memory, as a started program has, and remembers nothing of the calls before it.
"""

import atexit
import gc
import multiprocessing
import os
import subprocess
import sys
import tempfile
from importlib import import_module
from pathlib import Path

MAINS = {"tribranch": "tribranch.cli", "imagectl": "tribranch.cli.imagectl"}
_IMPORTED_ONCE = [
    *MAINS.values(),
    "docker",
    "fastmcp.tools",
    "httpx",
    "tribranch.authoring.audit",
    "tribranch.authoring.pipeline",
    "tribranch.authoring.sources.commits",
    "tribranch.cli.running",
    "tribranch.cli.steps",
    "tribranch.loading",
    "tribranch.runs.evaluate",
]
_forks = multiprocessing.get_context("forkserver")
_forks.set_forkserver_preload(_IMPORTED_ONCE)


def call(argv, cwd, env, input):
    """As `subprocess.run`, with the output captured as text."""
    with tempfile.TemporaryDirectory() as folder:
        streams = [Path(folder, name) for name in ("stdin", "stdout", "stderr")]
        for path, text in zip(streams, (input, "", ""), strict=True):
            path.write_text(text)
        fork = _forks.Process(target=_run, args=(argv, cwd, env, streams))
        fork.start()
        try:
            fork.join()
        finally:
            fork.kill()
        printed = [path.read_text(errors="replace") for path in streams[1:]]
    return subprocess.CompletedProcess(argv, fork.exitcode, *printed)


def _run(argv, cwd, env, streams):
    gc.freeze()  # A collection would copy every page that the fork shares.
    for number, path in enumerate(streams):
        os.dup2(os.open(path, os.O_RDWR | os.O_APPEND), number)
    sys.stdin = sys.__stdin__ = open(0)  # noqa: SIM115
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    sys.argv = argv
    # pytest put this checkout's top folder and its tests on the path. A started program has neither.
    tests = Path(__file__).parent
    sys.path[:] = [path for path in sys.path if Path(path) not in (tests, tests.parent)]
    try:
        import_module(MAINS[argv[0]]).main()
    finally:
        atexit._run_exitfuncs()
