"""Figures as people read them. A missing one is a dash."""

MISSING = "-"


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


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def limit(share: float) -> str:
    """A share that the user gave, unrounded."""
    return f"{share * 100:g}%"


def known_dollars(cost_usd: float | None, priced_cost_usd: float) -> str:
    """A cost of which only a part may be priced."""
    return f">{dollars(priced_cost_usd)}" if cost_usd is None and priced_cost_usd else dollars(cost_usd)
