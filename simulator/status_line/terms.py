"""A model's prices and cache rules, as a replay has them. They are slow to look up, so they are kept for a day."""

import math
import time
from datetime import date
from pathlib import Path

from msgspec import Struct, field

import simulator
from simulator.providers.prices import PriceBook, Rates
from simulator.status_line.store import Stored, read_stored, write_stored
from simulator.transcript.model import Service

_KEPT_S = 86_400
_LARGE_PROMPT_TOKENS = 100_000


class Terms(Struct, frozen=True):
    rates: Rates | None
    lifetimes_s: tuple[float | None, float | None]
    """Of a cache entry, without and with the long lifetime. 0 is no cache, and None one that never expires."""
    bytes_per_token: float
    summary_tokens: int
    """The usual length of a client's summary."""


class _Kept(Stored):
    release: str = simulator.__version__
    made_s: float = field(default_factory=time.time)
    terms: dict[str, Terms] = field(default_factory=dict)


class TermsBook:
    def __init__(self, path: Path) -> None:
        self._path, kept = path, read_stored(path, _Kept)
        is_current = kept.release == simulator.__version__ and 0 <= time.time() - kept.made_s < _KEPT_S
        self._kept = kept if is_current else _Kept()

    def terms(self, model: str, service: Service | None, day: date | None) -> Terms:
        if (key := f"{model} {service} {day}") not in self._kept.terms:
            self._kept.terms[key] = _looked_up(model, service, day)
            write_stored(self._path, self._kept)
        return self._kept.terms[key]


def _looked_up(model: str, service: Service | None, day: date | None) -> Terms:
    from simulator.facts import model_facts
    from simulator.providers.cache import LIFETIMES_S
    from simulator.providers.lookup import lifetime_s
    from simulator.replay.fake_summariser import FakeSummariser

    found_s = [lifetime_s(model, _LARGE_PROMPT_TOKENS, ttl_s) or 0.0 for ttl_s in LIFETIMES_S.values()]
    short_s, long_s = [None if math.isinf(one) else one for one in found_s]
    rates, per_token = PriceBook(None, {}).rates(model, service, day), model_facts(model).bytes_per_token
    return Terms(rates, (short_s, long_s), per_token, round(FakeSummariser().size_chars / per_token))
