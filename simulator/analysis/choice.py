"""The one chooser: the cheapest run that passes every check. `advise`, `sweep`, `explain` and `report` all ask it."""

import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import Any

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from simulator.analysis import loss
from simulator.analysis.bootstrap import Matrix, divide, estimate, resampled_sums
from simulator.analysis.matrix import SessionMatrix, column, metric
from simulator.analysis.standing import MAX_MISSED, STATUS_QUO, Standing, failure_standard, known_costs, standings

MIN_SESSIONS = 12
MIN_CHANGED_SESSIONS = 6
"""Six sessions are the fewest that all come out well by chance less than 2.5% of the time."""
MIN_SESSIONS_FOR_LOSS = 40
"""A few long sessions hold most of the loss, and a smaller set often has none of them."""
MIN_SAVING = 0.01
MIN_HABIT_SAVING, MIN_HABIT_SAVING_USD = 0.001, 0.01
_CHANCE_PERCENT = 2.5
"""How often a saving that is only luck may be recommended."""


class Verdict(StrEnum):
    """Why a run was recommended or not. The last two describe a whole choice, and never one run."""

    RECOMMENDED = "recommended"
    BEATEN = "another is cheaper"
    REFERENCE = "reference"
    FLAGGED = "flagged"
    UNPRICED = "unpriced"
    NO_EFFECT = "no effect"
    NOT_CHEAPER = "not cheaper"
    NO_NEEDS = "no needs"
    TOO_LOSSY = "too lossy"
    TOO_LOSSY_TOGETHER = "too lossy with the rest"
    ALREADY_SAVED = "already saved"
    TOO_FEW_SESSIONS = "too few sessions"
    MAY_LOSE_MORE = "may lose more"
    WITHIN_NOISE = "within noise"
    GAP = "gap"
    HIGH_RECOVERY = "high recovery"
    BLIND = "blind"
    KEEP_BASELINE = "keep baseline"
    NONE_WITHIN_LIMIT = "none within limit"


UNSURE = (
    Verdict.TOO_FEW_SESSIONS,
    Verdict.MAY_LOSE_MORE,
    Verdict.WITHIN_NOISE,
    Verdict.GAP,
    Verdict.HIGH_RECOVERY,
    Verdict.BLIND,
)
"""The verdicts on a run that is cheaper and within the limit on loss, but not proved to be."""


class Trial(Struct, frozen=True, kw_only=True):
    """One run against the baseline, on all sessions. Intervals are 95%."""

    run_id: str
    label: str
    verdict: Verdict
    cost_usd: float
    saving_usd: float
    saving_interval_usd: tuple[float, float]
    cost_ratio: float | None
    cost_ratio_low: float | None
    cost_ratio_high: float | None
    affected_sessions: int
    """Those that differ from the baseline in anything, such as their cost."""
    changed_sessions: int
    """Those whose history it changes."""
    missed_rate: float
    """The share of needs lost in the changed sessions."""
    missed_rate_low: float | None
    missed_rate_high: float | None
    extra_compactions: int
    extra_wait_s: float
    extra_missed_needs: int
    worst_window_tokens: int | None = None
    worst_window_missed_rate: float | None = None
    """Where sessions have several windows: the one in whose changed sessions it loses most, and that loss."""


class Choice(Struct, frozen=True, kw_only=True):
    """The outcome of choosing among some runs."""

    verdict: Verdict
    sessions: int
    max_missed: float
    best: Trial | None = None
    """The recommended run or, with an `UNSURE` verdict, the cheapest that might be."""
    beyond_limit: Trial | None = None
    """The cheapest run that loses too much, if it would save more than `best`."""
    trials: list[Trial] = []
    """Every run that was judged, the cheapest first."""
    client_setting: str | None = None
    """How to make a real client behave like `best`, where that is known. The lines to paste are indented."""


Retrial = Callable[[Verdict, int], SessionMatrix | None]
"""Replays the baseline and the run at a position once more, under the condition that a verdict is named after.

It returns the two runs in that order, or None if the condition changes nothing.
"""


