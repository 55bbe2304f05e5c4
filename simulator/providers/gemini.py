"""Gemini's implicit caching, of which Google documents little beyond the minimum."""

from typing import ClassVar

from simulator.facts import model_facts
from simulator.parameters import Positive
from simulator.providers.automatic import AutomaticCache
from simulator.providers.cache import ONE_HOUR_S, CacheRequest


class GeminiCache(AutomaticCache):
    """Gemini's implicit cache: the longest shared prefix, above a minimum. An upper bound."""

    caveat: ClassVar[str] = "Gemini does not guarantee cache hits: the `gemini` cache's hit rate is an upper bound."

    lifetime_s: Positive | None = None
    """Unconfirmed: how long an unused prefix lasts; by default an hour."""

    @classmethod
    def is_default_for(cls, model: str) -> bool:
        return model_facts(model).maker == "google"

    def _lifetime_s(self, request: CacheRequest) -> float:
        return self.lifetime_s or ONE_HOUR_S

    def _readable_tokens(self, model: str, tokens: int) -> int:
        facts = model_facts(model)
        if self.minimum_tokens is None and facts.unread_from_tokens <= tokens < facts.unread_to_tokens:
            return 0
        return super()._readable_tokens(model, tokens)
