"""Choosing a setting on half of the sessions, and scoring it on the other half. All advice comes from here."""

from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from enum import StrEnum

import numpy as np

from simulator.analysis.bootstrap import Matrix, divide, estimate, resampled_sums
from simulator.analysis.comparison import is_one_sweep
from simulator.analysis.matrix import SessionMatrix, column, metric
from simulator.analysis.standing import MAX_MISSED, STATUS_QUO, Standing, failure_standard, known_costs, standings
from simulator.tables.results import Results

MIN_SESSIONS = 12
"""Six held-out sessions are the fewest that all get cheaper by chance less than 2.5% of the time."""


class Verdict(StrEnum):
    RECOMMENDED = "recommended"
    WITHIN_NOISE = "within noise"
    TOO_LOSSY = "too lossy"
    """On the held-out half."""
    TOO_FEW_SESSIONS = "too few sessions"
    KEEP_BASELINE = "keep baseline"
    NONE_WITHIN_LIMIT = "none within limit"
    NO_NEEDS = "no needs"
    UNPRICED = "unpriced"


@dataclass(frozen=True)
class Choice:
    """The best run, if any, with its figures on the held-out sessions: on all, where they are too few to halve."""

    verdict: str
    sessions: int
    held_out_sessions: int
    max_missed: float
    window_tokens: int | None = None
    run_id: str | None = None
    label: str | None = None
    affected_sessions: int | None = None
    cost_ratio: float | None = None
    cost_ratio_low: float | None = None
    cost_ratio_high: float | None = None
    missed_rate: float | None = None
    missed_rate_low: float | None = None
    missed_rate_high: float | None = None
    client_setting: str | None = None


def choose(
    matrix: SessionMatrix,
    values: Matrix,
    max_missed: float,
    among: Iterable[int] | None = None,
    *,
    is_lossless: bool = False,
) -> Choice:
    """The cheapest run that is ranked on these sessions, or the cheapest of those at the positions `among`.

    `is_lossless` says that the runs remove nothing that the baseline keeps, so that loss need not be measurable.
    """
    baseline, is_enough = matrix.baseline, len(values) >= MIN_SESSIONS
    chosen_on, scored_on = halves = _halves(values, baseline, matrix.seed) if is_enough else (values, values)
    choice = Choice(Verdict.TOO_FEW_SESSIONS, len(values), len(scored_on) if is_enough else 0, max_missed)
    if not all(known_costs(half, half.sum(axis=0))[baseline] > 0 for half in halves):
        return replace(choice, verdict=Verdict.UNPRICED)
    # Without needs, deleting everything would win.
    if not is_lossless and not all(column(half, "needs").sum(axis=0).all() for half in halves):
        return replace(choice, verdict=Verdict.NO_NEEDS)
    sums = chosen_on.sum(axis=0)
    costs, missed = metric(sums, "cost_usd"), np.nan_to_num(metric(sums, "missed_rate"))
    found = standings(matrix, values)
    usable = [n for n, standing in enumerate(found) if standing is Standing.RANKED and missed[n] <= max_missed]
    is_now = matrix.runs[baseline]["strategy"] in STATUS_QUO
    may_keep = baseline in usable or (is_now and missed[baseline] <= max_missed)
    if is_now and matrix.runs[unchanged := failure_standard(matrix)]["label"] == "default":
        # What plain `default` gains on a recording is the simulation's error, and no saving.
        usable = [position for position in usable if costs[position] < costs[unchanged] or not may_keep]
    candidates = [*([baseline] if may_keep else []), *sorted(set(usable).intersection(among or usable))]
    best = min(candidates, key=lambda position: (costs[position], missed[position]), default=None)
    if best is None or best == baseline:
        verdict = Verdict.NONE_WITHIN_LIMIT if best is None else Verdict.KEEP_BASELINE
        return replace(choice, verdict=verdict) if is_enough else choice

    samples = resampled_sums(scored_on[:, [best, baseline]], matrix.seed)
    ratio = estimate(divide(*metric(samples, "cost_usd").T))
    loss = estimate(metric(samples, "missed_rate")[:, 0])
    if not is_enough:
        verdict = Verdict.TOO_FEW_SESSIONS
    elif (loss[0] or 0) > max_missed:
        verdict = Verdict.TOO_LOSSY
    else:
        # Where the baseline itself loses too much, the choice is not made for its saving.
        verdict = Verdict.WITHIN_NOISE if (ratio[2] or 0) >= 1 and may_keep else Verdict.RECOMMENDED
    named = matrix.runs[best]["run_id"], matrix.runs[best]["label"], matrix.affected(values)[best]
    return Choice(verdict, len(values), choice.held_out_sessions, max_missed, None, *named, *ratio, *loss)


def choose_by_window(matrix: SessionMatrix, max_missed: float = MAX_MISSED) -> list[Choice]:
    return [replace(choose(matrix, own, max_missed), window_tokens=window) for window, own in matrix.by_window()]


def choices_of(results: Results) -> list[Choice]:
    """A sweep's stored recommendations; for other results, new ones at the default limit."""
    if is_one_sweep(results) and "recommendations" in results.table_names:
        stored = results.table("recommendations").select(field.name for field in fields(Choice))
        return [Choice(*row) for row in stored.iter_rows()]
    return choose_by_window(SessionMatrix(results))


def _halves(values: Matrix, baseline: int, seed: int) -> tuple[Matrix, Matrix]:
    """A few sessions hold most of the cost, so neighbours in cost are paired and a coin parts each pair."""
    order = np.argsort(-metric(values, "cost_usd")[:, baseline], kind="stable")
    coins = np.random.default_rng(abs(seed)).integers(0, 2, (len(order) + 1) // 2)
    held_out = (np.arange(len(order)) + np.repeat(coins, 2)[: len(order)]) % 2 == 1
    return values[order[~held_out]], values[order[held_out]]
