"""The one path of an episode's model calls, whether our loop makes them or a program in the sandbox.

It adds the key, holds the limits, waits out outages, and writes each call down. The transcript is made here
from what passes, so it is the same for every agent.
"""

import time
from typing import Literal, Self

import anyio

from tribranch.agents.attempt import Attempt
from tribranch.agents.budget import Budget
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
_NO_COST = (
    "--max-cost cannot hold: the cost of a reply is unknown. Its server sent no token counts, or counts of a "
    "kind that has no price. Give --price, have the server report its usage, or leave out --max-cost."
)
_PATIENCE = 30
"""Seconds. A program that drops a call sooner had no more use for it."""
_POLL = 0.05


class Gateway:
    def __init__(self, attempt: Attempt, endpoint: Endpoint) -> None:
        self.attempt = attempt
        self.endpoint = endpoint
        self.last: Reply | None = None
        self._upstream = Upstream(endpoint)
        self._budget = Budget(attempt, endpoint)
        self._trouble: RequestFailed | None = None
        """A failure that the agent has had no reply since."""
        self._failures = 0
        self._in_flight: set[Exchange] = set()
        self._newest: Exchange | None = None
        self._was_cut_short = False
        """Whether the attempt ended while the model was writing."""
        self._unanswered: dict[str, tuple[int, ToolCall, float]] = {}

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        attempt = self.attempt
        # Calls that were cancelled are still being written down.
        with anyio.move_on_after(_PATIENCE, shield=True):
            while self._in_flight:
                await anyio.sleep(_POLL)
        if attempt.is_overdue and self._trouble and self._trouble.kind != "context":
            attempt.stop(self._trouble.error(self._failures))
        if attempt.is_stopped and not (attempt.steps or self._was_cut_short):
            attempt.stop(ModelError("The agent reached a limit before the model had replied once."))
        await self._upstream.aclose()

    async def call(self, exchange: Exchange) -> Reply:
        """The reply, as one step. Where the attempt must end, it is cancelled here.

        Raises RequestFailed for what an agent may mend itself, as by shortening its conversation.
        """
        wire = exchange.wire
        attempt = self.attempt
        if problem := wire.lacks(attempt.config, self.endpoint):
            await self._end(Refused(problem))
        tuned = wire.tuned(exchange.request, attempt.config, self.endpoint)
        exchange.request = tuned | {"model": self.endpoint.model}
        opening = [] if attempt.steps else _opening(wire, exchange.request)
        news = _news(wire, exchange.request)
        tools = wire.all_offered(wire.tools(exchange.request))
        self._note_results(news)
        await self._admit()
        self._in_flight.add(exchange)
        self._newest = exchange
        try:
            reply, metrics = await self._persist(exchange)
        finally:
            self._in_flight.remove(exchange)
        # A program that hung up may have run a call before it was written down.
        self._note_results(news)
        attempt.introduce(_prompts(news if attempt.steps else opening), tools)
        self._record(exchange, reply, metrics)
        if attempt.config.tokens and not Sampled.of(reply.body):
            await self._end(Refused(_NO_TOKENS))
        if attempt.config.max_cost and metrics.cost_usd is None:
            await self._end(Refused(_NO_COST))
        return reply

    def answered(self, call_id: str, output: str) -> None:
        """Write down a tool's result. The next request would show it, but the last step has none."""
        if waiting := self._unanswered.pop(call_id, None):
            step, call, since = waiting
            self.attempt.observe(step, call, output, time.monotonic() - since)

    def turn_down(self, reason: str) -> None:
        """A request of the program's will not be sent. An agent that ends on that was not ended by the model."""
        self._trouble = RequestFailed("rejected", reason)
        self._failures += 1

    async def hang_up(self, exchange: Exchange) -> None:
        """The program has left. A reply that is under way is paid for, so this waits until it has been counted."""
        if self.attempt.is_stopped or not exchange.sending.locked():
            return
        exchange.is_dropped = True
        if exchange.silence > _PATIENCE or not (self.attempt.steps or exchange.is_forwarded):
            self._trouble = RequestFailed(
                "passing", f"the agent gave up waiting, after {exchange.silence:.0f} s"
            )
        elif exchange.is_forwarded:
            self._recover()
        async with exchange.sending:
            pass

    async def settle(self) -> None:
        """The program has ended. Wait for the replies that it left unread, as long as they keep coming."""
        while any(exchange.silence < _PATIENCE for exchange in self._in_flight):
            await anyio.sleep(_POLL)

    def conclude(self) -> None:
        """The agent has ended. Raises if the service is why, and otherwise says what stopped it."""
        ending = self.last.ending if self.last else None
        if self._trouble and not (self._trouble.kind == "context" and self.attempt.steps):
            raise self._trouble.error(self._failures)
        if self._trouble:
            self.attempt.stop_reason = "context"
        elif ending == "paused":
            raise ModelError("The service paused the model's turn, and the agent did not take it up again.")
        elif ending in ("length", "context", "refusal"):
            self.attempt.stop_reason = ending

    async def _admit(self) -> None:
        """Calls at once cannot overshoot a limit: one that might waits for the others."""
        while self._in_flight and not self._budget.has_room(len(self._in_flight)):
            await anyio.sleep(_POLL)
        if self.attempt.is_stopped or self.attempt.exhausted():
            await self._end()

    async def _persist(self, exchange: Exchange) -> tuple[Reply, Metrics]:
        while True:
            began = anyio.current_time()
            try:
                async with exchange.sending:
                    return await self._once(exchange)
            except RequestFailed as failure:
                await self._note_failure(exchange, failure)
                if exchange.is_dropped or failure.kind != "passing":
                    raise
                await self._wait_out(exchange, failure, began)

    async def _note_failure(self, exchange: Exchange, failure: RequestFailed) -> None:
        if failure.kind in ("refused", "blocked"):
            await self._end(failure.error(self._failures + 1))
        if not exchange.is_dropped:
            self._trouble = failure
            self._failures += 1
        elif exchange.is_forwarded:
            # The program has had what it wanted of the reply, so that was a step.
            self.attempt.record("")

    async def _wait_out(self, exchange: Exchange, failure: RequestFailed, began: float) -> None:
        """Returns when it is time to try again. A reply that the program has had a part of cannot be sent anew."""
        wait = failure.wait(self._failures, self.attempt.episode.settings.model_retries)
        if wait is None or self.attempt.is_over_budget:
            await self._end(failure.error(self._failures))
            raise failure
        self.attempt.excuse(anyio.current_time() - began + wait)
        if exchange.is_forwarded:
            raise failure
        log.warning(f"The model request failed. Trying again in {wait:.1f} s.", reason=failure.message[:150])
        await anyio.sleep(wait)

    async def _once(self, exchange: Exchange) -> tuple[Reply, Metrics]:
        attempt = self.attempt
        began = time.time()
        error = None
        try:
            reply = await self._upstream.ask(exchange)
            # After some work, a model may end its turn in silence. It then still bills a token or two.
            has_written = reply.reasoning or exchange.wire.bill(reply.body).completion
            is_deliberate = reply.ending != "done" or (attempt.steps and has_written)
            if not (reply.text or reply.calls or is_deliberate):
                raise RequestFailed("passing", "the reply was empty")
        except RequestFailed as failure:
            failure.reconsider(attempt.config, has_worked=bool(attempt.steps))
            error = failure.message = attempt.episode.settings.redact(failure.message)
            raise
        except anyio.get_cancelled_exc_class():
            error = "the call was given up"
            self._note_cancelled(exchange)
            raise
        finally:
            metrics = self._budget.charge(exchange)
            timing = {"time": round(began, 3), "seconds": round(time.time() - began, 3)}
            outcome = {"status": exchange.status, "error": error, "response": exchange.body}
            attempt.log_call({"api": exchange.wire.name, **timing, "request": exchange.request, **outcome})
        return reply, metrics

    def _note_cancelled(self, exchange: Exchange) -> None:
        attempt = self.attempt
        if exchange.status is not None:
            self._was_cut_short = True
        was_awaited = attempt.is_overdue and not exchange.is_dropped
        if was_awaited and exchange.silence > attempt.config.max_seconds / 2:
            reason = f"The model sent nothing for {exchange.silence:.0f} s, most of the agent's time."
            attempt.stop(ModelError(reason))

    def _record(self, exchange: Exchange, reply: Reply, metrics: Metrics) -> None:
        step = self.attempt.record(reply.text, reply.calls, metrics, reply.reasoning)
        self._unanswered |= {call.tool_call_id: (step, call, time.monotonic()) for call in reply.calls}
        if not exchange.is_dropped:
            self._recover()
        if not exchange.is_dropped or exchange is self._newest:
            self.last = reply

    def _note_results(self, news: list[Said]) -> None:
        for said in news:
            self.answered(said.call_id, said.text)

    def _recover(self) -> None:
        self._trouble = None
        self._failures = 0

    async def _end(self, error: ModelError | None = None) -> None:
        """Never returns: the caller is cancelled with the attempt, or when its connection closes."""
        self.attempt.stop(error)
        await anyio.sleep_forever()


def _prompts(parts: list[Said]) -> list[tuple[Literal["system", "user"], str]]:
    """What the system and the user said."""
    prompts = []
    for part in parts:
        if part.text and part.source in ("system", "user"):
            prompts.append((part.source, part.text))
    return prompts


def _opening(wire: Wire, request: Json) -> list[Said]:
    """All that a request says."""
    opening = [Said("system", text_of(request.get(wire.system)))]
    for item in wire.conversation(request):
        opening += wire.said(item)
    return opening


def _news(wire: Wire, request: Json) -> list[Said]:
    """What a request says after the model's last turn."""
    news: list[Said] = []
    for item in reversed(wire.conversation(request)):
        parts = wire.said(item)
        if parts[0].source == "agent":
            break
        news[:0] = parts
    return news
