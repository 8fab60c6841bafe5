"""The HUD 0.6 control protocol."""

import json
import socket
from contextlib import contextmanager

import pytest
from fastmcp import Client

from support import FIX, OFFLINE, ROOT, sh

SERVE = ("tribranch", "serve", "--protocol", "hud-0.6", "--port", "0")


@contextmanager
def server(project, **variables):
    with project.start(*SERVE, **variables) as process:
        try:
            yield int(process.stdout.readline().removeprefix("HUD_SERVE_PORT="))
        finally:
            process.terminate()
        assert process.wait(60) == 0 and "Traceback" not in process.stderr.read()


@contextmanager
def control(port):
    with (
        socket.create_connection(("127.0.0.1", port), timeout=120) as connection,
        connection.makefile("rwb") as stream,
    ):

        def call(method, raw=None, wait=True, **params):
            stream.write(
                (raw or json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).encode())
                + b"\n"
            )
            stream.flush()
            reply = json.loads(stream.readline()) if wait else {"result": None}
            return reply["result"] if "result" in reply else reply["error"]["code"]

        yield call


def test_the_real_client(project, peer):
    project.cli("imagectl", "-j", "--protocol", "hud-0.6")
    outputs = [
        sh(*OFFLINE, peer("hud6"), ROOT / "tests/peers/hud6.py", work, *SERVE, cwd=project.path, timeout=300)
        for work in ("true", FIX)
    ]
    assert [json.loads(output.splitlines()[-1]) for output in outputs] == [0, 1]


@pytest.mark.slow
def test_states_codes_and_a_parked_episode(project):
    with server(project) as port:
        with control(port) as call:
            session = call("hello")["session_id"]
            assert call("tasks.list")["tasks"][0]["id"] == "shapes"
            assert [
                call("tasks.grade"),
                call("nope"),
                call("tasks.start", id="x"),
                call("", raw=b"[" * 99_999),
            ] == [-32600, -32601, -32602, -32700]
            assert call("tasks.start", id="shapes", args={"test": "tets"}) == -32000
            call("tasks.start", wait=False, id="shapes")
            reply = call("tasks.cancel")
            assert reply == {"cancelled": True}
            assert "Mend" in call("tasks.start", id="shapes", args={"validate_mode": "golden_pass"})["prompt"]
            assert call("hello", session_id=session)["session_id"] == session
        with control(port) as call:
            call("hello")
            assert (call("tasks.grade")["score"], call("bye")) == (1, {"goodbye": True})


@pytest.mark.slow
@pytest.mark.anyio
async def test_an_agent_that_reaches_the_port_gets_no_control(project):
    with server(project, TRIBRANCH_NETWORK="true") as port, control(port) as call:
        url = call("hello")["bindings"][0]["url"]
        call("tasks.start", id="shapes")
        frames = [
            json.dumps({"id": 1, "method": f"tasks.{verb}", "params": {"id": "shapes"}})
            for verb in ("start", "grade", "cancel")
        ]
        script = f"exec 5<>/dev/tcp/127.0.0.1/{port}; " + "; ".join(
            f"echo '{frame}' >&5; read -r reply <&5; echo $reply" for frame in frames
        )
        async with Client(url) as agent:
            replies = (await agent.call_tool("bash", {"command": f"{FIX}{script}"})).content[0].text
        assert [json.loads(line)["error"]["code"] for line in replies.splitlines()] == [-32600] * 3
        assert call("tasks.grade")["score"] == 1


def test_the_image_speaks_it_too(image):
    container = sh(
        "docker", "run", "-d", "--rm", "-p", "127.0.0.1::8765", "-e", "TRIBRANCH_PROTOCOL=hud-0.6", image
    )
    try:
        sh(
            "sh",
            "-c",
            f"until docker logs {container} 2>&1 | grep -q HUD_SERVE_PORT=8765; do sleep 0.2; done",
            timeout=120,
        )
        with control(int(sh("docker", "port", container, "8765").rpartition(":")[2])) as call:
            call("tasks.start", id="shapes", args={"validate_mode": "golden_pass"})
            assert call("tasks.grade")["score"] == 1
    finally:
        sh("docker", "stop", container)
