"""Judging one snapshot against another."""

from typing import Any, Literal

from msgspec import Struct, field

from simulator.errors import InputError
from simulator.gate.divergence import Divergence
from simulator.gate.metrics import METRICS, Limit, Metric, SessionSums
from simulator.gate.snapshot import Snapshot, differences, session_changes

MAX_MOVERS = 3
Sessions = dict[str, SessionSums]


class Mover(Struct):
    """A session in which a metric got worse."""

    session_id: str
    before: float
    after: float


class Judgement(Struct):
    """What became of one metric."""

    metric: str
    limit: Limit
    before: float | None
    after: float | None
    status: Literal["same", "better", "worse", "breach", "off"]
    over_limit: bool = False
    past_bound: bool = False
    movers: list[Mover] = field(default_factory=list)


class Verdict(Struct, kw_only=True):
    """The outcome of a check or an update. Each pair is the value before and the value now."""

    passed: bool
    mode: Literal["check", "against", "update"]
    strategy: tuple[str, str]
    tool_version: tuple[str, str]
    sessions: int
    metrics: list[Judgement]
    added_sessions: list[str]
    removed_sessions: list[str]
    altered_sessions: list[str]
    changed_params: dict[str, tuple[Any, Any]]
    changed_settings: dict[str, tuple[Any, Any]]
    repriced_models: list[str]
    baseline: str | None = None
    damaged_lines: int = 0
    skipped_files: int = 0
    divergence: Divergence | None = None


def judge(
    before: Snapshot, after: Snapshot, limits: dict[str, Limit], mode: Literal["check", "against", "update"]
) -> Verdict:
    """Compare the sessions of `before`. An update compares whole corpora, and accepts all but a broken bound."""
    added, removed, altered = session_changes(before, after)
    sessions = after.sessions if mode == "update" else {key: after.sessions[key] for key in before.sessions}
    metrics = [_judge(metric, limits[name], before.sessions, sessions) for name, metric in METRICS.items()]
    for judgement in metrics:
        if judgement.limit.is_judged and (judgement.after is None or (judgement.before is None and mode != "update")):
            name, side = judgement.metric, "" if judgement.after is None else " on the other side"
            raise InputError(
                f"{name} is null{side}, since {METRICS[name].why_null}. To judge the rest, give --limit {name}:off."
            )
    return Verdict(
        passed=not any(one.past_bound or (one.over_limit and mode != "update") for one in metrics),
        mode=mode,
        strategy=(before.strategy, after.strategy),
        tool_version=(before.tool_version, after.tool_version),
        sessions=len(sessions),
        metrics=metrics,
        added_sessions=added,
        removed_sessions=removed,
        altered_sessions=altered,
        changed_params={
            key: pair
            for key, pair in differences(before.params, after.params).items()
            if key in before.params and key in after.params
        },
        changed_settings=differences(before.settings, after.settings) if mode == "update" else {},
        repriced_models=[model for model, rates in before.rates.items() if after.rates.get(model, rates) != rates],
    )


def _judge(metric: Metric, limit: Limit, old: Sessions, new: Sessions) -> Judgement:
    before, after = metric.of(old.values()), metric.of(new.values())
    judgement = Judgement(metric.name, limit, before, after, "same" if limit.is_judged else "off")
    if after is None or not limit.is_judged:
        return judgement
    if before is not None and (worsening := metric.worsening(before, after)):
        judgement.status = "worse" if worsening > 0 else "better"
        judgement.over_limit = limit.is_exceeded(before, worsening)
    judgement.past_bound = limit.bound is not None and metric.worsening(limit.bound, after) > 0
    if judgement.over_limit or judgement.past_bound:
        judgement.status, judgement.movers = "breach", _movers(metric, old, new)
    return judgement


def _movers(metric: Metric, old: Sessions, new: Sessions) -> list[Mover]:
    """Ranked by their effect on the total, so that a tiny session's swing does not lead."""
    effects = []
    for key in old.keys() & new.keys():
        before, after = metric.of([old[key]]), metric.of([new[key]])
        if before is not None and after is not None and (worsening := metric.worsening(before, after)) > 0:
            weight = getattr(new[key], metric.whole) if metric.whole else 1
            effects.append((-worsening * weight, key, before, after))
    return [Mover(key, before, after) for _, key, before, after in sorted(effects)[:MAX_MOVERS]]
