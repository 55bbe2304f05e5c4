"""Figures as people read them. A missing one is a dash."""

import json
from datetime import UTC, datetime
from typing import Any

MISSING = "-"
LAST_DATE_S = datetime(9999, 1, 1, tzinfo=UTC).timestamp()


def dollars(amount_usd: float | None) -> str:
    if amount_usd is None:
        return "unpriced"
    sign = "-" if amount_usd < 0 else ""
    return f"{sign}${abs(amount_usd):,.{4 if 0 < abs(amount_usd) < 0.1 else 2}f}"


def percent(share: float | None, digits: int = 1) -> str:
    return MISSING if share is None else f"{share:.{digits}%}"


def change(share: float | None) -> str:
    return MISSING if share is None else f"{share:+.1%}"


def tokens(count: float | None) -> str:
    if count is None:
        return MISSING
    for size, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if abs(count) >= size * 0.9995:
            return f"{count / size:.3g}{suffix}"
    return f"{count:.0f}"


def duration(seconds: float | None) -> str:
    if seconds is None:
        return MISSING
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


def day(time_s: float | None) -> str:
    """Such as "5 Mar 2026", in UTC. Empty for a time that is unknown or damaged."""
    return f"{datetime.fromtimestamp(time_s, UTC):%d %b %Y}".lstrip("0") if time_s and 0 < time_s < LAST_DATE_S else ""


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def limit(share: float) -> str:
    """A share that the user gave, unrounded."""
    return f"{share * 100:g}%"


def value_text(value: Any) -> str:
    """A parameter's value as `--set` would take it. Nothing is rounded."""
    if isinstance(value, int) and value >= 1000 and value % 1000 == 0:
        return f"{value // 1_000_000}M" if value % 1_000_000 == 0 else f"{value // 1000}k"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def known_dollars(cost_usd: float | None, priced_cost_usd: float) -> str:
    """A cost of which only a part may be priced."""
    return f">{dollars(priced_cost_usd)}" if cost_usd is None and priced_cost_usd else dollars(cost_usd)
