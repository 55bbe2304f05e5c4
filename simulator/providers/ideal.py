"""The best that a cache of prompts can do."""

import math
from typing import ClassVar

from simulator.parameters import Count, Positive
from simulator.providers.automatic import AutomaticCache
from simulator.providers.cache import CacheRequest


class IdealCache(AutomaticCache):
    """Reads the longest prefix shared with any earlier prompt. Writes are free, and nothing expires."""

    caveat: ClassVar[str] = (
        "The `ideal` cache is no provider's: its hit rate is an upper bound, unless replies are cached."
    )

    minimum_tokens: Count | None = 0
    """The smallest prefix that is read; `none` means the model's."""
    lifetime_s: Positive | None = None
    """How long an unused prefix lasts; by default for ever."""

    def _lifetime_s(self, request: CacheRequest) -> float:
        return self.lifetime_s or math.inf
