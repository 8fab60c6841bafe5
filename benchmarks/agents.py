"""What the gateway adds to a model call, and what long and many episodes with a scripted model cost."""

import asyncio
import json
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import httpx

import tribranch
from common import environments, fact, interleaved, row, show
from episodes import memory_mb, whole
from tribranch.agents import resolve
from tribranch.agents.config import AgentConfig
from tribranch.agents.gateway import Gateway
from tribranch.agents.gateway_server import serve_gateway
from tribranch.agents.providers import Endpoint
from tribranch.runs.evaluate import Evaluation, evaluate
from tribranch.runs.store import Run

QUIET = SimpleNamespace(expect=lambda total: None, finished=lambda result: None)
# It reads no request, so that its own cost stays out of the figures. The path says how it behaves.
MODEL = r"""
import asyncio, json
HEAD = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ncontent-length: %d\r\n\r\n"
def event(delta, finish=None):
    return b"data: %s\n\n" % json.dumps({"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}).encode()
async def serve(reader, writer):
    while head := await reader.readuntil(b"\r\n\r\n"):
        body = await reader.readexactly(int(head.lower().split(b"content-length: ")[1].split()[0]))
        _, output, pause, *_ = head.split(b"/")
        function = {"name": "bash", "arguments": json.dumps({"command": f"seq 1000 9999 | head -c {int(output)}"})}
        first, last = event({"tool_calls": [{"index": 0, "id": "c", "function": function}]}), event({}, "tool_calls")
        writer.write(HEAD % len(first + last) + first)
        await asyncio.sleep(float(pause) * (b'"tool_call_id"' in body[-20000:] or float(pause) < 1))
        writer.write(last)
async def main():
    server = await asyncio.start_server(serve, "127.0.0.1", 0, backlog=1024, limit=1 << 24)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()
asyncio.run(main())
"""


@contextmanager
def model() -> Iterator[str]:
    with subprocess.Popen(
        [sys.executable, "-c", MODEL], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as server:
        try:
            yield f"http://127.0.0.1:{int(server.stdout.readline())}"
        finally:
            server.terminate()


async def played(
    env: tribranch.Environment, run: Path, url: str, group: int = 1, agent=None, **config
) -> None:
    env.settings.add_secrets({"OPENAI_BASE_URL": url})
    chosen = AgentConfig(model="gpt-4o", **config)
    evaluation = Evaluation({"task": env("task")}, chosen, group, group)
    summary = await evaluate(env, Run(run), evaluation, agent or resolve(chosen, env), QUIET)
    assert summary.graded == group, summary.failures


async def gateway(env: tribranch.Environment, folder: Path, url: str) -> None:
    request = {"model": "gpt-4o", "stream": True, "messages": [{"role": "user", "content": "word " * 10_000}]}

    async def measure(attempt, pause: float, rounds: int) -> dict[str, float]:
        upstream = f"{url}/0/{pause}"
        async with (
            Gateway(attempt, Endpoint("openai", "gpt-4o", upstream, "none")) as ours,
            serve_gateway(attempt, ours) as address,
            httpx.AsyncClient() as client,
        ):

            async def call(base: str) -> float:
                began = time.perf_counter()
                async with client.stream("POST", f"{base}/chat/completions", json=request) as response:
                    times = [time.perf_counter() - began async for _ in response.aiter_raw()]
                return times[0 if pause else -1]

            return await interleaved(
                {"ours": lambda: call(f"{address.url()}/v1"), "direct": lambda: call(upstream)}, rounds
            )

    async def agent(attempt) -> None:
        times = await measure(attempt, 0, 100)
        added = times["ours"] - times["direct"]
        fact("added by the gateway to a call of 50 kB", show(added))
        row(
            "first event of a stream that lasts 0.5 s",
            (await measure(attempt, 0.5, 3))["ours"],
            "the stream",
            0.5,
        )

    await played(env, folder / "gateway", url, agent=agent)


async def steps(env: tribranch.Environment, folder: Path, url: str) -> None:
    for size in (1_000, 10_000):
        runs = (folder / f"steps-{size}-{number}" for number in range(100))

        async def timed(count: int, size: int = size, runs: Iterator[Path] = runs) -> float:
            await played(env, run := next(runs), f"{url}/{size}/0", max_steps=count)
            return json.loads((run / "task/attempt_1/result.json").read_text())["seconds"]

        times = await interleaved({"30": lambda: timed(30), "300": lambda: timed(300)}, 3)
        row(f"300 steps of our loop, {size // 1000} kB of output each", times["300"], "30 steps", times["30"])


async def crowd(env: tribranch.Environment, folder: Path, url: str) -> None:
    """Each episode has made a tool call, and waits in the middle of its second reply."""
    before = memory_mb()
    playing = asyncio.create_task(played(env, folder / "crowd", f"{url}/1000/3600", 500))
    while sum("observation" in path.read_text() for path in folder.glob("crowd/*/*/trajectory.json")) < 500:
        await asyncio.wait([playing], timeout=2)
        assert not playing.done(), playing.result()
    each = (memory_mb() - before) / 500
    fact("500 live episodes with a scripted model, memory of each", f"{each:.1f} MB")
    playing.cancel()
    await asyncio.wait([playing])


async def measure(project: Path) -> None:
    env = environments(project, False)["bwrap"]
    await whole(env)
    with model() as url:
        for part in (gateway, steps, crowd):
            await part(env, project / "runs", url)
