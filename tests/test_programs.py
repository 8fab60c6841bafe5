"""Agents that run inside the sandbox: the gateway as they see it, and the real Claude Code and Codex."""

import importlib.util
import json
import shlex
import sys
import threading
import time
from itertools import islice

import pytest

from endings import FIX_AS_TEXT
from fake_model import KEY, bash, fails, has_replied
from support import FIX, MENDED, NEW_TESTS, START, need, play_one, read_json, repository, sh
from tribranch import UsageError
from tribranch.agents.providers import DEFAULT_MODEL
from tribranch.agents.retries import Refused

pytestmark = pytest.mark.anyio
CLIENT = """
import json, os, sys, urllib.request as web
def post(route="/chat/completions", **more):
    body = {"model": "another", "messages": [{"role": "user", "content": "Hi"}], **more}
    try:
        return web.urlopen(os.environ["OPENAI_BASE_URL"] + route, json.dumps(body).encode())
    except web.HTTPError as error:
        return error
"""
SWALLOWS = """
received = b""
try:
    for line in post(stream=True):
        received += line
except Exception as error:
    print(error)
if b'"abort"' in received:
    post(user="saw the end")
"""
"""A program that reads how a broken reply ended says so in a second request, which a test can see."""
COUNTER = """
from env import env
from tribranch import current_episode
@env.tool()
def count(by: int) -> int:
    "Adds to the count."
    state = current_episode().state
    state["count"] = state.get("count", 0) + by
    return 41 + state["count"]
"""


async def run_script(project, script, **config):
    command = f"python -c {shlex.quote(CLIENT + script)}"
    return await play_one(project, **{"name": "command", "command": command, "model": "local"} | config)


def saved(project, name):
    return read_json(project.path / "run/shapes/attempt_1" / name)


@pytest.mark.slow
def test_a_command_needs_no_model_and_reads_its_prompt(project):
    (project.path / "agent.sh").write_text(
        f"#!/bin/sh\ngrep -q 'Mend area' && {FIX}echo $1; ! touch $0 2>/dev/null"
    )
    (project.path / "agent.sh").chmod(0o777)
    project.cli("tribranch", "eval", "--agent-command", "./agent.sh 'All done.'", "--output", "run")
    assert (saved(project, "result.json")["reward"], saved(project, "submission.json")["answer"]) == (
        1,
        "All done.",
    )
    project.write({"agent.sh": "#!/bin/sh\n"})
    again = project.cli(
        "tribranch", "eval", "--agent-command", "./agent.sh 'All done.'", "--output", "run", status=2
    )
    assert "its program changed" in again.text


@pytest.mark.parametrize("ending", ["echo oops >&2; exit 3", "kill -SEGV $$", "no-such-program"])
async def test_a_crash_is_an_error(project, ending):
    result = await play_one(project, name="command", command=f"{FIX}{ending}")
    assert (result.reward, result.error.boundary) == (None, "model") and "exit code" in result.error.message


RUN_THE_REPLY = """
import subprocess
subprocess.run(["bash", "-c", json.load(post())["choices"][0]["message"]["content"]])
"""
OFFER = 'tools=[{"type": "function", "function": {"name": "bash"}}]'


@pytest.mark.parametrize(
    ("reply", "script", "ending"),
    [
        ("$'\\x6bill' -9 $PPID", RUN_THE_REPLY, (0, "killed")),
        (f"{FIX}kill -SEGV $PPID", RUN_THE_REPLY, (1, "killed")),
        (FIX, RUN_THE_REPLY + "raise KeyError", (None, None)),
        ("true", RUN_THE_REPLY + "os.abort()", (None, None)),
        ("No kill.", f"post({OFFER}); os.kill(os.getpid(), 9)", (None, None)),
    ],
    ids=["killed", "made-to-crash", "raises", "aborts", "killed-before-any-command"],
)
async def test_a_program_that_the_model_ends_is_graded_and_one_that_crashes_is_not(
    project, service, reply, script, ending
):
    service.otherwise = {"text": reply}
    result = await run_script(project, script)
    assert (result.reward, result.stop_reason, result.steps) == (*ending, 1)


@pytest.mark.parametrize(
    ("script", "limits", "words"),
    [
        ("post('/embeddings')", {}, "no reply from the model"),
        ("post(); post(web_search_options={})", {}, "refuses web_search_options"),
        ("os.system('sleep 600')", {"max_seconds": 1}, "before the model had replied"),
    ],
)
async def test_a_model_that_was_not_asked_gets_no_reward(project, service, script, limits, words):
    service.otherwise = {"text": "Hello."}
    result = await run_script(project, script, **limits)
    assert result.reward is None and words in result.error.message


