"""Choosing a setting on half of the sessions, and scoring it on the other half."""

from typing import Any

import numpy as np
import polars as pl

from simulator.analysis.bootstrap import Matrix, divide, estimate, resampled_sums
from simulator.analysis.comparison import SessionMatrix, baseline_id, is_one_sweep, metric, seed_of, total
from simulator.analysis.league import MAX_MISSED
from simulator.running.results import Results

MIN_SESSIONS = 12
"""Six held-out sessions are the fewest that all get cheaper by chance less than 2.5% of the time."""
_RATIO = ("cost_ratio", "cost_ratio_low", "cost_ratio_high")
_MISSED = ("missed_rate", "missed_rate_low", "missed_rate_high")
_SCHEMA = {
    "window_tokens": pl.Int64,
    "verdict": pl.String,
    "run_id": pl.String,
    "label": pl.String,
    "sessions": pl.Int64,
    "held_out_sessions": pl.Int64,
    "affected_sessions": pl.Int64,
    **dict.fromkeys((*_RATIO, *_MISSED, "max_missed"), pl.Float64),
}


def recommend(
    results: Results, baseline: str | None = None, *, max_missed: float = MAX_MISSED, seed: int = 0
) -> pl.DataFrame:
    """For each window, the cheapest usable setting within `max_missed`, with its held-out figures.

    The verdict is `recommended`, `within noise`, `too lossy` (on the held-out half), `too few sessions`, `no needs`,
    `keep baseline`, `none within limit` or `unpriced`; `advice` says it in words.
    """
    matrix = SessionMatrix(results, baseline)
    rows = [
        {"window_tokens": window_tokens, "max_missed": max_missed} | _recommend(matrix, values, max_missed, seed)
        for window_tokens, values in matrix.by_window()
    ]
    table = pl.DataFrame(rows, schema=_SCHEMA)
    return table.with_columns(advice=pl.Series([describe(row) for row in table.to_dicts()]))


def recommendations_of(results: Results) -> pl.DataFrame:
    """A sweep's stored recommendations; for other results, new ones at the default limit."""
    if is_one_sweep(results) and "recommendations" in results.table_names:
        return results.table("recommendations")
    advice = recommend(results, baseline_id(results), seed=seed_of(results))
    return advice.with_columns(client_setting=pl.lit(None, pl.String))


def describe(row: dict[str, Any], name: str | None = None) -> str:
    """One row of `recommend` in words. `name` stands in for the label."""
    name, limit = name or row["label"], f"{row['max_missed'] * 100:g}%"
    too_few = f"Too few sessions to recommend a setting ({row['sessions']}; it takes {MIN_SESSIONS})."
    chosen_on = f"on the {row['sessions'] - row['held_out_sessions']:,} sessions used for choosing"
    match row["verdict"]:
        case "unpriced":
            return "No recommendation: these sessions have no price."
        case "no needs":
            return "No recommendation: too few sessions reuse earlier content, so loss cannot be measured."
        case "none within limit":
            return f"No usable setting misses at most {limit} of needs {chosen_on}."
        case "keep baseline":
            return f"Keep the baseline: {chosen_on}, no cheaper usable setting misses at most {limit} of needs."
        case "too few sessions" if row["run_id"] is None:
            return f"{too_few} None here is cheaper than the baseline and misses at most {limit} of needs."
        case "too few sessions":
            return (
                f"{too_few} The cheapest here within the limit is {name}: {row['cost_ratio'] - 1:+.1%} cost, "
                f"{row['missed_rate']:.1%} of needs missed."
            )
    change, low, high = (row[column] - 1 for column in _RATIO)
    score = (
        f"on {row['held_out_sessions']:,} held-out sessions, {change:+.1%} cost (95%: {low:+.1%} to {high:+.1%}) "
        f"and {row['missed_rate']:.1%} of needs missed ({row['missed_rate_low']:.1%} to {row['missed_rate_high']:.1%})"
    )
    match row["verdict"]:
        case "within noise":
            return f"Keep the baseline. The gain of {name} is within noise: {score}."
        case "too lossy":
            return f"No recommendation. {name} looked best, but misses more than {limit} of needs: {score}."
    reason = " The baseline is flagged, misses too many needs or sees the future." if high >= 0 else ""
    return f"Use {name}: {score}. It affects {row['affected_sessions']:,} of {row['sessions']:,} sessions.{reason}"


def _recommend(matrix: SessionMatrix, values: Matrix, max_missed: float, seed: int) -> dict[str, Any]:
    baseline, is_enough = matrix.baseline, len(values) >= MIN_SESSIONS
    chosen_on, scored_on = _halves(values, baseline, seed) if is_enough else (values, values)
    row: dict[str, Any] = {"sessions": len(values), "held_out_sessions": len(scored_on) if is_enough else 0}
    if not all(total(half, "priced_cost_usd")[baseline] for half in (chosen_on, scored_on)):
        return row | {"verdict": "unpriced"}
    # Without needs, deleting everything would win.
    if not all(total(half, "needs").all() for half in (chosen_on, scored_on)):
        return row | {"verdict": "no needs"}
    sums = chosen_on.sum(axis=0)
    costs, missed = metric(sums, "cost_usd"), np.nan_to_num(metric(sums, "missed_rate"))
    is_acceptable = (missed <= max_missed) & ~np.array(matrix.flagged(values)) & np.array(matrix.priced(values))
    usable = [
        position for position, run in enumerate(matrix.runs) if is_acceptable[position] and not run["sees_future"]
    ]
    # Nobody can choose `recorded`, but as a baseline it is what the user has now.
    is_acceptable[baseline] &= baseline in usable or matrix.runs[baseline]["strategy"] == "recorded"
    candidates = [baseline, *usable] if is_acceptable[baseline] else usable
    best = min(candidates, key=lambda position: (costs[position], missed[position]), default=None)
    if not is_enough and best in (None, baseline):
        return row | {"verdict": "too few sessions"}
    if best is None or best == baseline:
        return row | {"verdict": "none within limit" if best is None else "keep baseline"}

    samples = resampled_sums(scored_on[:, [best, baseline]], seed)
    cost = metric(samples, "cost_usd")
    row |= dict(zip(_RATIO, estimate(divide(cost[:, 0], cost[:, 1])), strict=True))
    row |= dict(zip(_MISSED, estimate(metric(samples, "missed_rate")[:, 0]), strict=True))
    if not is_enough:
        verdict = "too few sessions"
    elif row["missed_rate"] > max_missed:
        verdict = "too lossy"
    else:
        # Where the baseline itself loses too much, the choice is not made for its saving.
        verdict = "within noise" if row["cost_ratio_high"] >= 1 and is_acceptable[baseline] else "recommended"
    return row | {
        "verdict": verdict,
        "run_id": matrix.runs[best]["run_id"],
        "label": matrix.runs[best]["label"],
        "affected_sessions": matrix.affected(values)[best],
    }


def _halves(values: Matrix, baseline: int, seed: int) -> tuple[Matrix, Matrix]:
    """A few sessions hold most of the cost, so neighbours in cost are paired and a coin parts each pair."""
    order = np.argsort(-metric(values, "cost_usd")[:, baseline], kind="stable")
    coins = np.random.default_rng(abs(seed)).integers(0, 2, (len(order) + 1) // 2)
    held_out = (np.arange(len(order)) + np.repeat(coins, 2)[: len(order)]) % 2 == 1
    return values[order[~held_out]], values[order[held_out]]
