"""Anthropic's prompt cache: entries exist only at breakpoints, and are found within a lookback."""

from typing import Any

from simulator.facts import model_facts
from simulator.parameters import Count, Positive
from simulator.providers.cache import FIVE_MINUTES_S, Cache, CacheOutcome, CacheRequest


class _Entry:
    __slots__ = ("expires_s", "lifetime_s", "tail_tokens", "visible_s")

    def __init__(self, visible_s: float, expires_s: float, lifetime_s: float, tail_tokens: int) -> None:
        self.visible_s = visible_s
        self.expires_s = expires_s
        self.lifetime_s = lifetime_s
        self.tail_tokens = tail_tokens


class AnthropicCache(Cache):
    """Anthropic's explicit breakpoints, with a 5-minute and a 1-hour tier."""

    lookback: Positive = 20
    """Positions tested from each breakpoint, its own included."""
    merge_tool_runs: bool = True
    """Consecutive calls, or consecutive results, are one position. Older guidance counts every block."""
    minimum_tokens: Count | None = None
    """The smallest prefix that is stored; by default the model's."""
    live_at_expiry: bool = False
    """Unconfirmed: whether an entry can be read at exactly its lifetime."""
    refresh_beneath: bool = False
    """Unconfirmed: whether a hit also refreshes the shorter entries beneath it."""

    def __init__(self, **values: Any) -> None:
        super().__init__(**values)
        self._entries_by_model: dict[str, dict[int, _Entry]] = {}

    @classmethod
    def is_default_for(cls, model: str) -> bool:
        return model_facts(model).is_claude

    def serve(self, request: CacheRequest) -> CacheOutcome:
        entries = self._entries_by_model.setdefault(request.model, {})
        minimum_tokens = self.minimum_tokens
        if minimum_tokens is None:
            minimum_tokens = model_facts(request.model).minimum_cached_tokens
        offsets, now_s, last = request.offsets, request.start_s, len(request.blocks)

        hit_blocks, hit = self._longest_hit(request, entries)
        read_tokens = request.warm_tokens if request.breakpoints else 0
        if hit is not None:
            hit_tokens = offsets[hit_blocks] - hit.tail_tokens
            if request.system_tokens and hit_blocks == request.breakpoints[0][0] < last:
                hit_tokens = request.system_tokens
            read_tokens = max(read_tokens, hit_tokens)
            hit.expires_s = now_s + hit.lifetime_s
            if self.refresh_beneath:
                for identity in request.identities[:hit_blocks]:
                    if (entry := entries.get(identity)) and self._is_live(entry, now_s):
                        entry.expires_s = now_s + entry.lifetime_s

        stored_tokens = stored_1h_tokens = 0
        lifetime_s = FIVE_MINUTES_S
        for blocks, ttl_s in request.breakpoints:
            tail_tokens = request.tail_tokens if blocks == last else 0
            tokens = offsets[blocks] - tail_tokens
            if tokens < minimum_tokens:
                continue
            stored_tokens, lifetime_s = tokens, ttl_s or FIVE_MINUTES_S
            if lifetime_s > FIVE_MINUTES_S:
                stored_1h_tokens = tokens
            entry = entries.get(request.identities[blocks])
            if entry is not None and now_s < entry.expires_s and (blocks <= hit_blocks or now_s < entry.visible_s):
                lifetime_s = entry.lifetime_s
                entry.expires_s = now_s + lifetime_s
                if request.visible_s < entry.visible_s:
                    entry.visible_s = request.visible_s
            else:
                entries[request.identities[blocks]] = _Entry(
                    request.visible_s, now_s + lifetime_s, lifetime_s, tail_tokens
                )

        if read_tokens >= stored_tokens:
            return CacheOutcome(stored_tokens, 0, 0, stored_tokens, lifetime_s)
        write_1h_tokens = stored_1h_tokens - read_tokens if stored_1h_tokens > read_tokens else 0
        return CacheOutcome(read_tokens, stored_tokens - read_tokens, write_1h_tokens, stored_tokens, lifetime_s)

    def _is_live(self, entry: _Entry, now_s: float) -> bool:
        return entry.visible_s <= now_s < entry.expires_s or (self.live_at_expiry and now_s == entry.expires_s)

    def _longest_hit(self, request: CacheRequest, entries: dict[int, _Entry]) -> tuple[int, _Entry | None]:
        blocks, identities, merge = request.blocks, request.identities, self.merge_tool_runs
        last_1h_position = 0
        for position, ttl_s in request.breakpoints:
            if ttl_s and ttl_s > FIVE_MINUTES_S:
                last_1h_position = position
        for position, _ in reversed(request.breakpoints):
            remaining = self.lookback
            while remaining and position:
                entry = entries.get(identities[position])
                if (
                    entry is not None
                    and self._is_live(entry, request.start_s)
                    # A 5-minute entry cannot serve beneath a 1-hour breakpoint that has to be written.
                    and (position >= last_1h_position or entry.lifetime_s > FIVE_MINUTES_S)
                ):
                    return position, entry
                position -= 1
                block = blocks[position]
                if merge and block.tool is not None:
                    while position and blocks[position - 1].kind is block.kind:
                        position -= 1
                remaining -= 1
        return 0, None