async def test_a_blocked_request_is_not_sent_again_by_a_program(project, service):
    service.otherwise = fails(400, "The safety system has stopped this conversation.")
    result = await run_script(project, "post(); post()")
    assert (result.reward, len(service.requests)) == (None, 1) and "blocked" in result.error.message


async def test_a_flag_that_a_programs_api_lacks_stops_the_run(project, service):
    with pytest.raises(Refused, match="--seed needs chat completions"):
        await run_script(project, "post('/responses', input='Hi')", seed=1)
    assert not service.requests


def slowly(stream, seconds=0.1):
    for event in stream:
        yield event
        time.sleep(seconds)


@pytest.mark.parametrize(("calls", "ending"), [(2, (2, "done")), (9, (3, "steps"))])
async def test_a_call_that_the_program_hangs_up_on_still_counts(project, service, calls, ending):
    service.otherwise = {"text": "More.", "through": slowly}
    script = f"for _ in range({calls}):\n    with post(stream=True) as stream:\n        stream.readline()"
    result = await run_script(project, script, max_steps=3, model="gpt-4o")
    assert (result.reward, result.steps, result.stop_reason) == (0, *ending)
    assert result.usage.prompt_tokens == 1000 * len(service.requests) == 1000 * result.steps
    assert result.usage.cost_usd > 0


async def test_such_a_call_is_a_step_even_if_its_rest_never_comes(project, service):
    service.otherwise = {"text": "More.", "through": lambda stream: slowly(islice(stream, 3), 0.4)}
    script = "for _ in range(9):\n    with post(stream=True) as stream:\n        stream.readline()"
    result = await run_script(project, script, max_steps=2, model="gpt-4o")
    assert (result.stop_reason, len(service.requests), result.usage.cost_usd) == ("steps", 2, None)


async def test_a_reply_that_comes_after_the_program_gave_up_is_paid_for_and_is_no_score(project, service):
    service.otherwise = lambda _: time.sleep(2) or {"text": "Late."}
    script = "import socket\nsocket.setdefaulttimeout(0.7)\ntry:\n    post()\nexcept OSError:\n    pass"
    result = await run_script(project, script)
    assert (result.reward, result.usage.prompt_tokens) == (None, 1000)


async def test_a_program_is_given_garbled_calls_put_right(project, service):
    def twice(stream):
        for event in stream:
            yield event
            if '"call_1"' in json.dumps(event):
                yield json.loads(json.dumps(event).replace("call_1", "another"))

    service.script = [bash("true") | {"through": twice}]
    service.otherwise = {"reasoning": FIX_AS_TEXT}
    script = f"""
assert b'"index": 1' in post(stream=True, {OFFER}).read()
assert b'"name": "bash"' in post(stream=True, {OFFER}).read()
(call,) = json.load(post({OFFER}))["choices"][0]["message"]["tool_calls"]
os.system(json.loads(call["function"]["arguments"])["command"])
"""
    result = await run_script(project, script)
    assert (result.error, result.reward) == (None, 1)


async def test_the_gateway_reaches_only_the_model(project, service):
    service.otherwise = {"text": f"Hello {KEY}"}
    script = """
picture = [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": "https://example.invalid/a"}}]}]
page = [{"role": "user", "content": [{"type": "document", "source": {"type": "url", "url": "https://example.invalid"}}]}]
film = [{"role": "user", "content": [{"type": "video_url", "video_url": {"url": "https://example.invalid/a"}}]}]
nested = [{"role": "user", "content": [{"type": "document", "source": {"type": "content", "content": page[0]["content"]}}]}]
assert post(messages=film).status == post("/messages", messages=nested).status == 400
statuses = [
    post("/files").status, post("/../../v1/chat/completions").status, post(web_search_options={}).status,
    post(messages=picture).status, post(messages=7).status, post("/messages", messages=page).status,
    post("/messages", tools=[{"type": "web_search_20250305", "name": "web_search"}]).status,
    post("/responses", input="Hi", tools=[{"type": "namespace", "tools": [{"type": "mcp"}]}]).status,
]
assert statuses == [404, 404, 400, 400, 400, 400, 400, 400], statuses
open("seen", "w").write(post().read().decode() + str(os.environ))
"""
    result = await run_script(project, script, temperature=0.5)
    assert (result.error, result.steps) == (None, 1)
    assert [(request["model"], request["temperature"]) for request in service.requests] == [("local", 0.5)]
    seen = (project.path / "run/shapes/attempt_1/patch.diff").read_text()
    assert "Hello" in seen and KEY not in seen and str(service.server_port) not in seen