@dataclass
class Contest:
    """What the checks need to know. Runs are named by their position in the matrix."""

    matrix: SessionMatrix
    positions: Sequence[int]
    max_missed: float
    bill_usd: float | None
    retrial: Retrial | None

    @cached_property
    def standings(self) -> list[Standing]:
        return standings(self.matrix, self.matrix.values)

    @cached_property
    def samples(self) -> Matrix:
        """Each run's total cost in row 0, and a resampled total in each later row."""
        return resampled_sums(metric(self.matrix.values, "cost_usd"), self.matrix.seed)

    @cached_property
    def totals(self) -> Matrix:
        return np.asarray(self.matrix.values.sum(axis=0))

    @cached_property
    def contenders(self) -> int:
        """How many runs could be recommended by luck: those that are usable, cheaper and within the limit."""
        return sum(not any(check(self, position) for check in _PLAIN_CHECKS) for position in self.positions)

    @property
    def baseline_usd(self) -> float:
        return float(self.samples[0, self.matrix.baseline])

    @property
    def is_status_quo(self) -> bool:
        return self.matrix.runs[self.matrix.baseline]["strategy"] in STATUS_QUO

    def savings_usd(self, position: int) -> Matrix:
        """In the rows of `samples`."""
        return np.asarray(self.samples[:, self.matrix.baseline] - self.samples[:, position])

    def extra(self, position: int, name: str) -> float:
        """How much more of one of the sums a run has than the baseline."""
        return float(column(self.totals[position] - self.totals[self.matrix.baseline], name))

    def is_acceptable(self, position: int) -> bool:
        """Whether a run could be left in use: it works, and over all sessions it loses no more than the limit."""
        is_usable = self.standings[position] is Standing.RANKED or self.matrix.runs[position]["label"] in STATUS_QUO
        return is_usable and not metric(self.totals[position], "missed_rate") > self.max_missed

    def must_save(self, position: int) -> bool:
        """A baseline that is not acceptable is worth replacing at any price, unless it is what the user runs now."""
        return self.is_status_quo or self.is_acceptable(self.matrix.baseline) or not self.is_acceptable(position)

    def fails_retrial(self, condition: Verdict, position: int) -> bool:
        pair = self.retrial(condition, position) if self.retrial and self.must_save(position) else None
        if pair is None:
            return False
        before, after = resampled_sums(metric(pair.values, "cost_usd"), pair.seed).T
        if condition is Verdict.ALREADY_SAVED:
            return bool(after[0] > (1 - MIN_SAVING) * before[0])
        return bool(np.percentile((before - after)[1:], _CHANCE_PERCENT) <= 0)


Check = Callable[[Contest, int], Verdict | None]
"""Returns its verdict against a run, or None if the run passes."""


def unusable(contest: Contest, position: int) -> Verdict | None:
    """No agent can run it, it overflows or gives up more often than the standard, or its cost is not known."""
    standing = contest.standings[position]
    return None if standing is Standing.RANKED else Verdict(standing)


def no_effect(contest: Contest, position: int) -> Verdict | None:
    values = contest.matrix.values
    is_same = np.array_equal(values[:, position], values[:, contest.matrix.baseline])
    return Verdict.NO_EFFECT if is_same and contest.must_save(position) else None


def not_cheaper(contest: Contest, position: int) -> Verdict | None:
    matrix, standard_usd = contest.matrix, contest.baseline_usd
    is_simulated = matrix.runs[position]["strategy"] != matrix.runs[matrix.baseline]["strategy"]
    is_plain = matrix.runs[plain := failure_standard(matrix)]["label"] in ("default", "client")
    if contest.is_status_quo and is_simulated and is_plain:
        # What a strategy without any change gains on a recording is the simulation's error, and no saving.
        standard_usd = min(standard_usd, contest.samples[0, plain])
    is_cheaper = contest.samples[0, position] <= (1 - MIN_SAVING) * standard_usd
    return None if is_cheaper or not contest.must_save(position) else Verdict.NOT_CHEAPER


def no_needs(contest: Contest, position: int) -> Verdict | None:
    """Without needs, loss cannot be measured, and deleting everything would win."""
    changed = loss.where_changed(contest.matrix, position)
    return Verdict.NO_NEEDS if len(changed) and not column(changed, "needs").any() else None


def too_lossy(contest: Contest, position: int) -> Verdict | None:
    return Verdict.TOO_LOSSY if loss.missed_rate(contest.matrix, position) > contest.max_missed else None


