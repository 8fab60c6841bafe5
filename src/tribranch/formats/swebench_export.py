"""Tasks as SWE-bench rows."""

import base64
import re
import shlex
from pathlib import Path
from typing import Any

from tribranch.errors import TaskError
from tribranch.repo import patches
from tribranch.repo.tree import LINK, Changes
from tribranch.sandbox.process import escape
from tribranch.task.runtime import DEFAULT
from tribranch.task.task import Task
from tribranch.task.test_id import TestId
from tribranch.verify.verifier import Verifier
from tribranch.workspace.workspaces import Workspaces

LOSSES = (
    "Each row names an image that you must build: the repository at /testbed, at base_commit, with its dependencies.",
    "SWE-bench reads results from the log and protects only the changed test files, so its verdicts are weaker.",
)
_PARSERS = {"pytest": "parse_log_pytest_v2", "go": "parse_log_gotest", "cargo": "parse_log_cargo"}
_VERBOSE = (
    'export PYTEST_ADDOPTS="${PYTEST_ADDOPTS-} -rA --continue-on-collection-errors" GOFLAGS="${GOFLAGS-} -v"'
)
_WHOLE = "the-test-command"


def to_row(workspaces: Workspaces, task: Task, image: str | None) -> tuple[dict[str, Any], list[str]]:
    """A row, and what it lacks. Its `tribranch` field lets an import restore the tests exactly."""
    verifier, *others = sorted(Verifier.all_of(workspaces, task), key=lambda found: found.runner.weaker)
    if verifier.suite.program:
        raise TaskError("its tests are a custom runner, which cannot be carried")
    mirror, trees, expected = verifier.workspaces.mirror, verifier.trees, verifier.expectation
    protection, runner = verifier.protection(expected.golden), verifier.runner.name
    base = mirror.original(trees.baseline)
    fix = {path: file for path, file in verifier.golden.changes.items() if not protection.covers(path)}
    hidden = verifier.hidden | protection.borrowed
    parser = _PARSERS.get(runner) if expected.required.isdisjoint(expected.golden.by_exit_status) else None
    test_patch = patches.plain_text_diff(mirror, trees.baseline, hidden)
    lists = [
        [_their_name(test, runner) for test in tests]
        for tests in (expected.fail_to_pass, expected.pass_to_pass)
    ]
    fail_to_pass, pass_to_pass = lists if parser else ([_WHOLE], [])
    image_id = re.sub(r"[^a-z0-9._-]", "-", task.id.lower().replace("__", "_1776_"))
    row = {
        "repo": "/".join(re.split(r"[/:]", mirror.name.rstrip("/").removesuffix(".git"))[-2:])
        if "://" in mirror.name
        else Path(mirror.name).name,
        "instance_id": task.id,
        "base_commit": base,
        "patch": patches.plain_text_diff(mirror, trees.baseline, fix),
        "test_patch": test_patch,
        "problem_statement": task.prompt,
        "hints_text": "",
        "created_at": "",
        "version": "1",
        "environment_setup_commit": base,
        "FAIL_TO_PASS": fail_to_pass,
        "PASS_TO_PASS": pass_to_pass,
        "image": image or f"swebench/sweb.eval.x86_64.{image_id}:latest",
        "eval_script": _eval_script(verifier, base, hidden, test_patch, by_test=bool(parser)),
        "log_parser": parser or _PARSERS["pytest"],
        "eval_type": "pass_and_fail",
        "tribranch": verifier.suite.model_dump(mode="json", exclude_none=True),
    }
    losses = ["its other suites of tests"] if others else []
    if not parser:
        losses.append("results test by test")
        if expected.golden.having("failed"):
            losses.append("its `ignore_tests`, so even golden will fail there")
    if task.runtime.name != DEFAULT:
        losses.append(f"its runtime, {task.runtime.name}, which your image must hold")
    if mirror.whole(base) != base:
        losses.append("the files of its submodules or of Git LFS, which your image must hold")
    return row, losses


def _their_name(test: str, runner: str) -> str:
    return " ".join(test.split()) if runner == "pytest" else TestId(test).qualified_name


def _exports(variables: dict[str, str]) -> str:
    """Lines of bash that set a runtime's variables. As in a sandbox, only `$PATH` in PATH is expanded."""
    lines = []
    for name, value in variables.items():
        parts = value.split("$PATH") if name == "PATH" else [value]
        if name.isidentifier():
            lines.append(f"export {name}=" + '"$PATH"'.join(map(shlex.quote, parts)) + "\n")
    return "".join(lines)


def _eval_script(verifier: Verifier, base: str, tests: Changes, test_patch: str, *, by_test: bool) -> str:
    """One command a line, since the harness splits the script into lines."""
    mirror, trees, runner = verifier.workspaces.mirror, verifier.trees, verifier.runner.name
    tree, whole = mirror.committed(base), mirror.tree(base)
    # git cannot restore a file of a submodule or of LFS from `base`, so those are patched where they lie.
    hidden = [path for path in tests if tree.get(path) == whole.get(path)]
    lines = ["#!/bin/bash", "set -uxo pipefail", "cd /testbed"]
    if workspace := verifier.workspaces.settings.workspace:
        links = [
            path for path, file in mirror.changes(base, trees.baseline).items() if file and file.mode == LINK
        ]
        lines += [f"ln -sfn /testbed {workspace}", *(f"ln -sfn . {shlex.quote(path)}" for path in links)]
    if hidden:
        lines.append(shlex.join(["rm", "-rf", "--", *hidden]))
        if existing := [path for path in hidden if path in tree]:
            lines.append(shlex.join(["git", "--literal-pathspecs", "checkout", base, "--", *existing]))
    if test_patch:
        lines.append(
            f"echo {base64.b64encode(test_patch.encode()).decode()} | base64 -d | git apply --whitespace=nowarn"
        )
    command = re.sub(r"\{(junit|results)_path\}", "/tmp/report", verifier.suite.command)
    if build := verifier.workspaces.runtime.build:
        command = f"(set -e\n{build}\n) >&2 || exit\n{command}"
    command = f"{_exports(verifier.workspaces.runtime.variables)}{_VERBOSE}\n{command}"
    command = f'bash -c "$(printf %b {shlex.quote(escape(command.encode()))})"'
    if not by_test:
        command = (
            f"{{ {command}; }} >/dev/null 2>&1 && echo PASSED {_WHOLE} || {{ echo FAILED {_WHOLE}; false; }}"
        )
    elif runner == "cargo":
        # Their parser takes only a name of one word, and Cargo writes `test name - should panic ... ok`.
        command = f"{command} 2>&1 | sed 's/ - should panic [.][.][.]/ .../'"
    lines += [": '>>>>> Start Test Output'", command]
    return "\n".join([*lines, ": '>>>>> End Test Output'", ""])