async def test_a_stream_is_passed_on_as_it_comes(project, service):
    heard = threading.Event()

    def only_once_it_is_heard(stream):
        yield next(stream)
        yield from stream if heard.wait(60) else ()

    service.script = [
        {"text": "One", "through": only_once_it_is_heard},
        lambda _: heard.set() or {"text": "Two"},
    ]
    script = """
stream = post(stream=True)
assert stream.readline().startswith(b"data:")
post().read()
rest = stream.read()
assert b"[DONE]" in rest and b"usage" not in rest
"""
    result = await run_script(project, script)
    assert (result.error, result.steps, result.usage.prompt_tokens) == (None, 2, 2000)


@pytest.mark.parametrize(
    "reply",
    [
        fails(503, retry_after=0.01),
        fails(400),
        {"text": "I", "finish": "abort"},
        {"text": "I will", "through": lambda s: islice(s, 2)},
    ],
)
@pytest.mark.slow
async def test_a_failure_that_the_program_swallows_is_still_an_error(project, service, reply):
    service.otherwise = reply
    result = await run_script(project, SWALLOWS)
    assert result.reward is None and result.error.boundary == "model" and "no answer" in result.error.message
    assert "saw the end" not in str(service.requests)


@pytest.mark.slow
async def test_a_program_that_hangs_after_a_failed_call_is_an_error(project, service):
    service.otherwise = fails(400)
    result = await run_script(project, "post(); os.system('sleep 600')", max_seconds=4)
    assert (result.reward, result.error.boundary) == (None, "model")


@pytest.mark.parametrize(
    ("limit", "reason"), [({"max_steps": 3}, "steps"), ({"max_cost": 0.008, "model": "gpt-4o"}, "cost")]
)
async def test_calls_at_once_do_not_pass_the_limit(project, service, limit, reason):
    service.otherwise = {"text": "More."}
    script = (
        f"import threading\nos.system({FIX!r})\nfor _ in range(20): threading.Thread(target=post).start()"
    )
    result = await run_script(project, script, **limit)
    assert (result.reward, result.stop_reason, len(service.requests)) == (1, reason, 3)


@pytest.mark.slow
async def test_the_model_is_still_there_after_the_agent_kills_the_relay(project, service):
    service.otherwise = {"text": "Here."}
    script = """
import glob, time
for path in glob.glob("/proc/[0-9]*/cmdline"):
    if open(path).read().startswith("python3\\0-IS"):
        os.kill(int(path.split("/")[2]), 9)
        open("killed", "w")
for _ in range(600):
    try:
        sys.exit(post().status - 200)
    except OSError:
        time.sleep(0.1)
"""
    assert (await run_script(project, script)).steps == 1
    assert "killed" in (project.path / "run/shapes/attempt_1/patch.diff").read_text()


@pytest.mark.parametrize(
    ("installed", "is_a_release"),
    [
        ("lib/python3.11/site-packages/shapes/{__init__,plane}.py", True),
        ("lib/python3.11/site-packages/shapes/{__init__,cubes}.py", False),
        ("lib/python3.11/site-packages/solo.py", True),
        ("node_modules/@geo/shapes/index.js", True),
    ],
)
async def test_an_agent_that_could_read_a_release_of_the_repository_is_not_played(
    project, tmp_path, installed, is_a_release
):
    start = START | {"solo.py": "", "package.json": '{"name": "@geo/shapes"}'}
    repo = repository(
        tmp_path / "repo", start, test={"tests/test_new.py": NEW_TESTS}, golden={"shapes/plane.py": MENDED}
    )
    sh(
        "bash",
        "-c",
        f"mkdir -p own/{installed.rpartition('/')[0]}; touch own/pyvenv.cfg own/{installed}",
        cwd=tmp_path,
    )
    project.write({"agents/idle.toml": f'command = "true"\nmounts = ["{tmp_path}/own"]'})
    result = await play_one(project, settings={"repo": str(repo)}, name="idle")
    assert result.reward == (None if is_a_release else 0)
    assert not is_a_release or "could read the fix" in result.error.message


