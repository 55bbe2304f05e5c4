"""The search of `advise`, for sessions that are replayed under a strategy and not under a client's settings."""

import shlex
from functools import partial
from typing import Any

from msgspec.structs import asdict

from simulator.advising.replays import Candidate, Replays
from simulator.advising.search import THRESHOLDS_TOKENS, Search
from simulator.analysis.advice import Setting, Tried
from simulator.running.configuration import Configuration
from simulator.running.runner import execute
from simulator.sessions.corpus import Corpus

_LADDERS: dict[str, tuple[Any, ...]] = {
    "auto_compact.threshold": THRESHOLDS_TOKENS,
    "compact.threshold": THRESHOLDS_TOKENS,
    "microcompact.idle_minutes": (5,),
    "budget.max_chars": (15_000, 5000),
    "every": (10, 20, 50),
}
"""Each is tried on any strategy that has a parameter of that name."""
_OTHER_STRATEGIES = ("default", "adaptive")


def remedies(
    corpus: Corpus, base: Configuration, *, max_missed: float, peak_tokens: int, offers_ttl: bool
) -> list[Tried]:
    """The usual changes to a strategy, each with the chooser's verdict, the cheapest first."""
    ladders = [
        [Candidate(key, ((key, value),)) for value in values if values is not THRESHOLDS_TOKENS or value <= peak_tokens]
        for key, values in _LADDERS.items()
        if base.parameter_key(key)
    ]
    ladders += [[Candidate("lifetime", (("ttl", ttl),))] for ttl in ("5m", "1h") if offers_ttl]
    ladders += [[Candidate(name, strategy=name)] for name in _OTHER_STRATEGIES if name != base.name]
    outcome = Search(Replays(partial(execute, corpus), base), max_missed).best_of(ladders)
    candidates = [(trial, outcome.candidate(trial)) for trial in outcome.choice.trials]
    return [
        Tried(
            **asdict(trial), lever=one.lever, action=shlex.join(one.options), setting=Setting(), reproduce=one.options
        )
        for trial, one in candidates
    ]
