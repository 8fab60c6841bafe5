"""SWE-bench rows and predictions, out and in."""

import base64
import re
import shlex
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from tribranch.base.text import read_json_rows
from tribranch.errors import TaskError, UsageError, explain
from tribranch.formats.portable import PortableTask
from tribranch.formats.tables import key_of, parse_list, read_csv
from tribranch.project.task_files import TaskFile
from tribranch.repo import patches
from tribranch.repo.tree import LINK
from tribranch.sandbox.process import escape
from tribranch.verify.verifier import Verifier

LOSSES = (
    "Each row names an image that you must build: the repository at /testbed, at base_commit, with its dependencies.",
    "SWE-bench reads results from the log and protects only the changed test files, so its verdicts are weaker.",
)
_PARSERS = {"pytest": "parse_log_pytest_v2", "go": "parse_log_gotest", "cargo": "parse_log_cargo"}
_WHOLE = "the-test-command"


def to_row(task: PortableTask, image: str | None) -> tuple[dict[str, Any], list[str]]:
    """A row, and what it lacks. Its `tribranch` field lets an import restore the tests exactly."""
    verifier, *others = sorted(task.verifiers, key=lambda found: found.runner.weaker)
    if verifier.suite.program:
        raise TaskError("its tests are a custom runner, which cannot be carried")
    mirror, trees, expected = verifier.workspaces.mirror, verifier.trees, verifier.expectation
    protection, runner = verifier.protection(expected.golden), verifier.runner.name
    base = mirror.resolve(f"{trees.baseline}^") if trees.baseline in mirror.made.values() else trees.baseline
    fix = {path: file for path, file in verifier.golden.changes.items() if not protection.covers(path)}
    test_patch = patches.plain_text_diff(mirror, trees.baseline, mirror.changes(trees.baseline, trees.test))
    lists = [
        [_their_name(test, runner) for test in tests]
        for tests in (expected.fail_to_pass, expected.pass_to_pass)
    ]
    fail_to_pass, pass_to_pass = lists if runner in _PARSERS else ([_WHOLE], [])
    row = {
        "repo": "/".join(re.split(r"[/:]", mirror.name.rstrip("/").removesuffix(".git"))[-2:])
        if "://" in mirror.name
        else Path(mirror.name).name,
        "instance_id": task.id,
        "base_commit": base,
        "patch": patches.plain_text_diff(mirror, trees.baseline, fix),
        "test_patch": test_patch,
        "problem_statement": task.description,
        "hints_text": "",
        "created_at": "",
        "version": "1",
        "environment_setup_commit": base,
        "FAIL_TO_PASS": fail_to_pass,
        "PASS_TO_PASS": pass_to_pass,
        "image": image
        or f"swebench/sweb.eval.x86_64.{re.sub(r'[^a-z0-9._-]', '-', task.id.lower().replace('__', '_1776_'))}:latest",
        "eval_script": _eval_script(verifier, base, test_patch),
        "log_parser": _PARSERS.get(runner, _PARSERS["pytest"]),
        "eval_type": "pass_and_fail",
        "tribranch": verifier.suite.model_dump(mode="json", exclude_none=True),
    }
    losses = ["its other suites of tests"] * bool(others) + ["results test by test"] * (
        runner not in _PARSERS
    )
    return row, losses


def _their_name(test: str, runner: str) -> str:
    return " ".join(test.split()) if runner == "pytest" else test.partition("::")[2]


def _eval_script(verifier: Verifier, base: str, test_patch: str) -> str:
    """One command a line, since the harness splits the script into lines."""
    mirror, trees, runner = verifier.workspaces.mirror, verifier.trees, verifier.runner.name
    hidden, tree = list(mirror.changes(trees.baseline, trees.test)), mirror.tree(base)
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
        lines.append(
            f"echo {base64.b64encode(test_patch.encode()).decode()} | base64 -d | git apply --whitespace=nowarn"
        )
    command = re.sub(r"\{(junit|results)_path\}", "/tmp/report", verifier.suite.command).replace(
        "go test", "go test -v"
    )
    command = f'bash -c "$(printf %b {shlex.quote(escape(command.encode()))})"'
    if runner not in _PARSERS:
        command = (
            f"{{ {command}; }} >/dev/null 2>&1 && echo PASSED {_WHOLE} || {{ echo FAILED {_WHOLE}; false; }}"
        )
    lines += [
        "export PYTEST_ADDOPTS='-rA --continue-on-collection-errors'",
        ": '>>>>> Start Test Output'",
        command,
    ]
    return "\n".join([*lines, ": '>>>>> End Test Output'", ""])


