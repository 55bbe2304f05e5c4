"""Cost by cause. A prompt has three zones: carried from before, sent again after a cache miss, and new."""

import json
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import polars as pl
from msgspec import Struct

from simulator.providers.prices import Rates, rates_by_model
from simulator.replay.rows import RequestRow
from simulator.tables.results import Results

CARRYING, NEW, OUTPUT, REFETCHES = "carrying the context", "sending new content", "output", "refetches"
_WHOLE_REQUESTS = {"summary": "summaries", "side": "side calls", "keep_warm": "keeping the cache warm"}
_REWRITING = {
    "expired": "rewriting after expiry",
    "edit": "rewriting after an edit",
    "compaction": "rewriting after a compaction",
    "model": "rewriting after a change of model",
    "prefix": "rewriting after a change of prefix",
    "lookback": "rewriting after a lookback miss",
    "minimum": "rewriting after an uncacheable prompt",
    "unexplained": "rewriting after an unexplained cache miss",
    "system_changed": "rewriting after a change of prefix",
    "tools_changed": "rewriting after a change of prefix",
    "messages_changed": "rewriting after the client changed earlier messages",
    "model_changed": "rewriting after a change of model",
}


class Billed(NamedTuple):
    """The columns of `requests` that decide the split."""

    kind: str
    miss_cause: str | None
    missed_tokens: int
    stable_prefix_tokens: int
    uncached_tokens: int
    cache_read_tokens: int
    cache_write_tokens: int
    cache_write_1h_tokens: int
    output_tokens: int
    cost_usd: float


class Detail(Struct, frozen=True):
    detail: str
    tokens: int
    cost_usd: float


class Cause(Struct, frozen=True):
    cause: str
    tokens: int
    cost_usd: float
    details: list[Detail] = []


class TokenPrices(NamedTuple):
    """What one request paid."""

    read_usd: float
    """For each token that was read from the cache."""
    unread_usd: float
    """For each other token of the prompt, with any surcharge for writing it to the cache."""
    all_output_usd: float


def token_prices(request: Billed | RequestRow, rates: Rates | None) -> TokenPrices | None:
    """Prices that add up to the request's cost; None if it has no rates."""
    if rates is None or request.cost_usd is None:
        return None
    read, unread = request.cache_read_tokens, request.uncached_tokens + request.cache_write_tokens
    usage = request.uncached_tokens, read, request.cache_write_tokens, request.cache_write_1h_tokens
    if not (listed_usd := rates.cost_usd(*usage, request.output_tokens)):
        return None
    scale = request.cost_usd / listed_usd  # A service tier or a region scales the list rates.
    input_usd = scale * rates.cost_usd(*usage, 0)
    read_usd = scale * rates.cost_usd(0, read + unread, 0, 0, 0) / max(read + unread, 1)
    return TokenPrices(read_usd, (input_usd - read * read_usd) / max(unread, 1), request.cost_usd - input_usd)


def charges(request: Billed, rates: Rates | None) -> dict[str, tuple[int, float]]:
    """The tokens and dollars of each cause. They add up to the request's cost."""
    read = request.cache_read_tokens
    tokens = read + request.uncached_tokens + request.cache_write_tokens
    if request.kind in _WHOLE_REQUESTS or (prices := token_prices(request, rates)) is None:
        cause = _WHOLE_REQUESTS.get(request.kind, "requests with a logged price")
        return {cause: (tokens + request.output_tokens, request.cost_usd)}
    # Without a miss, what is stable and yet unread was carried at the full rate, as when there is no cache.
    carried = read if request.miss_cause else max(read, request.stable_prefix_tokens)
    carried_usd, output_usd = read * prices.read_usd + (carried - read) * prices.unread_usd, prices.all_output_usd
    rewritten = min(request.missed_tokens, tokens - carried) if request.miss_cause in _REWRITING else 0
    new = tokens - carried - rewritten
    found = {NEW: (new, new * prices.unread_usd)}
    if rewritten:
        found[_REWRITING[request.miss_cause or ""]] = rewritten, rewritten * prices.unread_usd
    if request.kind == "refetch":
        return found | {REFETCHES: (carried + request.output_tokens, carried_usd + output_usd)}
    return found | {CARRYING: (carried, carried_usd), OUTPUT: (request.output_tokens, output_usd)}


def spending(results: Results, run_id: str) -> list[Cause]:
    """One run's causes, the costliest first. A `bill` table, which saw the blocks, tells what was carried."""
    if "bill" in results.table_names:
        parts = results.scan("bill").filter(run_id=run_id).group_by("cause", "detail").agg(pl.sum("tokens", "cost_usd"))
        if (billed := parts.collect(engine="streaming")).height:
            return _gathered(billed.iter_rows())
    stored = json.loads(results.runs.filter(run_id=run_id)["settings"][0])["rates"]
    rates = rates_by_model(stored)
    requests = results.scan("requests").filter(pl.col("cost_usd").is_not_null(), run_id=run_id)
    return _gathered(
        (cause, "", *amounts)
        for model, *row in requests.select("model", *Billed._fields).collect().iter_rows()
        for cause, amounts in charges(Billed(*row), rates.get(model)).items()
    )


def rewriting_usd(results: Results, run_id: str) -> float:
    """What a run pays for cache misses and summaries."""
    causes = {*_REWRITING.values(), _WHOLE_REQUESTS["summary"]}
    return sum(one.cost_usd for one in spending(results, run_id) if one.cause in causes)


def _gathered(parts: Iterable[tuple[str, str, int, float]]) -> list[Cause]:
    tokens: Counter[tuple[str, str]] = Counter()
    costs_usd: dict[tuple[str, str], float] = {}
    for cause, detail, count, cost_usd in parts:
        tokens[cause, detail] += count
        costs_usd[cause, detail] = costs_usd.get((cause, detail), 0) + cost_usd
    details: dict[str, list[Detail]] = {}
    for key in sorted(costs_usd, key=lambda key: (-round(costs_usd[key], 9), key)):
        if tokens[key] or costs_usd[key]:
            details.setdefault(key[0], []).append(Detail(key[1], tokens[key], round(costs_usd[key], 9)))
    causes = [
        Cause(name, sum(d.tokens for d in own), round(sum(d.cost_usd for d in own), 9), [d for d in own if d.detail])
        for name, own in details.items()
    ]
    return sorted(causes, key=lambda cause: -cause.cost_usd)


def lost_needs(results: Results, run_id: str, by: str) -> dict[str, int]:
    """How many needs one run lost, by a column of `needs`, the most first."""
    lost = results.scan("needs").filter(~pl.col("met"), run_id=run_id).group_by(pl.col(by).fill_null("unknown")).len()
    return dict(lost.sort("len", by, descending=[True, False]).collect(engine="streaming").iter_rows())
