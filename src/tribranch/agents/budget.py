"""Charging an attempt for its model calls, failed ones too, and keeping calls at once within its limits."""

import json

from tribranch.agents.attempt import Attempt
from tribranch.agents.prices import cost_of
from tribranch.agents.providers import Endpoint
from tribranch.agents.trajectory import Metrics
from tribranch.agents.upstream import MALFORMED, Exchange
from tribranch.agents.wires.base import Bill

_BYTES_PER_TOKEN = 3
"""On the low side, so that an estimate is too high rather than too low."""


class Budget:
    def __init__(self, attempt: Attempt, endpoint: Endpoint) -> None:
        self._attempt = attempt
        self._endpoint = endpoint
        self._dearest: float | None = None

    def has_room(self, in_flight: int) -> bool:
        """Whether one more call is sure to be allowed, whatever comes of those that are under way."""
        attempt = self._attempt
        if attempt.steps + in_flight >= attempt.config.max_steps:
            return False
        if attempt.config.max_cost is None:
            return True
        if self._dearest is None:
            return False
        return attempt.spent + in_flight * self._dearest < attempt.config.max_cost

    def charge(self, exchange: Exchange) -> Metrics:
        """A request that the service turned down is free, unless it came back with counts."""
        try:
            bill = exchange.wire.bill(exchange.body)
            metrics = Metrics(
                prompt_tokens=bill.prompt,
                completion_tokens=bill.completion,
                cached_tokens=bill.cache_reads,
                cost_usd=self._cost(bill),
            )
        except MALFORMED:
            metrics = Metrics()
        if exchange.is_accepted or metrics.completion_tokens:
            dollars = self._estimate(exchange) if metrics.cost_usd is None else metrics.cost_usd
            self._dearest = max(self._dearest or 0, dollars)
            self._attempt.charge(metrics, dollars)
        return metrics

    def _estimate(self, exchange: Exchange) -> float:
        """A call that broke off before its counts came still uses up the limit. This is never recorded."""
        read = len(json.dumps(exchange.request)) // _BYTES_PER_TOKEN
        written = len(json.dumps(exchange.body)) // _BYTES_PER_TOKEN
        return max(self._cost(Bill(read, written, is_whole=True)) or 0, self._dearest or 0)

    def _cost(self, bill: Bill) -> float | None:
        return cost_of(bill, self._endpoint, self._attempt.config.price)
