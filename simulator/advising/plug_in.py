"""The plug-in as one more choice, and what it really saved where it has run."""

from collections.abc import Callable, Mapping

import polars as pl

from simulator.advising.evidence import ClientSession
from simulator.advising.present import LIFETIME
from simulator.advising.replays import NO_CHANGE, Candidate, Replays
from simulator.advising.search import Outcome, Search
from simulator.analysis.advice import PlugInEffect
from simulator.analysis.choice import Trial

LEVER = "plug-in"
_WITH, _WITHOUT = (Candidate(LEVER, (("setting.plugin", name),)) for name in ("adaptive", "off"))
_RECENT_SESSIONS = 10
_LEAST_PEAK_TOKENS = 60_000
"""Below this it has next to nothing to cut."""


def candidates(seen: Mapping[str, ClientSession]) -> list[Candidate]:
    """None for a user whose recent sessions show a plug-in already."""
    in_force = [one.in_force for one in seen.values()]
    is_in_use = any(one.has_plug_in_cuts for one in in_force[-_RECENT_SESSIONS:])
    return [] if is_in_use or max(one.peak_tokens for one in in_force) < _LEAST_PEAK_TOKENS else [_WITH]


def judged(
    plug_in: Candidate, settings: Outcome, winner: Candidate | None, search: Search
) -> tuple[Candidate, Trial, bool]:
    """Its trial among all the settings that were tried, and whether it is their best.

    An advised cache lifetime goes with it.
    """
    if lifetime := tuple(value for value in (winner.values if winner else ()) if value[0] == LIFETIME):
        plug_in = plug_in.plus(Candidate("lifetime", lifetime))
    outcome = search.judge([*(one for one in settings.candidates.values() if one != NO_CHANGE), plug_in])
    trial = next(trial for trial in outcome.choice.trials if outcome.candidate(trial) == plug_in)
    return plug_in, trial, trial is outcome.choice.best


def effect(
    seen: Mapping[str, ClientSession],
    recorded: pl.DataFrame,
    replays: Replays,
    options_of: Callable[[Candidate], list[str]],
) -> PlugInEffect | None:
    """`recorded` has the sessions' real bills, at the prices of the replays.

    All the sessions are replayed, so that on both sides a fork's inherited requests are billed to its parent.
    """
    if not (ids := [session_id for session_id, one in seen.items() if one.in_force.has_plug_in_cuts]):
        return None
    real, without = (
        sessions.filter(pl.col("session_id").is_in(ids)).select("priced_cost_usd", "missed_needs", "needs").sum().row(0)
        for sessions in (recorded, replays.results([_WITHOUT]).sessions)
    )
    return PlugInEffect(
        sessions=len(ids),
        bill_usd=round(real[0], 9),
        without_usd=round(without[0], 9),
        saving_usd=round(without[0] - real[0], 9),
        missed_rate=real[1] / (real[2] or 1),
        missed_rate_without=without[1] / (without[2] or 1),
        reproduce=options_of(_WITHOUT),
    )
