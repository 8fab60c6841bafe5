"""Tasks as SWE-bench rows."""

import base64
import re
import shlex
from pathlib import Path
from typing import Any

from tribranch import languages
from tribranch.errors import TaskError
from tribranch.repo import patches
from tribranch.repo.mirror import Mirror
from tribranch.repo.tree import LINK, Changes
from tribranch.sandbox.process import escape
from tribranch.task.runtime import DEFAULT
from tribranch.task.task import Task
from tribranch.task.test_id import TestId
from tribranch.verify.expectation import unknown_names
from tribranch.verify.suites import telling
from tribranch.verify.verifier import Verifier
from tribranch.workspace.workspaces import Workspaces

LOSSES = (
    "Each row names an image that you must build: the repository at /testbed, at base_commit, with its dependencies.",
    "SWE-bench reads results from the log and protects only the changed test files, so its verdicts are weaker.",
)
_PARSERS = {"pytest": "parse_log_pytest_v2", "go": "parse_log_gotest", "cargo": "parse_log_cargo"}
_WHOLE = "the-test-command"


def to_row(workspaces: Workspaces, task: Task, image: str | None) -> tuple[dict[str, Any], list[str]]:
    """A row, and what it lacks. Its `tribranch` field lets an import restore the tests exactly."""
    verifier = _best_verifier(workspaces, task)
    mirror = verifier.workspaces.mirror
    baseline = verifier.trees.baseline
    expected = verifier.expectation
    protection = verifier.protection(expected.golden)
    base = mirror.original(baseline)
    fix = {path: file for path, file in verifier.golden.changes.items() if not protection.covers(path)}
    hidden = verifier.hidden | protection.borrowed
    test_patch = patches.plain_text_diff(mirror, baseline, hidden)
    runner = verifier.runner.name
    by_test = runner in _PARSERS and expected.required.isdisjoint(expected.golden.by_exit_status)
    image_id = re.sub(r"[^a-z0-9._-]", "-", task.id.lower().replace("__", "_1776_"))
    row = {
        "repo": _repository(mirror.name),
        "instance_id": task.id,
        "base_commit": base,
        "patch": patches.plain_text_diff(mirror, baseline, fix),
        "test_patch": test_patch,
        "problem_statement": task.prompt,
        "hints_text": "",
        "created_at": "",
        "version": "1",
        "environment_setup_commit": base,
        "FAIL_TO_PASS": [_their_name(test, runner) for test in expected.fail_to_pass]
        if by_test
        else [_WHOLE],
        "PASS_TO_PASS": [_their_name(test, runner) for test in expected.pass_to_pass] if by_test else [],
        "image": image or f"swebench/sweb.eval.x86_64.{image_id}:latest",
        "eval_script": _eval_script(verifier, base, hidden, test_patch, by_test=by_test),
        "log_parser": _PARSERS[runner if by_test else "pytest"],
        "eval_type": "pass_and_fail",
        "tribranch": _suite_alone(verifier),
    }
    return row, _losses(task, verifier, base, by_test=by_test)


def _best_verifier(workspaces: Workspaces, task: Task) -> Verifier:
    """A row holds one suite."""
    carried = [verifier for verifier in Verifier.all_of(workspaces, task) if not verifier.suite.program]
    if not carried:
        raise TaskError("its tests are a custom runner, which cannot be carried")
    return min(telling(carried), key=lambda verifier: verifier.runner.weaker)


def _suite_alone(verifier: Verifier) -> dict[str, Any]:
    """As keys of a task file. Lists that it shared with other suites are cut down to its own tests."""
    suite = verifier.suite
    fields = suite.model_dump(mode="json", exclude_none=True, exclude={"is_one_of_several", "guard"})
    fields |= {"partial_credit": True} if verifier.gives_partial_credit else {}
    unknown = unknown_names(suite, verifier.expectation.golden)
    for key in fields.keys() & {"fail_to_pass", "pass_to_pass"}:
        fields[key] = [name for name in fields[key] if name not in unknown]
    return fields


