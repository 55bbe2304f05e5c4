"""Judging one side against the other."""

from dataclasses import replace
from typing import Any, Literal

from msgspec import Struct, field

from simulator.errors import InputError
from simulator.gating.cache_breaks import CacheBreak
from simulator.gating.divergence import Divergence
from simulator.gating.measured_side import MeasuredSide, differences, session_changes
from simulator.gating.metrics import METRICS, Limit, Metric, SessionSums
from simulator.gating.migrations import redefined_metrics

MAX_MOVERS = 3
Sessions = dict[str, SessionSums]
Mode = Literal["check", "against", "update", "bounds"]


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
    status: Literal["same", "better", "worse", "breach", "off", "not judged"]
    over_limit: bool = False
    past_bound: bool = False
    movers: list[Mover] = field(default_factory=list)


class GateVerdict(Struct, kw_only=True):
    """The outcome of a check or an update. Each pair is the value before and the value now."""

    passed: bool
    mode: Mode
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
    redefined_metrics: list[str] = field(default_factory=list)
    """Their definition changed since the baseline, so only their bounds were judged."""
    ignores_text: bool = False
    """An export was judged on the user's word that their code does not look at what texts say."""
    cache_breaks: list[CacheBreak] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """What the readers had to say about the sessions."""


def judge(
    before: MeasuredSide, after: MeasuredSide, limits: dict[str, Limit], mode: Mode, *, judges_all: bool = False
) -> GateVerdict:
    """Compare the sessions of `before`. An update compares whole corpora, and accepts all but a broken bound.

    With `judges_all`, a check compares whole corpora too, whatever their sessions are called.
    """
    added, removed, altered = ([], [], []) if judges_all else session_changes(before, after)
    is_comparison = mode in ("check", "against")
    sessions = (
        {key: after.sessions[key] for key in before.sessions} if is_comparison and not judges_all else after.sessions
    )
    redefined = redefined_metrics(before)
    limits = limits | {name: replace(limits[name], amount=None) for name in redefined}
    if is_comparison and not any(limit.is_judged for limit in limits.values()):
        raise InputError("The only metrics with a limit were redefined since the baseline; renew it with --update.")
    metrics = [
        _judge(metric, limits[name], {} if name in redefined else before.sessions, sessions)
        for name, metric in METRICS.items()
    ]
    for judgement in metrics:
        name, lacks_before = judgement.metric, is_comparison and judgement.before is None
        if name in redefined and judgement.status != "breach":
            judgement.status = "not judged"
        if judgement.limit.is_judged and (judgement.after is None or (lacks_before and name not in redefined)):
            side = "" if judgement.after is None else " on the other side"
            remedy = f"give --limit {name}:off" if judgement.limit.bound is None else "leave out its limit and bound"
            raise InputError(f"{name} is null{side}, since {METRICS[name].why_null}. To judge the rest, {remedy}.")
    return GateVerdict(
        passed=not any(one.past_bound or (one.over_limit and mode != "update") for one in metrics),
        mode=mode,
        strategy=(before.strategy, after.strategy),
        tool_version=(before.tool_version, after.tool_version),
        sessions=len(sessions),
        metrics=metrics,
        added_sessions=[] if mode == "bounds" else added,
        redefined_metrics=redefined,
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
