"""The dynamic program. The cost that it makes least adds up:

- Each request: the prefix and cached history at the read rate, the rest at the write rate. History is uncached after
  expiry, a summary, clearing, a rewind, or a change of model or prefix.
- Each summary: the same without the newest round, plus 1,200 tokens of instructions, and 1.25 times its size as
  output.
- Each need of names or lines older than the tail, neither restored nor fetched since: `miss_usd`, one more read of
  the prompt, and its sources written.

What a context holds depends only on when it was last summarised. So one state for each such time is enough, and each
request moves all the states at once.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from simulator import FakeSummariser
from strategies.hindsight.timeline import Moment
from strategies.stages.token_prices import TokenPrices

_ASKING_TOKENS = 1200
_NEVER = -1
_STATE = np.dtype(
    [("since", np.int64), ("tail_round", np.int64), ("tokens", np.int64), ("cached", np.int64), ("usd", np.float64)]
)
"""When the last summary was made and what it kept; the history now and as the cache has it; the least cost so far."""

States = NDArray[np.void]


class Terms(NamedTuple):
    """What holds for the whole conversation."""

    prices: TokenPrices
    prefix_tokens: int
    window_tokens: int
    summary_tokens: int
    miss_usd: float = 0.0
    first_index: int = 1
    """Earlier requests have been sent."""

    @property
    def summary_output_tokens(self) -> int:
        return round(self.summary_tokens * (1 + FakeSummariser.scratch_ratio))

    @property
    def limit_tokens(self) -> int:
        """The largest prompt that a summary call can still repeat."""
        return self.window_tokens - _ASKING_TOKENS - self.summary_output_tokens


class Schedule(NamedTuple):
    """The requests to summarise before, beside those where the user asks, and the simplified cost."""

    indexes: list[int]
    cost_usd: float


def cheapest_schedule(moments: Sequence[Moment], terms: Terms) -> Schedule:
    states = np.array([(_NEVER, _NEVER, 0, 0, 0.0)], dtype=_STATE)
    room_tokens = terms.limit_tokens - terms.prefix_tokens
    previous: dict[int, int] = {}
    refetches = _Refetches(moments, terms)
    for index, moment in enumerate(moments):
        for number, tokens in moment.changes.items():
            states["tokens"] += tokens * (states["tail_round"] <= number)
        if not moment.is_warm:
            states["cached"] = 0
        if index >= terms.first_index:
            totals_usd = states["usd"] + _summary_usd(states, moment, terms)
            best = totals_usd.argmin()
            previous[index] = int(states["since"][best])
            tokens = terms.summary_tokens + moment.restored_tokens + moment.tail_tokens
            if moment.is_manual:
                states = states[:0]
            elif tokens <= room_tokens:  # Where not even a summary fits, forcing one would only thrash.
                states = states[states["tokens"] <= room_tokens]
            states = np.append(states, np.array([(index, moment.tail_round, tokens, 0, totals_usd[best])], _STATE))
        states["usd"] += _prompt_usd(states["tokens"], states["cached"], terms)
        refetches.charge(states, index)
        states["cached"] = states["tokens"]

    cheapest = states[states["usd"].argmin()]
    indexes, index = [], int(cheapest["since"])
    while index != _NEVER:
        if not moments[index].is_manual:
            indexes.append(index)
        index = previous[index]
    return Schedule(indexes[::-1], float(cheapest["usd"]))


def _prompt_usd(tokens: NDArray[np.int64], cached: NDArray[np.int64], terms: Terms) -> NDArray[np.float64]:
    read_usd = terms.prices.carry_usd * (terms.prefix_tokens + cached)
    return np.asarray(read_usd + terms.prices.write_usd * (tokens - cached), np.float64)


def _summary_usd(states: States, moment: Moment, terms: Terms) -> NDArray[np.float64]:
    sent = states["tokens"] - moment.unsent_tokens
    output_usd = terms.prices.output_usd * terms.summary_output_tokens
    return _prompt_usd(sent + _ASKING_TOKENS, np.minimum(states["cached"], sent), terms) + output_usd


class _Refetches:
    """Charges the states that have lost what a request needs."""

    def __init__(self, moments: Sequence[Moment], terms: Terms) -> None:
        self._moments = moments
        self._terms = terms
        self._needed_at: dict[int, int] = {}
        self._restored_at: dict[int, list[int]] = {}
        for index, moment in enumerate(moments):
            for source_id in moment.restored_ids:
                self._restored_at.setdefault(source_id, []).append(index)

    def charge(self, states: States, index: int) -> None:
        needs = self._moments[index].needs
        if not needs:
            return
        fetched = np.zeros(len(states), np.int64)
        for source in dict.fromkeys(needs):
            # A state that is older than the source's last use has held it since, one way or another.
            lost = (states["tail_round"] > source.round) & (states["since"] > self._needed_at.get(source.id, _NEVER))
            if source.id in self._restored_at:
                lost &= ~np.isin(states["since"], self._restored_at[source.id])
            states["usd"] += lost * self._terms.miss_usd * needs.count(source)
            fetched += lost * source.refetch_tokens
            if source.refetch_tokens:
                self._needed_at[source.id] = index
        states["usd"] += (fetched > 0) * _prompt_usd(states["tokens"] + fetched, states["tokens"], self._terms)
        states["tokens"] += fetched
