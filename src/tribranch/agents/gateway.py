"""The one path of an episode's model calls, whether our loop makes them or a program in the sandbox.

It adds the key, holds the limits, waits out outages, and writes each call down. The transcript is made here
from what passes, so it is the same for every agent.
"""

import functools
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Self

import anyio
import genai_prices

from tribranch.agents.attempt import Attempt
from tribranch.agents.providers import Endpoint
from tribranch.agents.retries import Refused, RequestFailed
from tribranch.agents.tokens import Sampled
from tribranch.agents.trajectory import Metrics, ToolCall
from tribranch.agents.upstream import Exchange, Upstream
from tribranch.agents.wires import Json, Reply, Wire
from tribranch.agents.wires.base import Said, text_of
from tribranch.base.logs import log
from tribranch.errors import ModelError

_NO_TOKENS = (
    "--tokens needs token ids, and a log probability for each, and the server sent none, or not all. "
    "Use chat completions on vLLM, or on an SGLang later than 0.5.16."
)
_PATIENCE = 30
"""Seconds. A program that drops a call sooner had no more use for it."""


class Gateway:
    def __init__(self, attempt: Attempt, endpoint: Endpoint) -> None:
        self.attempt, self.endpoint = attempt, endpoint
        self.last: Reply | None = None
        self._upstream = Upstream(endpoint)
        self._trouble: RequestFailed | None = None
        """A failure that no reply has followed."""
        self._failures = self._in_flight = 0
        self._unanswered: dict[str, tuple[int, ToolCall, float]] = {}

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        if self.attempt.is_overdue and self._trouble and self._trouble.kind != "context":
            self.attempt.stop(self._trouble.error(self._failures))
        await self._upstream.aclose()

    async def call(self, exchange: Exchange) -> Reply:
        """The reply, as one step. Where the attempt must end, it is cancelled here.

        Raises RequestFailed for what an agent may mend itself, as by shortening its conversation.
        """
        wire, attempt = exchange.wire, self.attempt
        exchange.request = wire.tuned(exchange.request, attempt.config) | {"model": self.endpoint.model}
        news = _news(wire, exchange.request, first=not attempt.steps)
        tools = [found for tool in exchange.request.get("tools") or () for found in wire.offered(tool)]
        for said in news:
            self.answered(said.call_id, said.text)
        await self._admit()
        self._in_flight += 1
        try:
            reply = await self._persist(exchange)
        finally:
            self._in_flight -= 1
        attempt.introduce(
            [(s.source, s.text) for s in news if s.text and s.source in ("system", "user")], tools
        )
        step = attempt.record(reply.text, reply.calls, self._priced(reply), reply.reasoning)
        self._unanswered |= {call.tool_call_id: (step, call, time.monotonic()) for call in reply.calls}
        self.last, self._trouble, self._failures = reply, None, 0
        return reply

    def answered(self, call_id: str, output: str) -> None:
        """Write down a tool's result. The next request would show it, but the last step has none."""
        if waiting := self._unanswered.pop(call_id, None):
            step, call, since = waiting
            self.attempt.observe(step, call, output, time.monotonic() - since)

    def conclude(self) -> None:
        """The agent has ended. Raises if a failed call is why, and otherwise says what stopped it."""
        if self._trouble and not (self._trouble.kind == "context" and self.attempt.steps):
            raise self._trouble.error(self._failures)
        if self._trouble:
            self.attempt.stop_reason = "context"
        elif self.last and self.last.ending in ("length", "context", "refusal"):
            self.attempt.stop_reason = self.last.ending

    async def _admit(self) -> None:
        """Calls at once cannot overshoot the limit on steps: one that might waits for the others."""
        while self._in_flight and self.attempt.steps + self._in_flight >= self.attempt.config.max_steps:
            await anyio.sleep(0.05)
        if self.attempt.exhausted():
            await self._end()

    async def _persist(self, exchange: Exchange) -> Reply:
        attempt = self.attempt
        while True:
            began, fresh = anyio.current_time(), replace(exchange, body={}, heard=anyio.current_time())
            try:
                reply = await self._once(fresh)
            except RequestFailed as failure:
                self._trouble, self._failures = failure, self._failures + 1
                if failure.kind in ("context", "rejected"):
                    raise
                if (wait := failure.wait(self._failures, attempt.episode.settings.model_retries)) is None:
                    await self._end(failure.error(self._failures))
                    raise
                attempt.excuse(anyio.current_time() - began + wait)
                if fresh.is_forwarded:
                    raise
                log.warning(
                    f"The model request failed. Trying again in {wait:.1f} s.", reason=failure.message[:150]
                )
                await anyio.sleep(wait)
            else:
                exchange.rest, exchange.content_type = fresh.rest, fresh.content_type
                return reply

    async def _once(self, exchange: Exchange) -> Reply:
        attempt, began, error = self.attempt, time.time(), None
        try:
            reply = await self._upstream.ask(exchange)
            # After some work, a model may end its turn in silence. It then still bills a token or two.
            is_deliberate = reply.ending != "done" or (attempt.steps and reply.metrics.completion_tokens)
            if not (reply.text or reply.calls or is_deliberate):
                raise RequestFailed("passing", "the reply was empty")
        except RequestFailed as failure:
            error = failure.message = attempt.episode.settings.redact(failure.message)
            # The model's name has worked, so only this route is missing. That must not stop the run.
            if failure.status == 404 and attempt.steps:
                failure.kind = "rejected"
            raise
        except anyio.get_cancelled_exc_class():
            error, silence = "the call was given up", anyio.current_time() - exchange.heard
            if attempt.is_overdue and silence > attempt.config.max_seconds / 2:
                attempt.stop(
                    ModelError(f"The model sent nothing for {silence:.0f} s, most of the agent's time.")
                )
            elif not attempt.is_overdue and (silence > _PATIENCE or not attempt.steps):
                self._trouble = RequestFailed("passing", f"the agent gave up waiting, after {silence:.0f} s")
            raise
        finally:
            timing = {"time": round(began, 3), "seconds": round(time.time() - began, 3)}
            outcome = {"status": exchange.status, "error": error, "response": exchange.body}
            attempt.log_call({"api": exchange.wire.name, **timing, "request": exchange.request, **outcome})
        if attempt.config.tokens and not Sampled.of(reply.body):
            await self._end(Refused(_NO_TOKENS))
        return reply

    async def _end(self, error: ModelError | None = None) -> None:
        """Never returns: the caller is cancelled with the attempt, or when its connection closes."""
        self.attempt.stop(error)
        await anyio.sleep_forever()

    def _priced(self, reply: Reply) -> Metrics:
        metrics = reply.metrics
        if metrics.cost_usd is not None:
            return metrics
        if (
            price := _price_of(
                self.endpoint.provider, self.endpoint.model, bool(self.attempt.config.max_cost)
            )
        ) is None:
            return metrics
        usage = genai_prices.Usage(
            input_tokens=metrics.prompt_tokens,
            output_tokens=metrics.completion_tokens,
            cache_read_tokens=metrics.cached_tokens,
            cache_write_tokens=reply.cache_writes,
        )
        try:
            return metrics.model_copy(update={"cost_usd": price(usage)})
        except ValueError:  # the counts contradict one another
            return metrics


def _news(wire: Wire, request: Json, *, first: bool) -> list[Said]:
    """What the request says after the model's last turn. For the first, all that it says."""
    news: list[Said] = []
    for item in reversed(wire.conversation(request)):
        parts = wire.said(item)
        if parts[0].source == "agent" and not first:
            break
        news[:0] = parts
    return [Said("system", text_of(request.get(wire.system))), *news] if first else news


@functools.cache
def _price_of(provider: str, model: str, is_needed: bool) -> Callable[[genai_prices.Usage], float] | None:
    for seller in (provider, None):
        try:
            found = genai_prices.calc_price(genai_prices.Usage(), model, provider_id=seller)
        except LookupError:
            continue
        return lambda usage: float(found.model.calc_price(usage, found.provider).total_price)
    if is_needed:
        log.warning("This model's price is unknown, so --max-cost cannot stop it.")
    return None