def _losses(task: Task, verifier: Verifier, base: str, *, by_test: bool) -> list[str]:
    losses = ["its other suites of tests"] if len(task.suites) > 1 or task.guards else []
    if not by_test:
        losses.append("results test by test")
        if verifier.expectation.golden.having("failed"):
            losses.append("its `ignore_tests`, so even golden will fail there")
    if verifier.gives_partial_credit:
        losses.append("its partial credit, which only an import of the row restores")
    if task.runtime.name != DEFAULT:
        losses.append(f"its runtime, {task.runtime.name}, which your image must hold")
    if verifier.workspaces.mirror.whole(base) != base:
        losses.append("the files of its submodules or of Git LFS, which your image must hold")
    return losses


def _repository(source: str) -> str:
    """`owner/name` of a URL, or a folder's name."""
    if "://" not in source:
        return Path(source).name
    parts = re.split(r"[/:]", source.rstrip("/").removesuffix(".git"))
    return "/".join(parts[-2:])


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


def _verbose() -> str:
    """A line of bash after which each runner names every test in its log, where their parsers look."""
    variables: dict[str, str] = {}
    for runner in languages.RUNNERS.values():
        variables |= runner.verbose_options
    return "export " + " ".join(f'{name}="${{{name}-}} {options}"' for name, options in variables.items())


def _eval_script(verifier: Verifier, base: str, tests: Changes, test_patch: str, *, by_test: bool) -> str:
    """One command a line, since the harness splits the script into lines."""
    lines = ["#!/bin/bash", "set -uxo pipefail", "cd /testbed"]
    lines += _links(verifier, base)
    lines += _restoring(verifier.workspaces.mirror, base, tests)
    if test_patch:
        encoded = base64.b64encode(test_patch.encode()).decode()
        lines.append(f"echo {encoded} | base64 -d | git apply --whitespace=nowarn")
    command = _test_command(verifier, by_test=by_test)
    return "\n".join([*lines, ": '>>>>> Start Test Output'", command, ": '>>>>> End Test Output'", ""])


def _links(verifier: Verifier, base: str) -> list[str]:
    """Commands that show /testbed where the task expects its workspace."""
    workspace = verifier.workspaces.settings.workspace
    if not workspace:
        return []
    lines = [f"ln -sfn /testbed {workspace}"]
    for path, file in verifier.workspaces.mirror.changes(base, verifier.trees.baseline).items():
        if file and file.mode == LINK:
            lines.append(f"ln -sfn . {shlex.quote(path)}")
    return lines


def _restoring(mirror: Mirror, base: str, tests: Changes) -> list[str]:
    """git cannot restore a file of a submodule or of LFS from `base`, so those are patched where they lie."""
    tree = mirror.committed(base)
    whole = mirror.tree(base)
    hidden = [path for path in tests if tree.get(path) == whole.get(path)]
    lines = [shlex.join(["rm", "-rf", "--", *hidden])] if hidden else []
    if existing := [path for path in hidden if path in tree]:
        lines.append(shlex.join(["git", "--literal-pathspecs", "checkout", base, "--", *existing]))
    return lines


def _test_command(verifier: Verifier, *, by_test: bool) -> str:
    runtime = verifier.workspaces.runtime
    script = re.sub(r"\{(junit|results)_path\}", "/tmp/report", verifier.suite.command)
    if runtime.build:
        script = f"(set -e\n{runtime.build}\n) >&2 || exit\n{script}"
    script = f"{_exports(runtime.variables)}{_verbose()}\n{script}"
    command = f'bash -c "$(printf %b {shlex.quote(escape(script.encode()))})"'
    if not by_test:
        return (
            f"{{ {command}; }} >/dev/null 2>&1 && echo PASSED {_WHOLE} || {{ echo FAILED {_WHOLE}; false; }}"
        )
    if verifier.runner.name == "cargo":
        # Their parser takes only a name of one word, and Cargo writes `test name - should panic ... ok`.
        return f"{command} 2>&1 | sed 's/ - should panic [.][.][.]/ .../'"
    return command
