"""One request to a model's service. Only a reply that the model finished comes back: all else is a failure."""

import functools
import json
import re
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from dataclasses import dataclass, field

import anyio
import httpx
from pydantic_core import to_json

from tribranch.agents import habits
from tribranch.agents.providers import Endpoint
from tribranch.agents.retries import RequestFailed
from tribranch.agents.wires import Json, Reply, Wire

MALFORMED = (ValueError, LookupError, TypeError, AttributeError, RecursionError)
"""What reading JSON of another shape than its API's raises."""
SILENCE_SECONDS = 900
_END_OF_EVENT = re.compile(rb"\r?\n\r?\n")
_STOP = re.compile(rb'"finish_reason":\s*"stop"')
_DATA = re.compile(rb"^data: ?(.*?)\r?$", re.M)


@dataclass(eq=False)
class Exchange:
    """A request, and as much of its reply as has come."""

    wire: Wire
    request: Json
    headers: Mapping[str, str] = field(default_factory=dict)
    query: str = ""
    forward: Callable[[bytes], Awaitable[None]] | None = None
    """Is given each event of a stream as it comes, until the model's words are over."""
    status: int | None = None
    content_type: str = ""
    body: Json = field(default_factory=dict)
    """The reply. The events of a stream are joined into the one that the API sends unstreamed."""
    rest: bytes = b""
    """What was not forwarded. It says that the reply is whole, so it waits until we know that."""
    is_forwarded: bool = False
    heard: float = field(default_factory=anyio.current_time)
    """When the model last sent something. What only keeps the line open does not count."""
    is_accepted: bool = False
    """Whether the service has the request and has not turned it down, so that it may charge for it."""
    is_dropped: bool = False
    """Whether the program has hung up on it."""
    sending: anyio.Lock = field(default_factory=anyio.Lock)
    """Held from the request until its reply has been counted."""

    @property
    def silence(self) -> float:
        return anyio.current_time() - self.heard

    def restart(self) -> None:
        self.status = None
        self.body = {}
        self.rest = b""
        self.heard = anyio.current_time()
        self.is_accepted = True


