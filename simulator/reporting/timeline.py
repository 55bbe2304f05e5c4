"""Spending over time, as a column for each day or week."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from typing import NamedTuple

from simulator.analysis.breakdown import Group
from simulator.analysis.naming import UNKNOWN
from simulator.reporting.parts import Line, Table
from simulator.wording import units
from simulator.wording.breakdown import breakdown_note

_MAX_DAYS = 62
_MAX_WEEKS = 104
_MAX_MONTHS = 24


class Column(NamedTuple):
    title: str
    share: float
    """Of the highest."""


@dataclass(frozen=True)
class Timeline:
    description: str
    top: str
    """What the highest column stands for."""
    columns: Sequence[Column]
    ends: Sequence[str]
    months: Table
    notes: Sequence[str]


def timeline(spending: Mapping[str, Sequence[Group]]) -> Timeline | None:
    """None if no request has a date. Without prices, it shows tokens."""
    days, weeks = (_dated(spending.get(key, ())) for key in ("day", "week"))
    if not days:
        return None
    is_priced = any(group.cost_usd for group in days.values())

    def amount(group: Group | None) -> float:
        return 0 if group is None else (group.cost_usd or 0) if is_priced else group.tokens

    def written(value: float) -> str:
        return units.dollars(value) if is_priced else f"{units.tokens(value)} tokens"

    is_daily = (max(days) - min(days)).days < _MAX_DAYS
    period, groups, step = ("day", days, timedelta(1)) if is_daily else ("week", weeks, timedelta(7))
    count = min((max(groups) - min(groups)) // step + 1, _MAX_WEEKS)
    amounts = {start: amount(groups.get(start)) for start in (max(groups) - step * n for n in reversed(range(count)))}
    highest = max(amounts.values())
    names = {start: f"{'Week of ' * (not is_daily)}{start.day} {start:%b %Y}" for start in amounts}
    by_month: defaultdict[date, float] = defaultdict(float)
    for day, group in days.items():
        by_month[day.replace(day=1)] += amount(group)
    peaks = (breakdown_note(key, spending.get(key, ())) for key in ("week", "block") if is_priced)
    notes = [f"Each column is a {period}, in UTC.", *filter(None, peaks)]
    if min(groups) < min(amounts):
        notes.append(f"Only the last {count} weeks are drawn.")
    if undated := sum(amount(group) for group in spending["day"] if group.key == UNKNOWN):
        notes.append(f"Requests without a date add {written(undated)}.")
    months = [Line(f"{month:%B %Y}", [written(value)]) for month, value in sorted(by_month.items())[-_MAX_MONTHS:]]
    if 1 < len(by_month) <= _MAX_MONTHS:
        months.append(Line("total", [written(sum(by_month.values()))]))
    return Timeline(
        description=f"Spending by {period}, from {names[min(amounts)]} to {names[max(amounts)]}",
        top=f"{written(highest)} a {period}",
        columns=[Column(f"{names[start]}: {written(own)}", own / (highest or 1)) for start, own in amounts.items()],
        ends=list(dict.fromkeys(names[list(amounts)[n]] for n in (0, *[count // 2] * (count > 8), -1))),
        months=Table(["Month with any use", "Cost" if is_priced else "Use"], months),
        notes=[" ".join(notes)],
    )


def _dated(groups: Sequence[Group]) -> dict[date, Group]:
    """A damaged time can name a year that has no four digits."""
    return {date.fromisoformat(one.key): one for one in groups if one.key[:4].isdigit() and one.key[:4] != "0000"}
