"""Rates per model, from the offline snapshot in `genai-prices` or from the user."""

import math
from collections.abc import Mapping
from datetime import UTC, date, datetime, time
from functools import cache
from typing import Any

from msgspec import Struct

from simulator.errors import UsageError
from simulator.model_facts import base_model, model_facts
from simulator.transcript.model import Service

DEFAULT_PRICE_DATE = date(2026, 12, 1)
FALLBACK_WINDOW_TOKENS = 200_000
LARGE_WINDOW_TOKENS = 1_000_000


class Rates(Struct, frozen=True, omit_defaults=True):
    """US dollars per million tokens."""

    input: float
    output: float
    cache_read: float
    cache_write: float
    cache_write_1h: float
    above: tuple[tuple[int, "Rates"], ...] = ()
    """Rates for the whole request once its prompt exceeds a size, in rising order."""

    def cost_usd(self, uncached: int, read: int, write: int, write_1h: int, output: int) -> float:
        """The price of one request's tokens. `write_1h` is part of `write`."""
        rates = self
        for start_tokens, higher in self.above:
            if uncached + read + write > start_tokens:
                rates = higher
        return (
            uncached * rates.input
            + read * rates.cache_read
            + (write - write_1h) * rates.cache_write
            + write_1h * rates.cache_write_1h
            + output * rates.output
        ) / 1e6


def parse_rates(model: str, text: str) -> Rates:
    """Read `INPUT,OUTPUT[,READ[,WRITE[,WRITE_1H]]]`. Omitted rates follow the input rate."""
    try:
        given = [float(part) for part in text.split(",")]
    except ValueError:
        given = []
    if not 2 <= len(given) <= 5 or not all(0 <= rate < math.inf for rate in given):
        raise UsageError(f"The price of {model} must be INPUT,OUTPUT[,READ,WRITE,WRITE_1H] in $ per million: '{text}'.")
    facts = model_facts(model)
    write_factor = 1.25 if facts.bills_cache_writes else 1.0
    multipliers = (0.1, write_factor, 2.0 if facts.is_claude else write_factor)
    return Rates(*given, *(given[0] * factor for factor in multipliers[len(given) - 2 :]))  # type: ignore[arg-type]


class PriceBook:
    """Resolves each model once, and remembers the rates that it gave out."""

    def __init__(self, price_date: date, overrides: Mapping[str, Rates]) -> None:
        self._price_date = price_date
        self._overrides = overrides
        self.used: dict[str, Rates | None] = {}

    def rates(self, model: str, service: Service | None = None) -> Rates | None:
        """None for an unpriced model."""
        if model not in self.used:
            override = self._overrides.get(model) or self._overrides.get(base_model(model))
            self.used[model] = override or _listed_rates(model, self._price_date)
        return self.used[model]


def model_window_tokens(model: str) -> int | None:
    """The provider's own limit, where it is listed."""
    if model.endswith("[1m]"):
        return LARGE_WINDOW_TOKENS
    listing = _listing(model)
    # Several Gemini models are listed without the window that they all have.
    return (listing and listing.context_window) or (1 << 20 if model_facts(model).maker == "google" else None)


@cache
def _listing(model: str) -> Any:
    from genai_prices.data_snapshot import get_snapshot

    name = base_model(model).lower()
    # Gateways put their own name first, as in `openrouter/anthropic/...` or `us.anthropic.claude-...`.
    bare = name.rpartition("/")[2].rpartition("anthropic.")[2]
    for spelling in (bare, name, bare.replace(".", "-")):
        try:
            return get_snapshot().find_provider_model(spelling, None, None, None)[1]
        except LookupError:
            continue
    return None


@cache
def _listed_rates(model: str, price_date: date) -> Rates | None:
    listing = _listing(model)
    if listing is None:
        return None
    prices = vars(listing.get_prices(datetime.combine(price_date, time(12), UTC)))
    if prices.get("input_mtok") is None or prices.get("output_mtok") is None:
        return None
    write = prices.get("cache_write_mtok") or prices["input_mtok"]
    columns = (
        prices["input_mtok"],
        prices["output_mtok"],
        prices.get("cache_read_mtok") or prices["input_mtok"],
        write,
        prices.get("cache_write_1h_mtok") or write,
    )
    starts = sorted({tier.start for price in columns for tier in getattr(price, "tiers", ())})

    def rates_above(start_tokens: int, above: tuple[tuple[int, Rates], ...] = ()) -> Rates:
        input_, output, read, write_5m, write_1h = (_rate_above(price, start_tokens) for price in columns)
        return Rates(input_, output, read, write_5m, write_1h, above)

    return rates_above(-1, tuple((start, rates_above(start)) for start in starts))


def _rate_above(price: Any, start_tokens: int) -> float:
    reached = [tier.price for tier in getattr(price, "tiers", ()) if tier.start <= start_tokens]
    return float(reached[-1] if reached else getattr(price, "base", price))
