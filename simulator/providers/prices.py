"""Rates per model and service, from the offline snapshot in `genai-prices` or from the user."""

import math
import re
from collections.abc import Mapping
from datetime import UTC, date, datetime, time, timedelta
from functools import cache
from typing import Any

from msgspec import Struct, convert
from msgspec.structs import replace

from simulator.errors import UsageError
from simulator.facts import ModelFacts, base_model, model_facts
from simulator.providers.price_list import Listing, find_listing
from simulator.transcript.model import Service

MAX_RATE_USD = 1e6
_ORDINARY = frozenset(("", "standard", "default", "normal", "auto", "on_demand", "global", "not_available"))
"""What clients and providers write for a tier, speed or region that changes no price."""
_NAME = re.compile(r"(?P<model>.*?)(?: \((?P<terms>[^()]*?)(?:(?:, )?until (?P<until>\d{4}-\d\d-\d\d))?\))?", re.DOTALL)


class Rates(Struct, frozen=True, omit_defaults=True):
    """US dollars per million tokens."""

    input: float
    output: float
    cache_read: float
    cache_write: float
    cache_write_1h: float
    """For the provider's long lifetime: an hour at Anthropic, and 12 hours at OpenAI."""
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
    multipliers = (0.1, write_factor, facts.long_write_factor or write_factor)
    return Rates(*given, *(given[0] * factor for factor in multipliers[len(given) - 2 :]))  # type: ignore[arg-type]


class PriceBook:
    """Gives the rates of a model, service and day, and remembers those that it gave out.

    `used` and `overrides` name rates by model. The name adds the service where that changes them, and their last day
    where they have since changed: `gpt-5.6-sol (priority, until 2026-11-30)`. An override under the model's name alone
    holds for every service and day.

    With a `price_date`, that day's list prices apply to every request.
    """

    def __init__(self, price_date: date | None, overrides: Mapping[str, Rates]) -> None:
        self._price_date = price_date
        self._overrides = overrides
        self._resolved: dict[tuple[str, Service | None, date | None], Rates | None] = {}
        self.used: dict[str, Rates | None] = {}

    def rates(self, model: str, service: Service | None = None, day: date | None = None) -> Rates | None:
        """None for an unpriced model or tier. Without a `day`, the newest rates in the list apply."""
        try:
            return self._resolved[model, service, day]
        except KeyError:
            name, rates = self._resolve(model, _plain(service or Service()), day or date.max)
            self._resolved[model, service, day] = self.used[name] = rates
            return rates

    def _resolve(self, model: str, service: Service, day: date) -> tuple[str, Rates | None]:
        terms = ", ".join(filter(None, (service.provider, service.tier, service.speed, service.region)))
        name = self._override_name(model, terms, day) or self._override_name(model, "", day)
        if name is not None:
            return name, self._overrides[name]
        if base_model(model) in self._overrides:
            return model, self._overrides[base_model(model)]
        periods, plain = _periods(model, service), _periods(model, Service())
        last_day, rates = _period_of(periods, self._price_date or day)
        if periods == plain:
            terms = ""
        if last_day != date.max and self._price_date is None:
            terms = ", ".join(filter(None, (terms, f"until {last_day}")))
        return f"{model} ({terms})" if terms else model, rates

    def _override_name(self, model: str, terms: str, day: date) -> str | None:
        """Of the overrides for exactly this service, the first that had not ended by that day."""
        fitting = [
            (last_day, name)
            for name in self._overrides
            if (found := _NAME.fullmatch(name))
            and (found["model"], found["terms"] or "") == (model, terms)
            and (last_day := found["until"] or date.max.isoformat()) >= day.isoformat()
        ]
        return min(fitting)[1] if fitting else None


def rates_by_model(stored: Mapping[str, Any]) -> dict[str, Rates]:
    """One set of rates for each model, from those that a run stored. The plainest name wins."""
    names = sorted((name for name in stored if stored[name]), key=lambda name: (len(name), name), reverse=True)
    return {name.partition(" (")[0]: convert(stored[name], Rates) for name in names}