class Upstream:
    """Each has connections of its own, since the cost of httpx's pool grows with the square of its size."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._client = httpx.AsyncClient(
            verify=_certificates(), timeout=httpx.Timeout(SILENCE_SECONDS, connect=30)
        )

    async def aclose(self) -> None:
        with anyio.CancelScope(shield=True):
            await self._client.aclose()

    async def ask(self, exchange: Exchange) -> Reply:
        exchange.restart()
        try:
            await self._send(exchange)
            if error := exchange.body.get("error"):
                exchange.is_accepted = False
                raise _failure(error)
            _recover_calls(exchange)
            reply = exchange.wire.read(exchange.body)
        except httpx.HTTPError as error:
            if exchange.status is None and not isinstance(error, httpx.ReadTimeout):
                exchange.is_accepted = False
            host = httpx.URL(self._endpoint.url).host
            raise RequestFailed("passing", f"{type(error).__name__} at {host}: {error}") from None
        except MALFORMED as error:
            sent = json.dumps(exchange.body) if exchange.body else exchange.rest.decode(errors="replace")
            raise RequestFailed("passing", f"the reply is malformed ({error!r:.100}): {sent[:200]}") from None
        _check_finished(exchange, reply)
        return reply

    def _headers(self, exchange: Exchange) -> dict[str, str]:
        headers = {"content-type": "application/json"}
        if exchange.wire.name == "messages":
            headers["anthropic-version"] = "2023-06-01"
        headers.update(exchange.headers)
        if self._endpoint.provider == "anthropic":
            headers["x-api-key"] = self._endpoint.key
        else:
            headers["authorization"] = f"Bearer {self._endpoint.key}"
        return headers

    async def _send(self, exchange: Exchange) -> None:
        async with self._client.stream(
            "POST",
            self._endpoint.url + exchange.wire.route + exchange.query,
            content=to_json(exchange.request),
            headers=self._headers(exchange),
        ) as response:
            exchange.status = response.status_code
            exchange.content_type = response.headers.get("content-type", "")
            exchange.is_accepted = response.is_success
            if response.is_success and "text/event-stream" in exchange.content_type:
                await _follow(exchange, response)
                return
            exchange.rest = await response.aread()
        if not response.is_success:
            wait = response.headers.get("retry-after", "")
            seconds = float(wait) if re.fullmatch(r"\d+(\.\d+)?", wait) else None
            raise RequestFailed.of(
                response.status_code,
                exchange.rest.decode(errors="replace") or response.reason_phrase,
                seconds,
            )
        exchange.body = mended(json.loads(exchange.rest))


def _check_finished(exchange: Exchange, reply: Reply) -> None:
    if reply.ending is None:
        raise RequestFailed("passing", f"the server broke the reply off, after: {reply.text[-100:]!r}")
    if reply.ending == "filtered":
        raise RequestFailed("blocked", f"its content filter cut the reply off: {reply.text[-100:]!r}")
    is_silent = reply.ending == "done" and not (reply.calls or reply.text.strip())
    if is_silent and exchange.wire.tools(exchange.request) and habits.holds_a_call(reply.reasoning):
        raise RequestFailed(
            "passing",
            f"the server left a tool call inside the reasoning, so check its parsers: {reply.reasoning[-200:]!r}",
        )


async def _follow(exchange: Exchange, response: httpx.Response) -> None:
    is_over = False
    has_begun = False
    numbering = habits.CallNumbering()
    async for raw in _events(response):
        data = b"\n".join(_DATA.findall(raw))
        if data == b"[DONE]":
            is_over = True
        elif data:
            event = json.loads(data)
            _hear(exchange, event)
            if numbering.correct(event):
                raw = _as_event(event)
            has_begun = True
            is_over = exchange.wire.absorb(exchange.body, event) or is_over
        # A comment that only keeps the line open is not passed on yet, so the request can still be repeated.
        if exchange.forward and (is_over or not has_begun):
            exchange.rest += raw
        elif exchange.forward:
            events = exchange.rest + raw
            exchange.rest = b""
            exchange.is_forwarded = True
            await exchange.forward(events)
    exchange.body = mended(exchange.body)


def _hear(exchange: Exchange, event: Json) -> None:
    """Raises for an event that tells of an error."""
    if event.get("error") or event.get("type") == "error":
        exchange.is_accepted = False
        raise _failure(event.get("error") or event)
    if event.get("type") not in ("ping", "keepalive"):
        exchange.heard = anyio.current_time()


def _recover_calls(exchange: Exchange) -> None:
    """A program is given the calls too: the end of its reply is still held back."""
    calls = habits.recover_calls(exchange.request, exchange.body)
    if calls and "text/event-stream" in exchange.content_type:
        about = {key: exchange.body.get(key) for key in ("id", "object", "created", "model")}
        event = about | {"choices": [{"index": 0, "delta": {"tool_calls": calls}, "finish_reason": None}]}
        exchange.rest = _as_event(event) + _STOP.sub(b'"finish_reason": "tool_calls"', exchange.rest)
    elif calls:
        exchange.rest = json.dumps(exchange.body).encode()


def _as_event(event: Json) -> bytes:
    return f"data: {json.dumps(event)}\n\n".encode()


async def _events(response: httpx.Response) -> AsyncIterator[bytes]:
    """Not by `aiter_lines`, which also breaks at characters that JSON text may hold."""
    pending = b""
    async for chunk in response.aiter_bytes():
        *whole, pending = _END_OF_EVENT.split(pending + chunk)
        for event in whole:
            yield event + b"\n\n"
    if pending.strip():
        yield pending + b"\n\n"


def _failure(error: Json | str) -> RequestFailed:
    """An error that came with status 200."""
    code = error.get("code") if isinstance(error, dict) else None
    return RequestFailed.of(code if isinstance(code, int) else None, json.dumps(error))


def mended(body: Json) -> Json:
    """A model or a program can send half of a surrogate pair, which no service would take back."""
    text = json.dumps(body, ensure_ascii=False).encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return dict(json.loads(text))


@functools.cache
def _certificates() -> ssl.SSLContext:
    return httpx.create_ssl_context()
