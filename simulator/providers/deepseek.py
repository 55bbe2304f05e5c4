"""DeepSeek's cache is automatic, yet a request must contain the whole of a stored unit."""

from typing import Any

from simulator.facts import model_facts
from simulator.parameters import Positive
from simulator.providers.automatic import AutomaticCache
from simulator.providers.cache import ONE_HOUR_S, CacheRequest

_LIFETIME_S = 6 * ONE_HOUR_S


class DeepSeekCache(AutomaticCache):
    """DeepSeek's units, which end at each prompt, each reply, and each prefix that two prompts were seen to share."""

    stores_output: bool = True
    lifetime_s: Positive | None = None
    """Unconfirmed: how long an unused unit lasts; by default 6 hours."""
    interval_tokens: Positive | None = None
    """Unconfirmed: units also end at each multiple of this; by default there are none such."""

    def __init__(self, **values: Any) -> None:
        super().__init__(**values)
        self._unit_ends: set[tuple[str, int]] = set()

    @classmethod
    def is_default_for(cls, model: str) -> bool:
        return model_facts(model).maker == "deepseek"

    def _lifetime_s(self, request: CacheRequest) -> float:
        return self.lifetime_s or _LIFETIME_S

    def _hit_tokens(self, request: CacheRequest, shared: int) -> int:
        model, identities, offsets = request.model, request.identities, request.offsets
        interval_end = offsets[shared] - offsets[shared] % self.interval_tokens if self.interval_tokens else 0
        hit = shared
        while hit and offsets[hit] > interval_end and (model, identities[hit]) not in self._unit_ends:
            hit -= 1
        # A new branch misses once: only now does its shared part become a unit.
        ends = shared, self._stored_reply_end(request, shared), -1
        self._unit_ends.update([(model, identities[end]) for end in ends])
        return max(offsets[hit], interval_end)