def has_ended(name: str, today: date) -> bool:
    """Whether the rates that a run stored under this name no longer apply."""
    found = _NAME.fullmatch(name)
    return bool(found and found["until"] and found["until"] < today.isoformat())


def _plain(service: Service) -> Service:
    terms = [(term or "").lower() for term in (service.provider, service.tier, service.speed, service.region)]
    return Service(*(None if term in _ORDINARY else term for term in terms))


_Period = tuple[date, Rates | None]
"""Rates, after the last day on which they applied."""


def _period_of(periods: tuple[_Period, ...], day: date) -> _Period:
    return next(period for period in periods if day <= period[0])


@cache
def _periods(model: str, service: Service) -> tuple[_Period, ...]:
    """The listed rates over time, oldest first. The last period has no end."""
    name, facts = base_model(model).lower(), model_facts(model)
    if name.endswith((":free", "-free")):
        return ((date.max, Rates(0.0, 0.0, 0.0, 0.0, 0.0)),)
    if name.endswith("-fast") and facts.maker == "openai":  # OpenCode's name for the priority tier.
        return _periods(name.removesuffix("-fast"), replace(service, tier="priority"))
    listing = find_listing(model, service.provider)
    if listing is None:
        return ((date.max, None),)
    periods: list[_Period] = []
    for last_day in (*(day - timedelta(1) for day in listing.change_days), date.max):
        rates = _listed_rates(model, listing, service, last_day)
        if periods and periods[-1][1] == rates:
            periods.pop()
        periods.append((last_day, rates))
    return tuple(periods)


def _listed_rates(model: str, listing: Listing, service: Service, day: date) -> Rates | None:
    facts, name = model_facts(model), base_model(model).lower()
    terms = (
        {"processing": "batch"} if service.tier == "batch" else {"service_tier": service.tier} if service.tier else {}
    )
    rates = _rates_on(listing, facts, terms, day)
    if rates and (service.speed == "fast" or (facts.is_claude and name.endswith("-fast"))):
        fast = rates if "fast" in listing.entry.id else _rates_on(listing, facts, {**terms, "speed": "fast"}, day)
        rates = fast or (rates.scaled(facts.fast_factor) if facts.fast_factor else None)
    if rates is None or service.region is None or listing.provider == "aws":  # Bedrock's ids hold their region.
        return rates
    if listing.provider == "google":
        return rates.scaled(facts.regional_endpoint_factor)
    return rates.scaled(facts.us_inference_factor) if service.region == "us" else rates


def _rates_on(listing: Listing, facts: ModelFacts, terms: Mapping[str, str], day: date) -> Rates | None:
    """None if the list lacks one of the terms."""

    def listed(on: date, under: Mapping[str, str]) -> Rates | None:
        return _as_rates(listing.entry.get_prices(datetime.combine(on, time(12), UTC), under), facts.long_write_factor)

    first_days = [listing.first_day_of({key: value}) for key, value in terms.items()]
    if None in first_days:
        return None
    first_day = max(filter(None, first_days), default=day)
    if first_day <= day:
        return listed(day, terms)
    # The list starts a tier on the day when it was first checked. Before that it is taken to have had the same ratio.
    first, standard_then, standard = listed(first_day, terms), listed(first_day, {}), listed(day, {})
    if standard == standard_then or not (first and standard and standard_then and standard_then.input):
        return first
    return standard.scaled(first.input / standard_then.input)


def _as_rates(listed: Any, long_write_factor: float | None) -> Rates | None:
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
        if long_write_factor and prices.get("cache_write_mtok") and not prices.get("cache_write_1h_mtok"):
            write_1h = round(input_ * long_write_factor, 10)
        return Rates(input_, output, read, write_5m, write_1h, above)

    return rates_above(-1, tuple((start, rates_above(start)) for start in starts))


def _rate_above(price: Any, start_tokens: int) -> float:
    reached = [tier.price for tier in getattr(price, "tiers", ()) if tier.start <= start_tokens]
    return float(reached[-1] if reached else getattr(price, "base", price))
