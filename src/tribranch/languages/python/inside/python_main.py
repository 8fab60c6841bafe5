"""Stands between `python OPTIONS` and its `-m MODULE` or `SCRIPT`, and runs that as Python would."""

import os
import runpy
import sys

FOLDER = os.path.dirname(os.path.abspath(__file__))


def run(*search_last: str) -> None:
    is_module = sys.argv[1] == "-m"
    del sys.argv[: 1 + is_module]
    # Under -I or -P, Python puts no folder first on the path, and neither do we.
    if sys.path[0] == FOLDER:
        sys.path[0] = os.getcwd() if is_module else os.path.dirname(os.path.realpath(sys.argv[0]))
    sys.path.extend(search_last)
    if is_module:
        runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
    else:
        runpy.run_path(os.path.abspath(sys.argv[0]), run_name="__main__")


if __name__ == "__main__":
    run(FOLDER)
