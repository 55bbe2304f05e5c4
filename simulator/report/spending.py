"""A run's cost by cause, as far as the stored tables tell it. `simulate explain` sees the blocks, and goes further."""

import json
from collections import defaultdict
from dataclasses import dataclass

import msgspec
import polars as pl

from simulator.explain.bill import REWRITING_AFTER
from simulator.providers.prices import Rates
from simulator.running.results import Results

_SMALL_SHARE = 0.005


@dataclass(frozen=True)
class Part:
    cause: str
    cost_usd: float
    share: float


def spending(results: Results, run_id: str) -> list[Part]:
    """The dearest first. The parts add up to the cost of the priced requests."""
    stored = json.loads(results.runs.filter(run_id=run_id)["settings"][0])["rates"]
    rates = {model: msgspec.convert(own, Rates) for model, own in stored.items() if own}
    cost, prompt, read = pl.col("cost_usd"), pl.col("prompt_tokens"), pl.col("cache_read_tokens")
    cause, kind = pl.col("miss_cause"), pl.col("kind")
    output_usd = pl.col("output_tokens") * _usd_per_token(rates, "output")
    read_usd = read * _usd_per_token(rates, "cache_read")
    unread_usd_each = (cost - output_usd - read_usd) / (prompt - read).clip(1)
    # Without a miss, what is stable and yet unread was carried at the full rate, as when there is no cache.
    carried = pl.when(cause.is_null()).then(pl.max_horizontal(read, "stable_prefix_tokens")).otherwise(read)
    rewritten = pl.min_horizontal("missed_tokens", prompt - carried) * cause.is_in(list(REWRITING_AFTER))
    groups = (
        results.scan("requests")
        .filter(cost.is_not_null(), run_id=run_id)
        .group_by(kind, cause)
        .agg(
            cost.sum(),
            output_usd=output_usd.sum(),
            carried_usd=(read_usd + (carried - read) * unread_usd_each).sum(),
            rewritten_usd=(rewritten * unread_usd_each).sum(),
        )
        .sort(kind, cause)
        .collect(engine="streaming")
    )
    parts: dict[str, float] = defaultdict(float)
    for group in groups.iter_rows(named=True):
        named = {}
        if group["kind"] != "summary" and group["miss_cause"] in REWRITING_AFTER:
            named[f"rewriting after {REWRITING_AFTER[group['miss_cause']]}"] = group["rewritten_usd"]
        if group["kind"] == "turn":
            named |= {"carrying the context": group["carried_usd"], "output": group["output_usd"]}
        rest = {"summary": "summaries", "refetch": "refetch requests"}.get(group["kind"], "sending new content")
        for name, cost_usd in (named | {rest: group["cost_usd"] - sum(named.values())}).items():
            parts[name] += cost_usd
    total_usd = sum(parts.values())
    dearest_first = sorted(parts.items(), key=lambda part: -part[1])
    return [Part(name, cost_usd, cost_usd / total_usd) for name, cost_usd in dearest_first if cost_usd > 1e-9]


def with_smallest_together(parts: list[Part]) -> list[Part]:
    small = [part for part in parts if part.share < _SMALL_SHARE]
    if len(small) < 2:
        return parts
    rest = Part("other causes", sum(part.cost_usd for part in small), sum(part.share for part in small))
    return [*parts[: -len(small)], rest]


def _usd_per_token(rates: dict[str, Rates], field: str) -> pl.Expr:
    """The rate that applies to each request, given its model and its size."""
    tiers = [
        pl.when(pl.col("model") == model, pl.col("prompt_tokens") > start_tokens).then(getattr(tier, field) / 1e6)
        for model, own in rates.items()
        for start_tokens, tier in (*reversed(own.above), (-1, own))
    ]
    return pl.coalesce(*tiers, pl.lit(0.0))
