"""The HUD 0.6 control protocol: JSON-RPC lines over TCP, with the tools behind a tunnel.

The protocol has no authentication. So where a sandbox could reach this port, a connection that is
made while an episode is live may be the agent's, and gets no control without that episode's session id.
"""

import asyncio
import json
import secrets
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from pydantic import BaseModel, Field, JsonValue, ValidationError

from tribranch import __version__
from tribranch.base.web import listen, serving, url_of
from tribranch.episode.mcp import describe
from tribranch.errors import TribranchError, UsageError
from tribranch.project.environment import Environment
from tribranch.server.hud5 import grade_json
from tribranch.server.lifetime import on_signal, watch_tasks
from tribranch.server.pool import Full, Live, Pool, new_id
from tribranch.server.routes import Routes

MAX_FRAME_BYTES = 16 << 20
PARSE_ERROR = -32700
WRONG_STATE = -32600
UNKNOWN_METHOD = -32601
BAD_PARAMS = -32602
TASK_FAILED = -32000
_LONG_CALLS = ("tasks.start", "tasks.grade")


class Params(BaseModel):
    session_id: str | None = None
    id: str = ""
    args: dict[str, JsonValue] | None = None
    answer: JsonValue = None
    capability: str = ""


class Frame(BaseModel):
    id: int | str | None = None
    method: str
    params: Params | None = Field(default_factory=Params)


class Refusal(Exception):
    """A JSON-RPC error: its code and its message."""


@dataclass
class Session:
    id: str = field(default_factory=new_id)
    episode_id: str = field(default_factory=new_id)
    """In the tools' URL, which the agent may see. The session's own id it never does."""
    connected: bool = True


