"""What a session has cost, and what its next message will."""

import math
import os
import time
from datetime import UTC, datetime
from pathlib import Path
from zlib import crc32

from msgspec import Struct

from simulator.errors import InputError
from simulator.keeping import places
from simulator.providers.prices import Rates
from simulator.status_line.store import read_stored, write_stored
from simulator.status_line.terms import TermsBook
from simulator.status_line.totals import Follower, Totals
from simulator.wording import units

_LEAST_TOKENS = 100_000
"""A smaller context is not worth a loss."""
_MOST_REQUESTS = 20
_REFETCHED_TOKENS, _REFETCH_REQUESTS = 11_400, 2.2
"""What a replay charges for fetching things again after a compaction. docs/findings.md measures it."""
_SEPARATOR = " | "


class Status(Struct, kw_only=True):
    """Printing it gives the line of `simulate status`. None is what is not known."""

    cost_usd: float = 0.0
    """Of the requests that have a price, subagents' included."""
    unpriced_requests: int = 0
    context_tokens: int | None = None
    cache_left_s: float | None = None
    """0 once it is cold."""
    next_warm_usd: float | None = None
    next_cold_usd: float | None = None
    """What it costs to send the context again, before anything new and any output."""
    compact_pays_after_requests: int | None = None
    clear_saves_usd: float | None = None
    """On the next request. This and the one before are given only where they are worth a mention."""
    text: str = ""

    def __repr__(self) -> str:
        return self.text


def status(transcript: str | os.PathLike[str], *, model: str | None = None, now_s: float | None = None) -> Status:
    """The state of a running Claude Code or pi session. Each call reads only what its files have gained.

    Args:
        transcript: The session's main file. It need not exist yet.
        model: The one that the client has chosen now. If that has changed since the last request, the cache is cold.
        now_s: The present time, in seconds since the Unix epoch.
    """
    path, folder = Path(os.path.expanduser(transcript)).absolute(), places.status_folder()  # noqa: PTH111
    if not os.path.lexists(path):
        return Status(text="no requests yet")
    if not path.is_file():
        raise InputError(f"{path} is not a session's file.")
    kept_path, book = folder / f"{crc32(os.fsencode(path)):08x}{path.stem[-40:]}.json", TermsBook(folder / "terms.json")
    follower = Follower(read_stored(kept_path, Totals), book)
    try:
        is_new = follower.catch_up(path)
        if (last := follower.totals.last) and model and last.chosen_model is None:
            last.chosen_model, is_new = model, True
        if is_new:
            write_stored(kept_path, follower.totals)
    except OSError as error:
        raise InputError(f"Cannot read {error.filename}: {error.strerror}.") from None
    if not follower.totals.costs_usd:
        return Status(text="no requests yet")
    if last and model and model != last.chosen_model:
        last.model, last.cached_at_s = model, -math.inf
    found = _figures(follower.totals, book, time.time() if now_s is None else now_s)
    found.text = _SEPARATOR.join(_phrases(found, follower.totals))
    return found


def _figures(totals: Totals, book: TermsBook, now_s: float) -> Status:
    costs_usd, last = list(totals.costs_usd.values()), totals.last
    found = Status(cost_usd=sum(filter(None, costs_usd)), unpriced_requests=costs_usd.count(None))
    if last is None or last.is_rewritten:
        return found
    terms = book.terms(last.model, last.service, datetime.fromtimestamp(now_s, UTC).date())
    cached_tokens, lifetime_s = last.usage.prompt_tokens, terms.lifetimes_s[last.is_long_lived]
    found.context_tokens = tokens = cached_tokens + last.usage.output_tokens
    if lifetime_s is not None:
        found.cache_left_s = min(max(last.cached_at_s + lifetime_s - now_s, 0.0), lifetime_s)
    if terms.rates is None:
        return found
    prices, is_cold = _Prices(terms.rates, last.is_long_lived), found.cache_left_s == 0
    found.next_warm_usd, found.next_cold_usd = prices.request_usd(tokens, cached_tokens), prices.request_usd(tokens, 0)
    fresh_tokens = totals.opening_tokens
    after_tokens = fresh_tokens + terms.summary_tokens + _REFETCHED_TOKENS
    gain_usd = prices.request_usd(tokens, tokens) - prices.request_usd(after_tokens, after_tokens)
    if tokens >= _LEAST_TOKENS and gain_usd > 0:
        # The summary call pays what the next request would have, so that request is the first to gain or lose.
        extra_usd = terms.rates.cost_usd(0, 0, 0, 0, terms.summary_tokens) + prices.request_usd(after_tokens, 0)
        extra_usd += _REFETCH_REQUESTS * prices.request_usd(after_tokens, after_tokens)
        requests = 1 + math.ceil(extra_usd / gain_usd)
        found.compact_pays_after_requests = requests if requests <= _MOST_REQUESTS else None
        found.clear_saves_usd = found.next_cold_usd - prices.request_usd(fresh_tokens, 0) if is_cold else None
    return found


class _Prices(Struct):
    rates: Rates
    is_long_lived: bool

    def request_usd(self, tokens: int, cached_tokens: int) -> float:
        written = tokens - cached_tokens
        return self.rates.cost_usd(0, cached_tokens, written, written * self.is_long_lived, 0)


def _phrases(found: Status, totals: Totals) -> list[str]:
    phrases = [units.known_dollars(None, found.cost_usd) if found.unpriced_requests else _cents(found.cost_usd)]
    if found.context_tokens is None:
        return [*phrases, "just compacted"] if totals.last else phrases
    phrases.append(f"{units.tokens(found.context_tokens)} tokens")
    if found.cache_left_s is not None:
        minutes = f"{found.cache_left_s // 60:.0f} min" if found.cache_left_s >= 60 else "under 1 min"
        phrases.append(f"cache {minutes} left" if found.cache_left_s else "cache cold")
    if found.next_warm_usd is not None and found.next_cold_usd is not None:
        warm, cold = _cents(found.next_warm_usd), _cents(found.next_cold_usd)
        phrases.append(f"next {cold}, was {warm} warm" if found.cache_left_s == 0 else f"next {warm} warm, {cold} cold")
    if found.clear_saves_usd:
        phrases.append(f"{'/new' if totals.is_pi else '/clear'} saves {_cents(found.clear_saves_usd)} now")
    if found.compact_pays_after_requests:
        phrases.append(f"/compact pays after {found.compact_pays_after_requests} requests")
    return phrases


def _cents(amount_usd: float) -> str:
    return f"${amount_usd:,.2f}" if amount_usd >= 0.005 else "<$0.01"
