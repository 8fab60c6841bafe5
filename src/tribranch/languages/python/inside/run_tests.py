"""Rebuilds a GradingRunner from the steps that `episode.bundle` wrote, and reports its `run_tests()`."""

import __future__

import ast
import ctypes
import json
import os
import pickle
import runpy
import sys
import types
from importlib import import_module
from typing import Any

FOLDER = os.path.dirname(os.path.abspath(__file__))
PR_SET_DUMPABLE = 4


def scope(module: str) -> "dict[str, Any]":
    return vars(sys.modules.setdefault(module, types.ModuleType(module)))


def compiled(source: str, module: str) -> Any:
    """Annotations are not evaluated: they may name what was not sent. Python 3.6 has no flag for that."""
    if hasattr(__future__, "annotations"):
        return compile(source, module, "exec", __future__.annotations.compiler_flag)
    tree = ast.parse(source)
    for node in ast.walk(tree):
        for field in ("annotation", "returns"):
            if getattr(node, field, None):
                setattr(node, field, ast.parse("object", mode="eval").body)
    return compile(tree, module, "exec")


def rebuild(steps: "list[list[str]]") -> Any:
    for module, name, kind, value in steps:
        if kind == "source":
            exec(compiled(value, module), scope(module))
        elif kind == "alias":
            source, _, original = value.partition(":")
            scope(module)[name] = scope(source)[original]
        else:
            scope(module)[name] = (
                import_module(value) if kind == "import" else pickle.loads(bytes.fromhex(value))
            )
    state = {name: value for name, value in scope("<runner>").items() if not name.startswith("__")}
    runner = object.__new__(state.pop("<class>"))
    vars(runner).update(state, working_dir=os.getcwd(), repo_path=os.getcwd())
    return runner


def main() -> None:
    # The code under test runs as the same user. This keeps it out of this process's memory.
    ctypes.CDLL(None).prctl(PR_SET_DUMPABLE, 0, 0, 0, 0)
    with open(FOLDER + "/program") as program:
        steps = json.load(program)
    os.unlink(FOLDER + "/program")
    send = runpy.run_path(FOLDER + "/channel.py")["Channel"]().send
    passed, details = rebuild(steps).run_tests()
    detail = (
        "\n".join(f"{name}: {value}" for name, value in details.items()).encode(errors="replace").decode()
    )
    print(detail, flush=True)
    send("test", test="run_tests()", status="passed" if passed else "failed", detail=detail)
    send("end")


if __name__ == "__main__":
    main()
