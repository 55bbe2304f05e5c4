"""Finding a model in the offline snapshot of `genai-prices`, whoever serves it and however they spell it."""

import re
from collections.abc import Iterator, Mapping
from datetime import date
from functools import cache
from typing import Any, NamedTuple

from simulator.facts import base_model

_BEDROCK_ID = re.compile(r"^(?:[a-z-]{2,6}\.)?(?:anthropic|openai)\.")
_MAKER_PREFIX = re.compile(r"^.*anthropic(?:\.|--)")
_VERSION_FIRST = re.compile(r"claude-([4-9](?:[-.]\d)?)-(opus|sonnet|haiku|fable|mythos)")
_ROUTING_SUFFIX = re.compile(r":[a-z]+$")
_KIMI_SHORT_ID = re.compile(r"k(\d(?:[.p]\d)?)(-[a-z-]+)?(?:-\d+k)?")
"""Kimi's coding endpoint says `k3` for `kimi-k3`, and `k2p5` for `kimi-k2.5`."""


class Listing(NamedTuple):
    """An entry of the price list, and the provider that it stands under."""

    provider: str
    entry: Any

    @property
    def change_days(self) -> list[date]:
        """The days on which new prices began, in order."""
        prices = self.entry.prices if isinstance(self.entry.prices, list) else []
        constraints = [price.constraint for price in (*prices, *(self.entry.price_variants or ()))]
        return sorted({one.start_date for one in constraints if hasattr(one, "start_date")})

    def first_day_of(self, terms: Mapping[str, str | None]) -> date | None:
        """From when the entry has prices for these terms, such as a service tier. None if it has none."""
        variants = [one for one in self.entry.price_variants or () if terms.items() <= one.when.items()]
        return min((getattr(variant.constraint, "start_date", date.min) for variant in variants), default=None)


@cache
def find_listing(model: str, provider: str | None = None) -> Listing | None:
    """The entry of the provider that served the model, else of one that its id names, else of its maker."""
    from genai_prices.data_snapshot import get_snapshot

    for provider_id, name in _candidates(base_model(model).lower(), provider):
        for spelling in _spellings(name):
            try:
                seller, entry = get_snapshot().find_provider_model(spelling, None, provider_id, None)
            except LookupError:
                continue
            return Listing(seller.id, entry)
    return None


def _candidates(name: str, provider: str | None) -> Iterator[tuple[str | None, str]]:
    if provider:
        yield provider, name
        yield provider.partition("-")[0], name  # Such as `zai-coding-plan`.
    # Gateways put their own name first, as in `openrouter/qwen/...`.
    *gateways, bare = parts = name.split("/")
    for position, gateway in enumerate(gateways, 1):
        yield gateway, "/".join(parts[position:])
    if _BEDROCK_ID.match(bare):
        yield "aws", bare
    yield None, _MAKER_PREFIX.sub("", bare)
    yield None, name
    if short := _KIMI_SHORT_ID.fullmatch(bare):
        yield "moonshotai", f"kimi-k{short[1].replace('p', '.')}{short[2] or ''}"


def _spellings(name: str) -> Iterator[str]:
    name = _VERSION_FIRST.sub(r"claude-\2-\1", name)
    yield from (name, name.replace(".", "-"), _ROUTING_SUFFIX.sub("", name))
