"""The prompt-cache interface, and the provider that has no cache."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar

from msgspec import Struct

from simulator.parameters import Configurable
from simulator.transcript.model import Block

FIVE_MINUTES_S = 300.0
ONE_HOUR_S = 3600.0
LIFETIMES_S = {"5m": FIVE_MINUTES_S, "1h": ONE_HOUR_S}
"""The cache lifetimes that a request can ask for, by the names that Anthropic gives them."""


class CacheRequest(Struct, gc=False):
    """A prompt as a cache sees it. The sequences are valid only during the call."""

    model: str
    blocks: Sequence[Block]
    identities: Sequence[int]
    """`identities[n]` is equal for two prompts exactly when their first n blocks are."""
    offsets: Sequence[int]
    """`offsets[n]` is the number of tokens in the first n blocks."""
    breakpoints: Sequence[tuple[int, float | None]]
    """Rising pairs: blocks before the breakpoint, and the lifetime asked for. Empty when the client opts out."""
    start_s: float
    visible_s: float
    """When the response begins, and other requests can read what this one writes."""
    tail_tokens: int = 0
    """Tokens of the prompt that lie after the last breakpoint, if that is on the last block."""
    warm_tokens: int = 0
    """Leading tokens that other sessions keep in the cache."""
    reply: Sequence[Block] = ()
    """What the model will answer, for caches that store their own output."""
    recorded_at_s: float | None = None
    """When the session began, in epoch seconds, for rules that have changed since. None means today's rules."""
    system_tokens: int | None = None
    """What an entry at the first of several breakpoints really holds, where that is known."""


class CacheOutcome(Struct, gc=False):
    """How a request was billed. What is neither read nor written is uncached."""

    read_tokens: int = 0
    write_tokens: int = 0
    write_1h_tokens: int = 0
    stored_tokens: int = 0
    """How much an immediate request that extends this prompt would read; 0 below the provider's minimum."""
    lifetime_s: float = 0.0
    """How long that lasts from the start of this request; 0 where there is no cache."""


class Cache(Configurable, ABC):
    """One provider's cache for one session. Register it in the entry-point group `compaction_workbench.caches`."""

    takes_ttl: ClassVar[bool] = True
    """Whether the client chooses the lifetime, so that `--ttl` has an effect."""
    caveat: ClassVar[str] = ""
    """A sentence to show beside results that used this cache."""

    @classmethod
    def is_default_for(cls, model: str) -> bool:
        """Whether this is the cache of the model's provider."""
        return False

    @abstractmethod
    def serve(self, request: CacheRequest) -> CacheOutcome:
        """Look the prompt up, and store what the provider would."""


class NoCache(Cache):
    """Every token is billed at the input rate."""

    takes_ttl: ClassVar[bool] = False

    def serve(self, request: CacheRequest) -> CacheOutcome:
        return CacheOutcome()
