"""Rates per model and service, from the offline snapshot in `genai-prices` or from the user."""

import math
from collections.abc import Mapping
from datetime import UTC, date, datetime, time
from functools import cache
from typing import Any

from msgspec import Struct

from simulator.errors import UsageError
from simulator.facts import base_model, model_facts
from simulator.providers.price_list import find_listing
from simulator.transcript.model import Service

DEFAULT_PRICE_DATE = date(2026, 12, 1)
MAX_RATE_USD = 1e6
_ORDINARY = frozenset(("", "standard", "default", "auto", "global", "not_available"))
"""What clients and providers write for a tier, speed or region that changes no price."""


class Rates(Struct, frozen=True, omit_defaults=True):
    """US dollars per million tokens."""

    input: float
    output: float
    cache_read: float
    cache_write: float
    cache_write_1h: float
    above: tuple[tuple[int, "Rates"], ...] = ()
    """Rates for the whole request once its prompt exceeds a size, in rising order."""

    def __post_init__(self) -> None:
        for rate in (self.input, self.output, self.cache_read, self.cache_write, self.cache_write_1h):
            if not 0 <= rate <= MAX_RATE_USD:
                raise UsageError(
                    f"A price must be between $0 and ${MAX_RATE_USD:,.0f} per million tokens, not {rate:g}."
                )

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

    def scaled(self, factor: float) -> "Rates":
        """Every rate times `factor`."""
        own = (self.input, self.output, self.cache_read, self.cache_write, self.cache_write_1h)
        input_, output, read, write, write_1h = (round(rate * factor, 10) for rate in own)
        above = tuple((start_tokens, higher.scaled(factor)) for start_tokens, higher in self.above)
        return Rates(input_, output, read, write, write_1h, above)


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
    """Resolves each model and service once, and remembers the rates that it gave out.

    `used` and `overrides` name rates by model, with the service where that changes them: `gpt-5.5 (priority)`.
    An override under the model's name alone holds for every service.
    """

    def __init__(self, price_date: date, overrides: Mapping[str, Rates]) -> None:
        self._price_date = price_date
        self._overrides = overrides
        self._resolved: dict[tuple[str, Service | None], Rates | None] = {}
        self.used: dict[str, Rates | None] = {}

    def rates(self, model: str, service: Service | None = None) -> Rates | None:
        """None for an unpriced model."""
        try:
            return self._resolved[model, service]
        except KeyError:
            name, rates = self._resolve(model, _plain(service or Service()))
            self._resolved[model, service] = self.used[name] = rates
            return rates

    def _resolve(self, model: str, service: Service) -> tuple[str, Rates | None]:
        terms = ", ".join(filter(None, (service.provider, service.tier, service.speed, service.region)))
        full_name = f"{model} ({terms})"
        if full_name in self._overrides:
            return full_name, self._overrides[full_name]
        if override := self._overrides.get(model) or self._overrides.get(base_model(model)):
            return model, override
        rates = _listed_rates(model, service, self._price_date)
        return model if rates == _listed_rates(model, Service(), self._price_date) else full_name, rates


def _plain(service: Service) -> Service:
    terms = [(term or "").lower() for term in (service.provider, service.tier, service.speed, service.region)]
    return Service(*(None if term in _ORDINARY else term for term in terms))


@cache
def _listed_rates(model: str, service: Service, price_date: date) -> Rates | None:
    name = base_model(model).lower()
    if name.endswith((":free", "-free")):
        return Rates(0.0, 0.0, 0.0, 0.0, 0.0)
    listing, facts = find_listing(model, service.provider), model_facts(model)
    if listing is None:
        return None
    moment = datetime.combine(price_date, time(12), UTC)
    # A tier that the list lacks is one that the model does not have, so the request ran as an ordinary one.
    terms = {"processing": "batch"} if service.tier == "batch" else {"service_tier": service.tier}
    rates = _as_rates(listing.entry.get_prices(moment, terms))
    is_fast = service.speed == "fast" or (facts.is_claude and name.endswith("-fast"))
    if rates and is_fast and "fast" not in listing.entry.id:
        fast = _as_rates(listing.entry.get_prices(moment, {**terms, "speed": "fast"}))
        rates = fast if fast != rates else rates.scaled(facts.fast_factor) if facts.fast_factor else None
    if rates is None or service.region is None or listing.provider == "aws":  # Bedrock's ids hold their region.
        return rates
    if listing.provider == "google":
        return rates.scaled(facts.regional_endpoint_factor)
    return rates.scaled(facts.us_inference_factor) if service.region == "us" else rates


def _as_rates(listed: Any) -> Rates | None:
    prices = vars(listed)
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