def already_saved(contest: Contest, position: int) -> Verdict | None:
    """It gains nothing on the settings that the user has now, which older sessions did not have."""
    return Verdict.ALREADY_SAVED if contest.fails_retrial(Verdict.ALREADY_SAVED, position) else None


def too_few_sessions(contest: Contest, position: int) -> Verdict | None:
    changed = len(loss.where_changed(contest.matrix, position))
    is_few = len(contest.matrix.values) < MIN_SESSIONS or 0 < changed < MIN_CHANGED_SESSIONS
    return Verdict.TOO_FEW_SESSIONS if is_few else None


def may_lose_more(contest: Contest, position: int) -> Verdict | None:
    """With few sessions, the loss must stay within the limit by twice the margin of its interval.

    Resampling cannot show a session that loses more than any of those at hand, and other sessions vary as these do.
    The margin is a factor, since rates of loss are skewed.
    """
    if len(contest.matrix.values) >= MIN_SESSIONS_FOR_LOSS:
        return None
    rate, _, high = estimate(loss.resampled_rates(contest.matrix, position))
    return Verdict.MAY_LOSE_MORE if rate and high and high * (high / rate) > contest.max_missed else None


def within_noise(contest: Contest, position: int) -> Verdict | None:
    """The best of many runs looks better than it is, so the contenders share the chance of a lucky pass."""
    lowest_usd = np.percentile(contest.savings_usd(position)[1:], _CHANCE_PERCENT / max(contest.contenders, 1))
    return Verdict.WITHIN_NOISE if lowest_usd <= 0 and contest.must_save(position) else None


def gap(contest: Contest, position: int) -> Verdict | None:
    """The simulation of the user's own settings is further from the bill than the saving is large."""
    is_far = contest.bill_usd and abs(contest.baseline_usd - contest.bill_usd) > contest.savings_usd(position)[0]
    return Verdict.GAP if is_far else None


def high_recovery(contest: Contest, position: int) -> Verdict | None:
    """The saving vanishes if fetching lost content again costs more than is assumed."""
    fails = contest.extra(position, "missed_needs") > 0 and contest.fails_retrial(Verdict.HIGH_RECOVERY, position)
    return Verdict.HIGH_RECOVERY if fails else None


def blind(contest: Contest, position: int) -> Verdict | None:
    """A new cache lifetime pays only because of cache misses that the recording does not explain."""
    runs = contest.matrix.runs
    is_new = _lifetime(runs[position]) != _lifetime(runs[contest.matrix.baseline])
    return Verdict.BLIND if is_new and contest.fails_retrial(Verdict.BLIND, position) else None


def short_record(contest: Contest, position: int) -> Verdict | None:
    """A few sessions do not show that something is never used."""
    return Verdict.TOO_FEW_SESSIONS if len(contest.matrix.values) < MIN_SESSIONS else None


def trifling(contest: Contest, position: int) -> Verdict | None:
    least_usd = max(MIN_HABIT_SAVING * contest.baseline_usd, MIN_HABIT_SAVING_USD)
    return Verdict.NOT_CHEAPER if contest.savings_usd(position)[0] < least_usd else None


def may_cost_more(contest: Contest, position: int) -> Verdict | None:
    lowest_usd = np.percentile(contest.savings_usd(position)[1:], _CHANCE_PERCENT)
    return Verdict.WITHIN_NOISE if lowest_usd < 0 else None


_PLAIN_CHECKS: tuple[Check, ...] = (unusable, no_effect, not_cheaper, no_needs, too_lossy)
CHECKS: tuple[Check, ...] = (
    *_PLAIN_CHECKS,
    already_saved,
    too_few_sessions,
    may_lose_more,
    within_noise,
    gap,
    high_recovery,
    blind,
)
"""In order. A run's verdict is that of the first check that it fails."""
HABIT_CHECKS: tuple[Check, ...] = (unusable, no_effect, trifling, no_needs, too_lossy, too_few_sessions, may_cost_more)
"""A habit is offered for a smaller saving than a setting is."""
HARMLESS_HABIT_CHECKS: tuple[Check, ...] = (unusable, no_effect, trifling)
"""For a habit that takes nothing out of the history."""
UNUSED_PARTS_CHECKS: tuple[Check, ...] = (*HARMLESS_HABIT_CHECKS, short_record)


