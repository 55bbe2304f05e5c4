"""The prices that a strategy weighs its choices with."""

from typing import NamedTuple

from simulator import Context, Rates

# An unpriced model still needs decisions, and only the ratios bear on them. These are Claude Sonnet's.
_TYPICAL_RATES = Rates(input=3.0, output=15.0, cache_read=0.3, cache_write=3.75, cache_write_1h=6.0)
_SHORT_TTL_S = 300


class TokenPrices(NamedTuple):
    """US dollars for one token."""

    carry_usd: float
    """In a prompt that has sent it before."""
    write_usd: float
    """In a prompt that the cache cannot serve."""
    output_usd: float


def current_prices(context: Context) -> TokenPrices:
    """By what became of the previous prompt: if no cache stored it, every token costs the input rate."""
    rates = context.rates or _TYPICAL_RATES
    if context.cache_expires_s is None:
        return TokenPrices(rates.input / 1e6, rates.input / 1e6, rates.output / 1e6)
    write = rates.cache_write_1h if (context.ttl_s or 0) > _SHORT_TTL_S else rates.cache_write
    return TokenPrices(rates.cache_read / 1e6, write / 1e6, rates.output / 1e6)
