"""What a call cost. A price is the user's, the service's or its seller's: where it is none of these, it is unknown."""

import functools
from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal

import genai_prices
from genai_prices.types import ModelInfo, ModelPrice

from tribranch.agents.config import Price
from tribranch.agents.providers import Endpoint
from tribranch.agents.wires.base import Bill

_ONLY_SELLERS = ("anthropic", "openai", "google", "x-ai")
"""Nobody else can serve their models, so an unknown server that answers to such a name is a proxy of theirs."""
_OPEN_WEIGHTS = ("gpt-oss", "gemma", "grok-1", "grok-2")
_RENTED_MACHINES = "modal"
"""Its addresses are mostly its customers' own servers."""


def is_priced(endpoint: Endpoint, given: Price | None) -> bool:
    """OpenRouter says in each reply what it cost."""
    return bool(given or endpoint.provider == "openrouter" or _listing(endpoint))


def cost_of(bill: Bill, endpoint: Endpoint, given: Price | None) -> float | None:
    if bill.cost is not None and not given:
        return bill.cost
    rates = _given_rates(given) if given else _listed_rates(endpoint, bill)
    if rates is None or not bill.is_whole:
        return None
    if bill.long_cache_writes and getattr(rates, "cache_write_1h_mtok", None) is None:
        return None
    try:
        usage = genai_prices.Usage(
            input_tokens=bill.prompt,
            output_tokens=bill.completion,
            output_reasoning_tokens=bill.reasoning,
            cache_read_tokens=bill.cache_reads,
            cache_write_tokens=bill.cache_writes,
            cache_write_1h_tokens=bill.long_cache_writes,
        )
        return float(rates.calc_price(usage)["total_price"])
    except ValueError:  # the counts contradict one another
        return None


def _given_rates(price: Price) -> ModelPrice:
    """A rate that is left out is that of the wider kind of token."""
    cache_write = price.input if price.cache_write is None else price.cache_write
    rates = {
        "input_mtok": price.input,
        "output_mtok": price.output,
        "cache_read_mtok": price.input if price.cache_read is None else price.cache_read,
        "cache_write_mtok": cache_write,
        "cache_write_1h_mtok": cache_write if price.long_cache_write is None else price.long_cache_write,
    }
    return ModelPrice(**{name: Decimal(str(rate)) for name, rate in rates.items()})


def _listed_rates(endpoint: Endpoint, bill: Bill) -> ModelPrice | None:
    listing = _listing(endpoint)
    return listing.get_prices(datetime.now(UTC), bill.terms) if listing else None


@functools.cache
def _listing(endpoint: Endpoint) -> ModelInfo | None:
    nothing = genai_prices.Usage()
    with suppress(LookupError):
        if endpoint.provider == "openrouter":
            return genai_prices.calc_price(nothing, endpoint.model, provider_id="openrouter").model
        found = genai_prices.calc_price(nothing, endpoint.model, provider_api_url=endpoint.url)
        return None if found.provider.id == _RENTED_MACHINES else found.model
    with suppress(LookupError):
        found = genai_prices.calc_price(nothing, endpoint.model)
        if found.provider.id in _ONLY_SELLERS and not found.model.id.startswith(_OPEN_WEIGHTS):
            return found.model
    return None