def choose(
    matrix: SessionMatrix,
    max_missed: float = MAX_MISSED,
    *,
    checks: Sequence[Check] = CHECKS,
    bill_usd: float | None = None,
    retrial: Retrial | None = None,
) -> Choice:
    """Judge every run but the baseline, and recommend the cheapest that passes all checks.

    Args:
        matrix: The runs. Every session counts, whatever its window.
        max_missed: The limit on loss.
        checks: Those to apply, in order.
        bill_usd: The real bill, where the baseline simulates the user's own settings.
        retrial: Without it, the checks that need another replay are passed over.
    """
    positions = [position for position in range(len(matrix.runs)) if position != matrix.baseline]
    contest = Contest(matrix, positions, max_missed, bill_usd, retrial)
    choice = Choice(verdict=Verdict.UNPRICED, sessions=len(matrix.values), max_missed=max_missed)
    if not known_costs(matrix.values, contest.totals)[matrix.baseline] > 0:
        return choice
    trials: list[Trial] = []
    passed = Verdict.RECOMMENDED
    for position in sorted(positions, key=lambda one: (contest.samples[0, one], loss.missed_rate(matrix, one))):
        verdict = next(filter(None, (check(contest, position) for check in checks)), passed)
        trials.append(_trial(contest, position, verdict))
        if verdict is Verdict.RECOMMENDED:  # The dearer runs have lost, so they are worth no further replay.
            passed, contest.retrial = Verdict.BEATEN, None
    best = _first(trials, [Verdict.RECOMMENDED]) or _first(trials, UNSURE)
    beyond = _first(trials, [Verdict.TOO_LOSSY])
    return replace(
        choice,
        verdict=best.verdict if best else _why_none(contest, trials),
        best=best,
        beyond_limit=beyond if beyond and (best is None or beyond.cost_usd < best.cost_usd) else None,
        trials=trials,
    )


def _first(trials: Iterable[Trial], verdicts: Sequence[Verdict]) -> Trial | None:
    return next((trial for trial in trials if trial.verdict in verdicts), None)


def _why_none(contest: Contest, trials: Sequence[Trial]) -> Verdict:
    if _first(trials, [Verdict.NO_NEEDS]):
        return Verdict.NO_NEEDS
    if _first(trials, [Verdict.ALREADY_SAVED]):
        return Verdict.ALREADY_SAVED
    if len(contest.matrix.values) < MIN_SESSIONS:
        return Verdict.TOO_FEW_SESSIONS
    return Verdict.KEEP_BASELINE if contest.is_acceptable(contest.matrix.baseline) else Verdict.NONE_WITHIN_LIMIT


def _trial(contest: Contest, position: int, verdict: Verdict) -> Trial:
    matrix, changed = contest.matrix, loss.changed_sessions(contest.matrix, position)
    saving_usd, low_usd, high_usd = (round(one or 0.0, 9) for one in estimate(contest.savings_usd(position)))
    ratio, ratio_low, ratio_high = estimate(divide(contest.samples[:, position], contest.samples[:, matrix.baseline]))
    _, missed_low, missed_high = estimate(loss.resampled_rates(matrix, position))
    worst_rate, worst_tokens = loss.in_worst_window(matrix, position) or (None, None)
    return Trial(
        run_id=matrix.runs[position]["run_id"],
        label=matrix.runs[position]["label"],
        verdict=verdict,
        cost_usd=round(float(contest.samples[0, position]), 9),
        saving_usd=saving_usd,
        saving_interval_usd=(low_usd, high_usd),
        cost_ratio=ratio,
        cost_ratio_low=ratio_low,
        cost_ratio_high=ratio_high,
        affected_sessions=int((matrix.values[:, position] != matrix.values[:, matrix.baseline]).any(axis=1).sum()),
        changed_sessions=int(changed.sum()),
        missed_rate=loss.missed_rate(matrix, position),
        missed_rate_low=missed_low,
        missed_rate_high=missed_high,
        extra_compactions=round(contest.extra(position, "compactions")),
        extra_wait_s=round(contest.extra(position, "wait_s"), 6),
        extra_missed_needs=round(contest.extra(position, "missed_needs")),
        worst_window_tokens=worst_tokens,
        worst_window_missed_rate=worst_rate,
    )


def _lifetime(run: dict[str, Any]) -> object:
    return json.loads(run["settings"]).get("ttl") or json.loads(run["params"]).get("cache.ttl")
