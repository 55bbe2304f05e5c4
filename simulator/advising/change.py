"""Whether a change of setting worked: the sessions since a day, beside those before it."""

from collections.abc import Mapping

import polars as pl

from simulator.advising.evidence import ClientSession, newest_setting
from simulator.advising.search import Search
from simulator.analysis.advice import ObservedChange, Period, Setting
from simulator.core.client_controls import InForce
from simulator.tables.results import Results

_SAME_THRESHOLD = 0.1
"""A threshold is known only to within the request that crossed it."""


def change_since(day_s: float, seen: Mapping[str, ClientSession], recorded: Results, search: Search) -> ObservedChange:
    """For one client. A session belongs to the side on which it began; one without a date, to neither."""
    dated = {session_id: one for session_id, one in seen.items() if one.started_at_s is not None}
    since = {session_id: one for session_id, one in dated.items() if (one.started_at_s or 0) >= day_s}
    before = _period({session_id: one for session_id, one in dated.items() if session_id not in since}, recorded)
    after = _period(since, recorded)
    if before is None or after is None:
        return ObservedChange(before, after)
    differences = [_differs(one.in_force, before.setting, after.setting) for one in since.values()]
    simulated = search.results([None, before.setting])

    def cost_usd(results: Results, position: int) -> float:
        sessions = results.sessions.filter(pl.col("session_id").is_in(list(since)))
        return round(float(sessions.filter(run_id=results.runs["run_id"][position])["priced_cost_usd"].sum()), 9)

    costs_usd = cost_usd(recorded, 0), cost_usd(simulated, 0), cost_usd(simulated, 1)
    return ObservedChange(before, after, differences.count(True), differences.count(False), *costs_usd)


def _period(seen: Mapping[str, ClientSession], recorded: Results) -> Period | None:
    is_own = pl.col("session_id").is_in(list(seen))
    sessions = recorded.sessions.filter(is_own)
    if not (turns := recorded.scan("requests").filter(is_own, kind="turn").select(pl.len()).collect().item()):
        return None
    return Period(
        sessions.height,
        turns,
        sessions["priced_cost_usd"].sum() / turns,
        100 * sessions["compactions"].sum() / turns,
        100 * sum(one.lookups for one in seen.values()) / turns,
        newest_setting([one.in_force for one in seen.values()]),
    )


def _differs(session: InForce, old: Setting, new: Setting) -> bool | None:
    """Whether a session shows another setting than the old one; None if it is too short to tell."""
    if new.ttl and session.ttl == new.ttl != old.ttl:
        return True
    old_tokens = old.threshold_tokens or session.factory_tokens
    if session.evidence == "unseen":
        # Passing a threshold without compacting shows that it was not in force.
        if old.threshold_tokens and session.peak_tokens > old.threshold_tokens * (1 + _SAME_THRESHOLD):
            return True
        is_past_new = new.threshold_tokens and session.peak_tokens > new.threshold_tokens * (1 + _SAME_THRESHOLD)
        return False if is_past_new or (session.ttl and new.ttl and session.ttl == old.ttl != new.ttl) else None
    if old_tokens and session.threshold_tokens:
        return abs(session.threshold_tokens / old_tokens - 1) > _SAME_THRESHOLD
    return old_tokens != session.threshold_tokens
