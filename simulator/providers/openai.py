"""OpenAI's two prompt caches: automatic before GPT-5.6, and with breakpoints and paid writes from it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from itertools import islice
from typing import Any, ClassVar

from simulator.facts import model_facts
from simulator.parameters import Count, Positive
from simulator.providers.automatic import AutomaticCache
from simulator.providers.cache import FIVE_MINUTES_S, ONE_HOUR_S, Cache, CacheOutcome, CacheRequest
from simulator.transcript.model import REPLY_KINDS, Block, Kind

_LONG_RETENTION_FROM = (4, 1)
_ONLY_LONG_FROM = (5, 5)
_LONG_RETENTION_BY_DEFAULT_S = datetime(2026, 5, 29, tzinfo=UTC).timestamp()
"""Source: OpenAI's API changelog. Until then a client had to ask for it."""
_HALF_AN_HOUR_S = 1800
_INTERVALS_TOKENS = {(5, 5): 2048}
_USUAL_INTERVAL_TOKENS = 128


class OpenAICache(AutomaticCache):
    """OpenAI before GPT-5.6: the longest shared prefix, rounded down to a cache point. Writes are free."""

    step_tokens: Positive = 128
    interval_tokens: Positive | None = None
    """The distance between cache points; by default 2,048 on GPT-5.5 and (unconfirmed) 128 on other models."""
    hidden_tokens: Count = 0
    """Unconfirmed: unbilled system text before the prompt, from whose start the cache points are counted."""
    lifetime_s: Positive | None = None
    """How long an unused prefix lasts; by default 30 minutes, or 5 where extended retention did not apply."""

    @classmethod
    def is_default_for(cls, model: str) -> bool:
        facts = model_facts(model)
        return facts.maker == "openai" and not facts.bills_cache_writes

    def _lifetime_s(self, request: CacheRequest) -> float:
        facts = model_facts(request.model)
        is_early = request.recorded_at_s is not None and request.recorded_at_s < _LONG_RETENTION_BY_DEFAULT_S
        is_short = facts.maker == "openai" and facts.version < (_ONLY_LONG_FROM if is_early else _LONG_RETENTION_FROM)
        return self.lifetime_s or (FIVE_MINUTES_S if is_short else _HALF_AN_HOUR_S)

    def _readable_tokens(self, model: str, tokens: int) -> int:
        facts = model_facts(model)
        documented = _INTERVALS_TOKENS.get(facts.version) if facts.maker == "openai" else None
        interval_tokens = self.interval_tokens or documented or _USUAL_INTERVAL_TOKENS
        return self._billable_tokens(model, tokens - (tokens + self.hidden_tokens) % interval_tokens)


class OpenAIBreakpointCache(Cache):
    """OpenAI from GPT-5.6: entries exist only at the ends of messages, and writing them is billed."""

    takes_ttl: ClassVar[bool] = False

    marks_prefix: bool = True
    """Whether the client puts an explicit breakpoint at the end of its prefix, beside the implicit one."""
    earlier_endings: Count = 20
    """How many message endings before the implicit breakpoint are looked up."""
    minimum_tokens: Count | None = None
    """The smallest prefix that is stored; by default the model's."""
    lifetime_s: Positive | None = None
    """How long an unused entry lasts; by default the promised 30 minutes, or 12 hours where the request asks."""
    lifetime_from_response: bool = False
    """Unconfirmed: whether the lifetime runs from the response's first token, and not from the request's start."""

    def __init__(self, **values: Any) -> None:
        super().__init__(**values)
        self._entries_by_model: defaultdict[str, dict[int, tuple[float, float]]] = defaultdict(dict)
        """By prefix: when the entry becomes readable, and when it expires."""

    @classmethod
    def is_default_for(cls, model: str) -> bool:
        facts = model_facts(model)
        return facts.maker == "openai" and facts.bills_cache_writes

    def serve(self, request: CacheRequest) -> CacheOutcome:
        long_ttl_s = model_facts(request.model).long_ttl_s
        is_long = long_ttl_s > ONE_HOUR_S and any(ttl_s == long_ttl_s for _, ttl_s in request.breakpoints)
        lifetime_s: float = self.lifetime_s or (long_ttl_s if is_long else _HALF_AN_HOUR_S)
        if self.lifetime_from_response:
            lifetime_s += request.visible_s - request.start_s
        if not request.breakpoints:
            return CacheOutcome(lifetime_s=lifetime_s)
        entries, now_s = self._entries_by_model[request.model], request.start_s
        identities, offsets = request.identities, request.offsets
        minimum_tokens = self.minimum_tokens
        if minimum_tokens is None:
            minimum_tokens = model_facts(request.model).minimum_cached_tokens

        def is_live(position: int) -> bool:
            visible_s, expires_s = entries.get(identities[position], (0.0, 0.0))
            return visible_s <= now_s < expires_s

        *prefix_ends, last = [position for position, _ in request.breakpoints]
        endings = list(islice(_message_endings(request.blocks, last), self.earlier_endings + 1))
        hit = max(filter(is_live, endings + prefix_ends), default=0)
        marked = endings[:1] + (prefix_ends if self.marks_prefix else [])
        stored = [position for position in marked if offsets[position] >= minimum_tokens]
        for position in [hit, *stored] if hit else stored:
            visible_s, expires_s = entries.get(identities[position], (0.0, 0.0))
            entries[identities[position]] = visible_s if now_s < expires_s else request.visible_s, now_s + lifetime_s
        # A signed correction can make part of a prompt larger than the whole.
        stored_tokens = max(0, min(offsets[max(stored, default=0)], offsets[-1]))
        read_tokens = min(max(offsets[hit], request.warm_tokens), stored_tokens)
        write_tokens = stored_tokens - read_tokens
        return CacheOutcome(read_tokens, write_tokens, write_tokens * is_long, stored_tokens, lifetime_s)


def _message_endings(blocks: Sequence[Block], position: int) -> Iterator[int]:
    """Where an implicit breakpoint can be, backwards from `position`: after input, a run of results, or the prefix."""
    following = None
    while position:
        kind = blocks[position - 1].kind
        if kind not in REPLY_KINDS and not (kind is following and kind in (Kind.TOOL_RESULT, Kind.PREFIX)):
            yield position
        following = kind
        position -= 1
