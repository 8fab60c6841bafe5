"""Our own readers, given damaged copies of good input. Each reads it, or refuses it in its own words."""

import json
from contextlib import suppress

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from tribranch import Suite, UsageError
from tribranch.formats import swebench
from tribranch.formats.anvil import Dataset
from tribranch.project.task_files import TaskFile
from tribranch.project.taskset import read_taskset
from tribranch.server.hud6 import Frame
from tribranch.settings import Settings
from tribranch.verify.runners import RUNNERS

PIECES = [
    b'"',
    b"'",
    b"\n",
    b"\r",
    b"\0",
    b"\xff",
    b"[",
    b"]",
    b"{",
    b"}",
    b",",
    b":",
    b"<",
    b"&",
    b"null",
    b"1e999",
    b"\\ud800",
    b"[]",
    b"{}",
    b"- ",
    b"*a",
    b"7",
]
DEEP = [
    b"[" * 200_000,
    b'{"a":' * 200_000,
    b"<a>" * 200_000,
    b"a = " + b"[" * 200_000,
    b"9" * 200_000,
    b"- " * 200_000,
]
ROW = {
    "instance_id": "a",
    "base_commit": "abcdef1",
    "patch": "p",
    "problem_statement": "s",
    "FAIL_TO_PASS": '["t"]',
    "PASS_TO_PASS": [],
    "hints_text": "h",
    "tribranch": {},
}
REPORTS = {
    "pytest": b'{"key":"k","kind":"start"}\n{"key":"k","kind":"test","test":"a","status":"passed"}\n{"key":"k","kind":"end"}\n',
    "go": b'{"Action":"output","Package":"p","Test":"T","Output":"x"}\n{"Action":"pass","Package":"p","Test":"T"}\n',
    "cargo": b"crate src/lib.rs\nok a::b\nfailed: why c\nexit 101\n",
    "junit": b'<?xml version="1.0"?><testsuite><testcase classname="c" name="n"><failure message="m">t</failure></testcase></testsuite>',
    "script": b'{"tests": [{"name": "a", "status": "PASSED"}]}',
}
FILES = {
    "taskset.json": (b'[{"scenario": "c:a", "args": {"n": 1}, "slug": "s"}, {"id": "b"}]', read_taskset),
    "rows.json": (
        json.dumps(ROW).encode(),
        lambda path: [swebench.to_task_files(row, "a", None, None) for row in swebench.read_rows(path)],
    ),
    "predictions.json": (
        b'{"a": {"model_patch": "p", "model_name_or_path": "m"}}',
        swebench.read_predictions,
    ),
    "task.toml": (b'commit = "a"\nprompt = "p"\nhints = ["h"]\ntimeout = 1\n', TaskFile.read),
    "pyproject.toml": (
        b'[tool.tribranch]\nkeep = "[\\"a\\"]"\nvariables = {A = "b"}\n[tool.hud]\nimage = "i"',
        lambda path: Settings.load(path.parent),
    ),
    "task-1/tasks.csv": (
        b'instance_id,base_commit,patch,problem_statement\na,abcdef1,"p\n""q""",s\n',
        lambda path: Dataset(path.parents[1]).instances(),
    ),
    "task-1/instance_info.txt": (
        b"Instance ID: a\nFAIL_TO_PASS: ['t']\nPASS_TO_PASS: []\n",
        lambda path: Dataset(path.parents[1]).instances(),
    ),
    "tasks/instances.yaml": (
        b"- instance_id: &a a\n  problem_statement: 's'\n",
        lambda path: Dataset(path.parents[1]).selection(),
    ),
}
edits = st.lists(
    st.tuples(st.floats(0, 1), st.integers(0, 12), st.sampled_from(PIECES) | st.binary(max_size=3)),
    max_size=4,
)


def damaged(data, changes):
    for place, cut, piece in changes:
        start = int(place * len(data))
        data = data[:start] + piece + data[start + cut :]
    return data


def with_deep_input(test):
    for piece in DEEP:
        test = example(changes=[(0, 0, piece)])(example(changes=[(0.8, 0, piece)])(test))
    return settings(max_examples=200)(test)


@pytest.mark.parametrize("name", REPORTS)
@with_deep_input
@given(changes=edits)
def test_reports(name, changes):
    runner = RUNNERS[name](Suite(), "secret")
    assert runner.read(REPORTS[name], 0, "").results
    try:
        report = runner.read(damaged(REPORTS[name], changes), 0, "")
    except ValueError as refusal:
        assert type(refusal) is ValueError
    else:
        assert type(report).model_validate_json(report.model_dump_json()) == report


@pytest.mark.parametrize("name", FILES)
@with_deep_input
@given(changes=edits)
def test_files(tmp_path, name, changes):
    for other, content in {
        **{other: good for other, (good, _) in FILES.items()},
        "task-1/task_tests.py": b"",
    }.items():
        (tmp_path / other).parent.mkdir(exist_ok=True)
        (tmp_path / other).write_bytes(content)
    good, read = FILES[name]
    assert read(tmp_path / name)
    (tmp_path / name).write_bytes(damaged(good, changes))
    with suppress(UsageError):
        read(tmp_path / name)


@with_deep_input
@given(changes=edits)
def test_control_frames(changes):
    good = b'{"id": 1, "method": "tasks.start", "params": {"id": "a", "args": {"n": [1]}}}'
    assert Frame.model_validate_json(good).params.args == {"n": [1]}
    with suppress(ValidationError):
        json.dumps(Frame.model_validate_json(damaged(good, changes)).id)