def read_rows(path: Path) -> list[dict[str, Any]]:
    needed = ("instance_id", "base_commit", "patch", "problem_statement", "fail_to_pass", "pass_to_pass")
    if path.suffix.lower() == ".parquet":
        raise UsageError(f"{path} is Parquet. Save it as JSON Lines first.")
    found = read_csv(path, needed) if path.suffix.lower() in (".csv", ".tsv") else read_json_rows(path)
    rows = [{key_of(key): value for key, value in row.items()} for row in found]
    for number, row in enumerate(rows, 1):
        if wrong := [
            key for key in needed if not isinstance(row.get(key), str | list if "_to_" in key else str)
        ]:
            raise UsageError(f"Row {number} of {path} has no {wrong[0]}.")
    return rows


def to_task_files(
    row: dict[str, Any], name: str, repo: str | None, test_command: str | None
) -> dict[str, bytes]:
    """A task file and its patches, by file name."""
    lists = {
        key: [_our_name(test) for test in parse_list(row[key], f"{key} of {name}")]
        for key in ("fail_to_pass", "pass_to_pass")
    }
    files = {test.partition("::")[0] for tests in lists.values() for test in tests if ".py::" in test}
    selected = parse_list(row.get("selected_test_files_to_run"), f"selected_test_files_to_run of {name}")
    own = row.get("tribranch") if isinstance(row.get("tribranch"), dict) else None
    suite = own or {
        **lists,
        "test_files": sorted(files) or [path for path in selected if "." in path] or None,
    }
    sections = [
        row["problem_statement"],
        *(f"{key.title()}:\n{row[key]}" for key in ("requirements", "interface") if row.get(key)),
    ]
    patched = {f"{name}.golden.patch": row["patch"], f"{name}.test.patch": str(row.get("test_patch") or "")}
    fields = {
        "repo": repo,
        "baseline": row["base_commit"].strip(),
        "prompt": "\n\n".join(sections).replace("\r\n", "\n"),
    }
    fields |= {
        "golden_patch": f"{name}.golden.patch",
        "test_patch": f"{name}.test.patch",
        "hints": row.get("hints_text") or (),
    }
    try:
        task = TaskFile.model_validate(
            suite | fields | ({"test_command": test_command} if test_command else {})
        )
    except ValidationError as error:
        raise UsageError(f"The row {name} makes no task: {explain(error)}") from None
    return {
        file: text.encode(errors="replace")
        for file, text in (patched | {f"{name}.toml": task.toml()}).items()
    }


def _our_name(test: str) -> str:
    """SWE-bench cut some ids at their first space, and names unittest's as `method (module.Class)`."""
    if unittest := re.fullmatch(r"(\w+) \(([\w.]+?)\.(\w+)(?:\.\1)?\)", test):
        return f"{unittest[3]}::{unittest[1]}"
    return f"{test}*" if test.count("[") > test.count("]") else test


def read_predictions(path: Path) -> tuple[dict[str, str], str | None]:
    """Patches by instance id, and the model that made them."""
    rows = read_json_rows(path)
    if len(rows) == 1 and all(isinstance(value, dict) for value in rows[0].values()):
        rows = [{"instance_id": name, **row} for name, row in rows[0].items()]
    found: dict[str, str] = {}
    for number, row in enumerate(rows, 1):
        name, patch = row.get("instance_id"), row.get("model_patch", row.get("patch", 0))
        if not isinstance(name, str) or not isinstance(patch, str | None):
            raise UsageError(f"Prediction {number} of {path} needs an instance_id and a model_patch.")
        if name in found:
            raise UsageError(f"{path} has two predictions for {name}. Give each attempt a file of its own.")
        found[name] = patch or ""
    if not found:
        raise UsageError(f"{path} holds no predictions.")
    model = rows[0].get("model_name_or_path") or rows[0].get("prefix")
    return found, str(model) if model else None
