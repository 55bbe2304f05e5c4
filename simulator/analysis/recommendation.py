"""Choosing a setting on half of the sessions, and scoring it on the other half."""

from typing import Any

import numpy as np
import polars as pl

from simulator.analysis.bootstrap import Matrix, divide, estimate, resampled_sums
from simulator.analysis.comparison import SessionMatrix, metric
from simulator.running.results import Results

MIN_SESSIONS = 8
"""With fewer, a half is too small for a bootstrap interval to mean anything."""
_SCHEMA = {
    "window_tokens": pl.Int64,
    "verdict": pl.String,
    "run_id": pl.String,
    "label": pl.String,
    "sessions": pl.Int64,
    "held_out_sessions": pl.Int64,
    "affected_sessions": pl.Int64,
    **dict.fromkeys(("cost_ratio", "cost_ratio_low", "cost_ratio_high"), pl.Float64),
    **dict.fromkeys(("missed_rate", "missed_rate_low", "missed_rate_high", "max_missed"), pl.Float64),
}


def recommend(
    results: Results, baseline: str | None = None, *, max_missed: float = 0.05, seed: int = 0
) -> pl.DataFrame:
    """For each window, the cheapest usable setting within `max_missed`, with its held-out figures.

    The verdict is `recommended`, `within noise`, `too lossy` (on the held-out half), `too few sessions`,
    `keep baseline`, `none within limit` or `unpriced`.
    """
    matrix = SessionMatrix(results, baseline)
    rows = [
        {"window_tokens": window, "max_missed": max_missed}
        | _recommend(matrix, matrix.values[matrix.windows == window], max_missed, seed)
        for window in sorted(set(matrix.windows.tolist()))
    ]
    return pl.DataFrame(rows, schema=_SCHEMA)


def describe(row: dict[str, Any]) -> str:
    """One row of `recommend` as a sentence."""
    limit = f"{row['max_missed'] * 100:g}%"
    match row["verdict"]:
        case "unpriced":
            return "No recommendation: these sessions have no price."
        case "none within limit":
            return f"No setting misses at most {limit} of needs without more overflows or open breakers."
        case "keep baseline":
            return f"Keep the baseline: nothing cheaper misses at most {limit} of needs."
    change = f"{row['cost_ratio'] - 1:+.1%} cost"
    missed = f"{row['missed_rate'] or 0:.1%} of needs missed"
    if row["verdict"] == "too few sessions":
        return (
            f"Too few sessions to recommend ({row['sessions']}; {MIN_SESSIONS} are needed). "
            f"The cheapest here is {row['label']}: {change}, {missed}."
        )
    score = (
        f"on {row['held_out_sessions']} held-out sessions, {change} "
        f"(95%: {row['cost_ratio_low'] - 1:+.1%} to {row['cost_ratio_high'] - 1:+.1%}) and {missed}"
    )
    match row["verdict"]:
        case "within noise":
            return f"The gain of {row['label']} is within noise: {score}."
        case "too lossy":
            return f"{row['label']} looked best, but passes the limit of {limit}: {score}."
    return f"Use {row['label']}: {score}. It affects {row['affected_sessions']} of {row['sessions']} sessions."


def _recommend(matrix: SessionMatrix, values: Matrix, max_missed: float, seed: int) -> dict[str, Any]:
    row: dict[str, Any] = {"sessions": len(values), "held_out_sessions": 0}
    if not metric(values, "cost_usd")[:, matrix.baseline].sum():
        return row | {"verdict": "unpriced"}
    is_enough = len(values) >= MIN_SESSIONS
    chosen_on, scored_on = _halves(values, matrix.baseline, seed) if is_enough else (values, values)
    sums = chosen_on.sum(axis=0)
    costs, missed = metric(sums, "cost_usd"), np.nan_to_num(metric(sums, "missed_rate"))
    usable = [
        position
        for position, is_flagged in enumerate(matrix.flagged(values))
        if not is_flagged and not matrix.runs[position]["sees_future"] and missed[position] <= max_missed
    ]
    if not usable:
        return row | {"verdict": "none within limit"}
    best = min(usable, key=lambda position: (costs[position], missed[position], position != matrix.baseline))
    samples = resampled_sums(scored_on[:, [best, matrix.baseline]], seed)
    cost = metric(samples, "cost_usd")
    ratio, missed_rate = estimate(divide(cost[:, 0], cost[:, 1])), estimate(metric(samples, "missed_rate")[:, 0])
    if best == matrix.baseline:
        verdict = "keep baseline"
    elif ratio[2] is None:
        verdict = "unpriced"
    elif not is_enough:
        verdict = "too few sessions"
    elif (missed_rate[0] or 0) > max_missed:
        verdict = "too lossy"
    else:
        # Where the baseline itself loses too much, the choice is not made for its saving.
        verdict = "within noise" if ratio[2] >= 1 and matrix.baseline in usable else "recommended"
    return row | {
        "verdict": verdict,
        "run_id": matrix.runs[best]["run_id"],
        "label": matrix.runs[best]["label"],
        "held_out_sessions": len(scored_on) if is_enough else 0,
        "affected_sessions": matrix.affected(values)[best],
        **dict(zip(("cost_ratio", "cost_ratio_low", "cost_ratio_high"), ratio, strict=True)),
        **dict(zip(("missed_rate", "missed_rate_low", "missed_rate_high"), missed_rate, strict=True)),
    }


def _halves(values: Matrix, baseline: int, seed: int) -> tuple[Matrix, Matrix]:
    """A few sessions hold most of the cost, so neighbours in cost are paired and a coin parts each pair."""
    order = np.argsort(-metric(values, "cost_usd")[:, baseline], kind="stable")
    coins = np.random.default_rng(abs(seed)).integers(0, 2, (len(order) + 1) // 2)
    held_out = (np.arange(len(order)) + np.repeat(coins, 2)[: len(order)]) % 2 == 1
    return values[order[~held_out]], values[order[held_out]]
