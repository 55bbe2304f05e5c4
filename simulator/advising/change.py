"""Whether a change of setting worked: the sessions since a day, beside those before it."""

from collections import Counter
from collections.abc import Mapping, Sequence

import polars as pl

from simulator.advising.evidence import ClientSession, newest_setting, shows_threshold
from simulator.advising.present import as_candidate
from simulator.advising.replays import NO_CHANGE, Replays
from simulator.analysis.advice import ObservedChange, Period, Setting
from simulator.analysis.bootstrap import estimate, resampled_sums
from simulator.core.client_controls import InForce
from simulator.tables.results import Results

_PRESET_ERROR = 0.05
"""The tests hold each preset's cost within this share of its real client's."""


def change_since(
    day_s: float,
    seen: Mapping[str, ClientSession],
    people: Mapping[str, str],
    recorded: Results,
    replays: Replays,
) -> ObservedChange:
    """For one client. A session belongs to the side on which it began; one without a date, to neither."""
    dated = {session_id: one for session_id, one in seen.items() if one.started_at_s is not None}
    since = {session_id: one for session_id, one in dated.items() if (one.started_at_s or 0) >= day_s}
    before = _period({key: one for key, one in dated.items() if key not in since}, people, recorded)
    after = _period(since, people, recorded)
    if before is None or after is None:
        return ObservedChange(before, after)
    differences = [_differs(one.in_force, before.setting, after.setting) for one in since.values()]
    # A threshold of 0 is the client's default.
    old = as_candidate(Setting(before.setting.threshold_tokens or 0, before.setting.ttl))
    simulated = replays.results([NO_CHANGE, old])
    runs = [(recorded, recorded.runs["run_id"][0]), *((simulated, run_id) for run_id in simulated.runs["run_id"])]
    costs_usd = [
        results.sessions.filter(pl.col("session_id").is_in(list(since)), run_id=run_id).sort("session_id")[
            "priced_cost_usd"
        ]
        for results, run_id in runs
    ]
    billed_usd, as_ran_usd, old_usd = (round(float(column.sum()), 9) for column in costs_usd)
    savings_usd = (costs_usd[2] - costs_usd[1]).to_numpy()
    _, low_usd, high_usd = estimate(resampled_sums(savings_usd, replays.base.settings.seed))
    # Both sides are simulated, and only the sessions that the old setting would change can be simulated wrongly.
    is_changed = savings_usd != 0
    error_usd = abs(float((costs_usd[1] - costs_usd[0]).filter(is_changed).sum()))
    error_usd += _PRESET_ERROR * float(costs_usd[2].filter(is_changed).sum())
    return ObservedChange(
        before,
        after,
        following_sessions=differences.count(True),
        unchanged_sessions=differences.count(False),
        cost_since_usd=billed_usd,
        simulated_since_usd=as_ran_usd,
        old_setting_estimate_usd=old_usd,
        saving_usd=round(old_usd - as_ran_usd, 9),
        saving_interval_usd=(round((low_usd or 0) - error_usd, 9), round((high_usd or 0) + error_usd, 9)),
    )


def _period(seen: Mapping[str, ClientSession], people: Mapping[str, str], recorded: Results) -> Period | None:
    is_own = pl.col("session_id").is_in(list(seen))
    sessions = recorded.sessions.filter(is_own)
    if not (turns := recorded.scan("requests").filter(is_own, kind="turn").select(pl.len()).collect().item()):
        return None
    by_person: dict[str, list[InForce]] = {}
    for session_id, one in seen.items():
        by_person.setdefault(people[session_id], []).append(one.in_force)
    return Period(
        sessions=sessions.height,
        requests=turns,
        cost_per_request_usd=sessions["priced_cost_usd"].sum() / turns,
        compactions_per_100_requests=100 * sessions["compactions"].sum() / turns,
        lookups_per_100_requests=100 * sum(one.lookups for one in seen.values()) / turns,
        setting=_commonest(list(by_person.values())),
        peak_tokens=max(one.in_force.peak_tokens for one in seen.values()),
    )


def _commonest(people: Sequence[Sequence[InForce]]) -> Setting:
    """The newest setting of the people who ran most of the sessions."""
    votes: Counter[Setting] = Counter()
    for in_force in people:
        votes[newest_setting(in_force)] += len(in_force)
    return votes.most_common(1)[0][0]


def _differs(session: InForce, old: Setting, new: Setting) -> bool | None:
    """Whether a session shows another setting than the old one; None if it is too short to tell."""
    if new.ttl and session.ttl == new.ttl != old.ttl:
        return True
    if (shows_old := shows_threshold(session, old.threshold_tokens)) is not None:
        return not shows_old
    # If the newest sessions show nothing new, no session can be waiting to show it.
    has_old_ttl = session.ttl and new.ttl and session.ttl == old.ttl and (old.ttl != new.ttl or old == new)
    return False if has_old_ttl or shows_threshold(session, new.threshold_tokens) is False else None
