"""A breakdown of the bill as a table."""

from collections.abc import Sequence

from simulator.analysis.breakdown import PERIODS, Group, peak
from simulator.analysis.naming import UNKNOWN
from simulator.wording.units import MISSING, counted, dollars, known_dollars, percent, tokens

_HEADINGS = {"week": "week of", "block": "five hours from (UTC)"}
_PERIODS = {"day": "day", "week": "week", "block": "five-hour block"}


def breakdown_table(by: str, groups: Sequence[Group], max_rows: int | None = None) -> tuple[list[str], list[list[str]]]:
    """The headings and rows. Past `max_rows`, the cheapest groups share one row, so that the rows still add up."""
    total_usd = sum(group.cost_usd or 0 for group in groups)
    is_cut = max_rows is not None and len(groups) > max_rows + 1
    shown = set(sorted(groups, key=lambda group: -(group.cost_usd or 0))[:max_rows] if is_cut else groups)

    def sum_row(name: str, parts: Sequence[Group]) -> list[str]:
        cost_usd = sum(part.cost_usd or 0 for part in parts)
        cost = known_dollars(None if any(part.unpriced_requests for part in parts) else cost_usd, cost_usd)
        share = percent(cost_usd / total_usd if total_usd and cost != dollars(None) else None)
        return [name, "", "", tokens(sum(part.tokens for part in parts)), cost, share, ""]

    rows = []
    for group in groups:
        if group in shown:
            name, _, _, *amounts, _ = sum_row(group.key, [group])
            rows.append([name, f"{group.sessions:,}", f"{group.requests:,}", *amounts, percent(group.cache_hit_rate)])
    if others := [group for group in groups if group not in shown]:
        rows.append(sum_row(f"{len(others):,} others", others))
    rows.append(sum_row("total", groups))
    headings = [_HEADINGS.get(by, by), "sessions", "requests", "tokens", "cost", "share", "cache hits"]
    width = len(headings) - all(row[-1] in ("", MISSING) for row in rows)
    return headings[:width], [row[:width] for row in rows]


def breakdown_note(by: str, groups: Sequence[Group], max_rows: int | None = None) -> str | None:
    """For periods, the peak. For tools and files, how they are charged."""
    if by in ("tool", "file"):
        has_unknown = any(group.key == UNKNOWN for group in groups[:max_rows])
        return (
            "A result is charged for every request that sent it, until it left the context: as new content, "
            "as carried history, and again after each cache miss. The output includes that of summaries."
            + " An unknown tool is one whose call the files lack."
            * has_unknown
        )
    if by not in PERIODS or (busiest := peak(list(groups))) is None:
        return None
    day, time, owner = [*busiest.key.split(" ", 2), "", ""][:3]
    start = f"on {day}" + f" at {time}" * bool(time) + f" ({owner})" * bool(owner)
    use = f"{tokens(busiest.tokens)} tokens in {counted(busiest.requests, 'request')}"
    return f"The peak {_PERIODS[by]} began {start}: {dollars(busiest.cost_usd)}, {use}."
