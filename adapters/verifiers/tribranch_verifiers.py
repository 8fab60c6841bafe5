"""A taskset and a harness for verifiers, played on `tribranch serve --http`.

verifiers cannot share an environment with Tribranch, so this speaks HTTP. `tribranch_habits` is a link to
the file by which `tribranch eval` judges a server's replies. A fault raises, which verifiers records as the
rollout's error, with no reward.
"""

import asyncio
import json
import os
from contextlib import suppress
from typing import Any
from urllib.parse import quote

import httpx
import openai
import tribranch_habits as habits
import verifiers.v1 as vf

__all__ = ["TribranchHarness", "TribranchTaskset"]
_TLS = httpx.create_ssl_context()
_FINISHED = ("stop", "tool_calls", "length")


def _server() -> dict[str, Any]:
    return {
        "base_url": os.environ.get("TRIBRANCH_URL", "http://127.0.0.1:8765"),
        "headers": {"Authorization": f"Bearer {os.environ.get('TRIBRANCH_TOKEN', 'unset')}"},
        "timeout": httpx.Timeout(None, connect=30),
        "verify": _TLS,
    }


def _checked(response: httpx.Response) -> Any:
    if response.is_error:
        raise RuntimeError(f"Tribranch answered {response.status_code}: {response.text}")
    return response.json() if response.content else None


async def _request(method: str, path: str, **options: Any) -> httpx.Response:
    async with httpx.AsyncClient(**_server()) as client:
        while (response := await client.request(method, path, **options)).status_code == 429:
            await asyncio.sleep(1)
    return response


class TribranchState(vf.State):
    episode: dict[str, Any] | None = None
    answer: str | None = None


class TribranchTask(vf.Task[vf.TaskData, TribranchState]):
    async def setup(self, trace: vf.Trace, runtime: vf.Runtime) -> None:
        trace.state.episode = _checked(await _request("POST", "/episodes", json={"scenario": self.data.id}))

    @vf.reward(weight=1.0)
    async def hidden_tests(self, trace: vf.Trace) -> float:
        path = f"/episodes/{trace.state.episode['id']}"
        try:
            grade = _checked(await _request("POST", f"{path}/grade", json={"answer": trace.state.answer}))
        finally:
            await _request("DELETE", path)
        trace.info |= {"patch": grade["patch"], "reason": grade.get("info", {}).get("reason")}
        return float(grade["reward"])


class TribranchTaskset(vf.Taskset[TribranchTask, vf.TasksetConfig]):
    def load(self) -> list[TribranchTask]:
        """A scenario tells its prompt when an episode starts, so a row holds only its description."""
        with httpx.Client(**_server()) as client:
            scenarios = _checked(client.get("/scenarios"))
        rows = (
            vf.TaskData(id=s["name"], name=s["name"], prompt=s["description"] or s["name"]) for s in scenarios
        )
        return [TribranchTask(row, self.config.task) for row in rows]


class TribranchHarness(vf.Harness[vf.HarnessConfig]):
    """A model that calls the episode's tools until it has no more to call. Nothing runs on this machine."""

    APPENDS_SYSTEM_PROMPT = True
    EXECUTES_CODE = False
    NEEDS_CONTAINER = False

    async def launch(
        self,
        ctx: vf.ModelContext,
        trace: vf.Trace,
        runtime: vf.Runtime,
        endpoint: str,
        secret: str,
        mcp_urls: dict[str, str],
        data: vf.TaskData,
    ) -> vf.ProgramResult:
        episode = trace.state.episode
        try:
            async with openai.AsyncOpenAI(base_url=endpoint, api_key=secret, timeout=None) as model:
                trace.state.answer = await _converse(model, ctx.model, episode, data.system_prompt)
        except Exception as error:
            # At a limit on turns or tokens, verifiers refuses the call. What was left is still graded.
            if not (isinstance(error, openai.APIError) and trace.stop_condition):
                with suppress(httpx.HTTPError):
                    await _request("DELETE", f"/episodes/{episode['id']}")
                raise
        return vf.ProgramResult(exit_code=0, stdout="", stderr="")


async def _converse(
    model: openai.AsyncOpenAI, name: str, episode: dict[str, Any], system: str | None
) -> str | None:
    """Returns the model's last words. One whose context fills has none, and is graded on what it left."""
    tools: list[Any] = [{"type": "function", "function": tool} for tool in episode["tools"]]
    messages: list[Any] = [{"role": "system", "content": system}] if system else []
    messages.append({"role": "user", "content": episode["prompt"]})
    has_worked = False
    while True:
        try:
            completion = await model.chat.completions.create(model=name, messages=messages, tools=tools)
        except openai.APIStatusError as error:
            if has_worked and habits.is_context_full(error.status_code, str(error)):
                return None
            raise
        body = completion.model_dump(exclude_none=True)
        habits.recover_calls({"messages": messages, "tools": tools}, body)
        if fault := _fault(body, has_worked):
            raise RuntimeError(f"The model gave no answer: {fault}.")
        reply = body["choices"][0]["message"]
        if not reply.get("tool_calls") or reply.get("refusal"):
            return reply.get("content") or reply.get("refusal") or ""
        messages.append(reply)
        has_worked = True
        for call in reply["tool_calls"]:
            call.pop("index", None)
            function = call["function"]
            written = function["arguments"] = function.get("arguments") or "{}"
            output = await _call(episode["id"], function["name"], written)
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": output})
            # Servers parse the arguments of earlier calls, and refuse any that are no JSON object.
            if habits.as_object(written) is None:
                function["arguments"] = json.dumps({"INVALID_JSON": written})


def _fault(body: dict[str, Any], has_worked: bool) -> str | None:
    """What the server did to a reply, so that it is not the model's."""
    choice = body["choices"][0]
    reply = choice["message"]
    finish = choice.get("finish_reason")
    if finish not in _FINISHED:
        return f"its server broke the reply off ({finish})"
    if finish == "length" or reply.get("tool_calls") or reply.get("refusal"):
        return None
    if finish == "tool_calls":
        return "its server lost a tool call"
    if reply.get("content", "").strip():
        return None
    reasoning = reply.get("reasoning_content") or reply.get("reasoning") or ""
    if habits.holds_a_call(reasoning):
        return "its server left a tool call inside the reasoning"
    has_written = reasoning or body.get("usage", {}).get("completion_tokens")
    return None if has_worked and has_written else "the reply was empty"


async def _call(episode: str, name: str, arguments: str) -> str:
    if not name.strip("."):
        return "Error: The call names no tool."
    response = await _request(
        "POST", f"/episodes/{episode}/tools/{quote(name.replace('/', '_'))}", content=arguments
    )
    if response.status_code == 400:
        return f"Error: {response.json()['error']['message']}"
    return str(_checked(response)["output"])
