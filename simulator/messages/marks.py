"""Anthropic's cache marks: the `cache_control` key of a request, a message, a block or a tool."""

from collections.abc import Mapping
from typing import Any

from simulator.providers.cache import FIVE_MINUTES_S, LIFETIMES_S


def cache_mark(ttl_s: float) -> dict[str, str]:
    """The mark that asks for this lifetime."""
    return {"type": "ephemeral"} | ({"ttl": "1h"} if ttl_s > FIVE_MINUTES_S else {})


def mark_ttl_s(mark: Mapping[str, Any]) -> float:
    """The lifetime that a mark asks for."""
    return LIFETIMES_S.get(mark.get("ttl") or "", FIVE_MINUTES_S)


def unmarked(holder: Mapping[str, Any]) -> dict[str, Any]:
    """A copy of a message or a block without its mark, and without those of the blocks inside it."""
    copy = {key: value for key, value in holder.items() if key != "cache_control"}
    if isinstance(copy.get("content"), list):
        copy["content"] = [unmarked(item) if isinstance(item, dict) else item for item in copy["content"]]
    return copy
