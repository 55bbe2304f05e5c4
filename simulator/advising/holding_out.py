"""Parting sessions into those that a search may see, and those that judge what it found."""

import random
from collections.abc import Mapping
from typing import Literal, NamedTuple

from simulator.errors import UsageError

MIN_PROJECTS = 4
MIN_SESSIONS = 4
_SMALLEST_SHARE = 0.25
"""Of the sessions and of the cost. Projects that cannot give each side so much are too uneven to split by."""


class Split(NamedTuple):
    by: Literal["project", "session"]
    searched: frozenset[str]
    held_out: frozenset[str]


def split_sessions(projects: Mapping[str, str], weights: Mapping[str, float], seed: int) -> Split:
    """Two halves of about the same weight, from each session's project and weight.

    Sessions of one project are alike, so a setting that suits only them must not be judged on them.
    """
    if len(weights) < MIN_SESSIONS:
        raise UsageError(f"A search needs at least {MIN_SESSIONS} sessions, since it holds some out; use a grid.")
    if len(set(projects.values())) >= MIN_PROJECTS:
        halves = _halves(projects, weights, seed)
        shares = [
            (len(half) / len(weights), sum(weights[one] for one in half) / sum(weights.values())) for half in halves
        ]
        if min(min(pair) for pair in shares) >= _SMALLEST_SHARE:
            return Split("project", *halves)
    return Split("session", *_halves({one: one for one in weights}, weights, seed))


def _halves(groups: Mapping[str, str], weights: Mapping[str, float], seed: int) -> list[frozenset[str]]:
    """The heaviest groups go first, each to the lighter side. The larger side judges, since advice needs sessions."""
    mean_weight, generator = sum(weights.values()) / len(weights), random.Random(seed)
    loads = dict.fromkeys(sorted(set(groups.values())), 0.0)
    for session_id in sorted(weights):
        loads[groups[session_id]] += weights[session_id] + mean_weight
    totals, side_of = [0.0, 0.0], {}
    for group in sorted(loads, key=lambda one: -loads[one] * generator.uniform(0.5, 1.5)):
        side_of[group] = side = totals.index(min(totals))
        totals[side] += loads[group]
    return sorted((frozenset(one for one in weights if side_of[groups[one]] == side) for side in (0, 1)), key=len)