class ControlChannel:
    def __init__(self, pool: Pool, tools_url: str) -> None:
        self.pool = pool
        self.tools_url = tools_url
        self.sessions: dict[str, Session] = {}
        self.exposed = pool.env.settings.network or pool.env.sandboxes.abilities.in_server

    async def connected(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        connection = Connection(self, reader, writer)
        try:
            with suppress(ConnectionError, asyncio.CancelledError):
                await connection.serve()
        finally:
            connection.park()
            writer.close()


class Connection:
    def __init__(
        self, control: ControlChannel, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        self._control = control
        self._pool = control.pool
        self._reader = reader
        self._writer = writer
        self._trusted = not (control.exposed and control.pool.live)
        self._session = Session()
        self._working: asyncio.Task[None] | None = None

    async def serve(self) -> None:
        while True:
            try:
                line = await self._reader.readline()
                frame = Frame.model_validate_json(line) if line else None
            except ValidationError:
                self._send_error(None, PARSE_ERROR, "This is no request that can be read.")
                continue
            except ValueError:
                self._send_error(None, PARSE_ERROR, f"A line is over {MAX_FRAME_BYTES >> 20} MB.")
                return None
            finally:
                await self._writer.drain()
            if frame is None:
                return None
            if frame.method == "tunnel.open" and frame.params and frame.params.capability == "tools":
                return await self._tunnel(frame)
            is_idle = self._working is None or self._working.done()
            if frame.method in _LONG_CALLS and is_idle:
                # These run aside, so that a heartbeat or a cancellation is still heard.
                self._working = asyncio.create_task(self._answer(frame))
                continue
            await self._answer(frame)
            if frame.method == "bye":
                return None

    def park(self) -> None:
        """A dropped connection leaves its episode for a later one, until it expires."""
        self._session.connected = False
        sessions = self._control.sessions
        for session in list(sessions.values()):
            if not session.connected and session.episode_id not in self._pool.live:
                del sessions[session.id]

    async def _answer(self, frame: Frame) -> None:
        try:
            self._send(frame.id, result=await self._dispatch(frame.method, frame.params or Params()))
        except Refusal as refusal:
            self._send_error(frame.id, *refusal.args)
        except TribranchError as error:
            code = BAD_PARAMS if isinstance(error, UsageError) else TASK_FAILED
            self._send_error(frame.id, code, describe(error))

    def _admit(self, method: str, params: Params) -> None:
        if method == "hello" and params.session_id:
            self._resume(params.session_id)
        if not self._trusted:
            raise Refusal(
                WRONG_STATE, "An episode is live. Say hello with its session id, or connect again after it."
            )
        if method in _LONG_CALLS and asyncio.current_task() is not self._working:
            raise Refusal(WRONG_STATE, "Another call is under way.")

    async def _dispatch(self, method: str, params: Params) -> dict[str, Any]:
        self._admit(method, params)
        match method:
            case "hello":
                return self._hello()
            case "tasks.list":
                return self._list()
            case "tasks.start":
                return await self._start(params)
            case "tasks.grade":
                return await self._grade(params.answer)
            case "tasks.cancel" | "bye":
                if self._working:
                    self._working.cancel()
                    await asyncio.wait([self._working])
                await self._end_episode()
                return {"goodbye" if method == "bye" else "cancelled": True}
        raise Refusal(
            BAD_PARAMS if method == "tunnel.open" else UNKNOWN_METHOD, f"There is no such {method!r}."
        )

    def _resume(self, session_id: str) -> None:
        if session_id not in self._control.sessions:
            raise Refusal(WRONG_STATE, "There is no such session.")
        self._session = self._control.sessions[session_id]
        self._trusted = True
        self._session.connected = True

    def _hello(self) -> dict[str, Any]:
        session = self._control.sessions.setdefault(self._session.id, self._session)
        url = f"{self._control.tools_url}/episodes/{session.episode_id}/mcp"
        binding = {
            "name": "tools",
            "protocol": "mcp/2025-11-25",
            "url": url,
            "params": {"transport": "streamable-http"},
        }
        return {
            "session_id": session.id,
            "env": {"name": self._pool.env.name, "version": __version__},
            "bindings": [binding],
        }

    def _list(self) -> dict[str, Any]:
        tasks = [
            {"id": scenario.name, "description": scenario.description, "args": scenario.schema}
            for scenario in self._pool.env.scenarios.values()
        ]
        return {"tasks": tasks}

    async def _start(self, params: Params) -> dict[str, Any]:
        self._pool.check(params.id, params.args or {})
        await self._end_episode()
        self._control.sessions[self._session.id] = self._session
        try:
            live = await self._pool.start(params.id, params.args or {}, self._session.episode_id)
        except Full:
            raise Refusal(WRONG_STATE, "Too many live episodes.") from None
        return {"prompt": live.episode.prompt}

    async def _grade(self, answer: JsonValue) -> dict[str, Any]:
        live = self._pool.live.get(self._session.episode_id) or self._only_parked()
        try:
            text = answer if isinstance(answer, str | None) else json.dumps(answer)
            grade = grade_json(await live.grade(text))
        finally:
            await self._pool.close(live)
        return {"score": grade.pop("reward"), **grade}

    def _only_parked(self) -> Live:
        parked = [
            self._pool.live.get(s.episode_id) for s in self._control.sessions.values() if not s.connected
        ]
        if len(found := list(filter(None, parked))) != 1:
            raise Refusal(WRONG_STATE, "No task is running in this session.")
        return found[0]

    async def _end_episode(self) -> None:
        if live := self._pool.live.get(self._session.episode_id):
            await self._pool.close(live)

    async def _tunnel(self, frame: Frame) -> None:
        host, _, port = self._control.tools_url.removeprefix("http://").rpartition(":")
        reader, writer = await asyncio.open_connection(host, port)
        self._send(frame.id, result={"capability": "tools"})
        await asyncio.gather(_copy(self._reader, writer), _copy(reader, self._writer))

    def _send_error(self, request: int | str | None, code: int, message: str) -> None:
        self._send(request, error={"code": code, "message": message})

    def _send(self, request: int | str | None, **body: Any) -> None:
        self._writer.write(json.dumps({"jsonrpc": "2.0", "id": request, **body}).encode() + b"\n")


async def _copy(source: asyncio.StreamReader, target: asyncio.StreamWriter) -> None:
    try:
        with suppress(ConnectionError):
            while chunk := await source.read(1 << 16):
                target.write(chunk)
                await target.drain()
    finally:
        target.close()


async def serve(env: Environment, *, host: str = "127.0.0.1", port: int = 8765, watch: bool = False) -> None:
    pool = Pool(env)
    over = on_signal()
    routes = Routes(pool, None, secrets.token_urlsafe(24))
    with listen("127.0.0.1", 0) as tools, listen(host, port) as listener:
        control = ControlChannel(pool, url_of(tools))
        async with (
            env.running(),
            routes.running(),
            serving(routes, tools),
            pool.running(),
            asyncio.TaskGroup() as background,
        ):
            server = await asyncio.start_server(control.connected, sock=listener, limit=MAX_FRAME_BYTES)
            if watch:
                background.create_task(watch_tasks(env, lambda: None, over))
            print(f"HUD_SERVE_PORT={listener.getsockname()[1]}", flush=True)
            await over.wait()
            server.close()