@pytest.mark.slow
async def test_an_agent_file_brings_its_environment_and_not_the_engines(project, tmp_path):
    sh(sys.executable, "-m", "venv", "--without-pip", tmp_path / "own")
    (next(tmp_path.glob("own/lib/*/site-packages")) / "fixer.py").write_text(f"import os; os.system({FIX!r})")
    (tmp_path / "own/bin/fixer").write_text(
        f"#!{tmp_path}/own/bin/python\nimport fixer, os; print(os.environ['MOOD'])"
    )
    (tmp_path / "own/bin/fixer").chmod(0o755)
    project.write(
        {
            "agents/fixer.toml": f'\ufeffcommand = "{tmp_path}/own/bin/fixer"\r\nvariables = {{MOOD = "glad"}}\r\n'
        }
    )
    assert (await play_one(project, name="fixer")).reward == 1 and saved(project, "submission.json")[
        "answer"
    ] == "glad"
    project.write(
        {
            "agents/ours.toml": 'command = "tribranch --help"',
            "agents/nosy.toml": 'command = "true"\nmounts = [".."]',
            "agents/typo.toml": 'comand = "x"',
        }
    )
    for name, words in {
        "nosy": "No sandbox may see",
        "ours": "installed beside Tribranch",
        "typo": "Did you mean 'command'",
    }.items():
        with pytest.raises(UsageError, match=words):
            await play_one(project, name=name)


REAL = {"claude-code": ("claude_agent_sdk", DEFAULT_MODEL), "codex": ("codex_cli_bin", "local")}


@pytest.fixture(params=REAL)
def real(request):
    package, model = REAL[request.param]
    need(importlib.util.find_spec(package), f"the {request.param} extra is not installed")
    return {"name": request.param, "model": model}


@pytest.mark.slow
async def test_the_real_program_solves_a_task_with_its_own_tools_and_ours(project, service, real, backend):
    graded = "    yield Grade.from_subscores"
    task = (project.path / "tasks/shapes.py").read_text()
    task = task.replace(
        graded,
        "    from tribranch import current_episode\n    assert current_episode().state['count'] == 1\n"
        + graded,
    )
    project.write({"tasks/count.py": COUNTER, "tasks/shapes.py": task})
    call = (
        ("mcp__project__count", '{"by": 1}')
        if real["name"] == "claude-code"
        else ("count", '{"by": 1}', "mcp__project")
    )
    look = "env; cat /proc/net/dev"
    service.script = [fails(529, retry_after=0.1), bash(look), {"call": call}, bash(FIX), {"text": "Done."}]
    result = await play_one(project, settings=backend, **real)
    assert (result.error, result.reward, result.steps, result.stop_reason) == (None, 1, 4, "done")
    transcript = saved(project, "trajectory.json")
    seen, counted, _ = (
        step["observation"]["results"][0]["content"] for step in transcript["steps"] if "observation" in step
    )
    assert "HOME=/home/ubuntu" in seen and "eth0" not in seen and KEY not in seen and "42" in counted
    assert any("Mend area()" in step["message"] for step in transcript["steps"] if step["source"] == "user")
    assert saved(project, "submission.json")["answer"] == "Done." and "web_search" not in json.dumps(
        service.requests[-1]["tools"]
    )
    if backend["sandbox"] == "bwrap":
        assert "rewards that changed: 0" in project.cli("tribranch", "regrade", "run").text


@pytest.mark.slow
async def test_codex_with_a_model_that_takes_its_tools_in_the_conversation(project, service):
    need(importlib.util.find_spec("codex_cli_bin"), "the codex extra is not installed")
    service.otherwise = {"text": "Done."}
    result = await play_one(project, name="codex", model="gpt-6-sol")
    assert result.reward == 0 and not service.requests[0].get("tools")
    assert saved(project, "trajectory.json")["agent"]["tool_definitions"]
    assert "x-openai-internal-codex-responses-lite" in service.seen[0][1]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("then", "limits", "ending"),
    [
        (fails(503, retry_after=0.01), {}, (None, None)),
        ({"text": "I will now", "through": lambda stream: islice(stream, 1)}, {}, (None, None)),
        (bash("true"), {"max_steps": 3}, (1, "steps")),
        (bash("kill -9 $PPID"), {}, (1, "killed")),
    ],
)
async def test_the_real_program_meets_an_outage_or_a_limit(project, service, real, then, limits, ending):
    service.otherwise = lambda request: (
        bash(FIX) if not has_replied(request) else then if request.get("stream") else fails(500)
    )
    result = await play_one(project, **real, **limits)
    assert (result.reward, result.stop_reason) == ending
