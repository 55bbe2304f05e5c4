"""Strategies and parameters in everyday words, for readers who never typed them."""

from typing import Any

from simulator.wording import units

TITLES = {
    "default": "Standard rules",
    "recorded": "As it really ran",
    "client": "Present settings",
    "none": "Never compact",
    "hindsight": "Best in hindsight",
}
"""For the strategies whose own names say little."""
DESCRIPTIONS = {
    "default": "Claude Code's published rules: set large results aside, clear old ones after an idle hour, "
    "and compact when the context is nearly full.",
    "recorded": "What the client really did, so its cost is the real bill.",
    "client": "Each session simulated under its own client, with the settings that it shows.",
    "none": "Keeps everything, however large the context grows.",
    "hindsight": "The standard rules, compacting at the moments that turn out cheapest. No agent can know those.",
}
STAGES = {
    "auto_compact": "compaction",
    "compact": "compaction",
    "microcompact": "clearing old results",
    "budget": "setting large results aside",
    "prune": "cutting stale results",
    "mask": "blanking old results",
}
"""What the commonest stages do."""
_LIFETIMES = {"5m": "5 minutes", "1h": "1 hour"}
CACHES = {"5m": "5-minute cache", "1h": "1-hour cache"}
THRESHOLD_KEYS = ("auto_compact.threshold", "compact.threshold", "setting.threshold")
_LIFETIME_KEYS = ("ttl", "cache.ttl")


def parameter_name(key: str) -> str:
    if key in THRESHOLD_KEYS:
        return "compaction threshold"
    return "cache lifetime" if key in _LIFETIME_KEYS else key.replace("_", " ").replace(".", ": ")


def value_name(key: str, value: Any) -> str:
    if key in _LIFETIME_KEYS:
        return _LIFETIMES.get(value, "as recorded")
    return ("off", "on")[value] if isinstance(value, bool) else units.value_text(value)


def change_name(key: str, value: Any) -> str:
    """Such as "compact at 120k"."""
    if key in THRESHOLD_KEYS:
        return f"compact at {value_name(key, value) if value else 'the usual size'}"
    if key in _LIFETIME_KEYS:
        return CACHES.get(value, "cache as recorded")
    return f"{key.replace('_', ' ').replace('.', ' ')} {value_name(key, value)}"
