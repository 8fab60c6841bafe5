"""Our own readers, given damaged copies of good input. Each reads it, or refuses it in its own words."""

import asyncio
import json
import socket
from contextlib import asynccontextmanager, suppress

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tribranch import Suite, UsageError
from tribranch.datasets.layout import Dataset
from tribranch.formats import swebench
from tribranch.formats.swebench_tests import Base, RowTests
from tribranch.languages import RUNNERS
from tribranch.project.task_files import TaskFile
from tribranch.project.taskset import read_taskset
from tribranch.server import hud6
from tribranch.server.pool import Pool
from tribranch.settings import Settings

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


def read_rows(path):
    rows = swebench.read_rows(path)
    for row in rows:
        suite = RowTests(row, "a", Base({}, lambda paths: {})).suite(None)
        swebench.to_task_file(row, "a", suite | {"baseline": "b"}, swebench.diffs(row))[0].toml()
    return rows


FILES = {
    "taskset.json": (b'[{"scenario": "c:a", "args": {"n": 1}, "slug": "s"}, {"id": "b"}]', read_taskset),
    "rows.json": (
        json.dumps(ROW).encode(),
        read_rows,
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


ECHO = """
from env import env
@env.scenario("echo")
async def echo(n: list[int] | None = None, word: str = ""):
    yield float((yield "Say yes.") == "yes")
"""
START = {"method": "tasks.start", "params": {"id": "echo", "args": {"n": [1]}}}
GRADE = {"method": "tasks.grade", "params": {"answer": "yes"}}
REQUESTS = [
    START,
    GRADE,
    {"method": "hello", "params": {"session_id": "s"}},
    {"method": "tasks.list"},
    {"method": "tasks.cancel"},
    {"method": "tunnel.open", "params": {"capability": "none"}},
]
CODES = {hud6.PARSE_ERROR, hud6.WRONG_STATE, hud6.UNKNOWN_METHOD, hud6.BAD_PARAMS, hud6.TASK_FAILED}
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=2), inner, max_size=2),
    max_leaves=3,
)
odd_params = st.fixed_dictionaries(
    {},
    optional={
        "id": st.sampled_from(["echo", "coding:echo", "absent", "", "\0"]),
        "args": st.dictionaries(st.sampled_from(["n", "word", "self", "scenario", ""]), values, max_size=2),
        "answer": values,
        "session_id": st.text(max_size=2),
    },
)


def encoded(request, number=1):
    return json.dumps({"id": number, **request}).encode()


# Damaged bytes seldom get past the parser, so most frames are well formed and hold odd values.
frames = st.lists(
    st.builds(damaged, st.sampled_from(REQUESTS).map(encoded), edits)
    | st.builds(
        lambda request, params, number: encoded(
            request | {"params": request.get("params", {}) | params}, number
        ),
        st.sampled_from(REQUESTS),
        odd_params,
        st.integers() | st.text(max_size=2),
    ),
    min_size=1,
    max_size=6,
).map(b"\n".join)


@asynccontextmanager
async def connection(control):
    """A function that sends one line to the server and gives its reply, which must be a proper one."""
    ours, theirs = socket.socketpair()
    reader, writer = await asyncio.open_connection(sock=ours, limit=hud6.MAX_FRAME_BYTES)
    served = asyncio.create_task(
        control.connected(*await asyncio.open_connection(sock=theirs, limit=hud6.MAX_FRAME_BYTES))
    )

    async def call(line):
        writer.write(line + b"\n")
        reply = json.loads(await asyncio.wait_for(reader.readline(), 30))
        assert reply.keys() - {"result", "error"} == {"jsonrpc", "id"} and len(reply) == 3
        code = reply["error"]["code"] if "error" in reply else None
        assert code is None or (code in CODES and reply["error"]["message"])
        assert reply["id"] == (None if code == hud6.PARSE_ERROR else json.loads(line).get("id"))
        return reply

    try:
        yield call
        writer.write_eof()
        assert await reader.read() == b"", "a request was answered twice"
    finally:
        writer.close()
        await served


@pytest.fixture
def echo(project):
    return project.write({"tasks/echo.py": ECHO}).load()


@settings(max_examples=100)
@example(data=b"\n".join(DEEP))
@given(data=frames)
def test_each_control_frame_gets_one_reply_and_the_session_goes_on(echo, data):
    async def talk():
        pool = Pool(echo)
        async with pool.running(), connection(hud6.ControlChannel(pool, "")) as call:
            for line in data.split(b"\n"):
                await call(line)
            assert await call(encoded(START, 7)) == {
                "jsonrpc": "2.0",
                "id": 7,
                "result": {"prompt": "Say yes."},
            }
            assert (await call(encoded(GRADE)))["result"]["score"] == 1
            assert not pool.live

    asyncio.run(talk())


@settings(max_examples=50)
@given(data=frames)
def test_no_frame_from_a_stranger_touches_a_live_episode(echo, data):
    async def talk():
        pool = Pool(echo)
        control = hud6.ControlChannel(pool, "")
        control.exposed = True
        async with pool.running(), connection(control) as call:
            await call(encoded(START))
            async with connection(control) as stranger:
                for line in data.split(b"\n"):
                    assert (await stranger(line))["error"]["code"] in (hud6.PARSE_ERROR, hud6.WRONG_STATE)
            assert (await call(encoded(GRADE)))["result"]["score"] == 1

    asyncio.run(talk())
