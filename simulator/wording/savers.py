"""A row of the comparison of savers, in words and as cells."""

from collections.abc import Mapping
from typing import Any

from simulator.wording import units

Row = Mapping[str, Any]
_FEWEST_SESSIONS = 6


def bill_change(row: Row) -> str:
    low, high = row["cost_change_low"], row["cost_change_high"]
    is_telling = low is not None and high is not None and row["sessions"] >= _FEWEST_SESSIONS
    return change(row["cost_change"]) + (f" ({change(low)} to {change(high)})" if is_telling else "")


def filter_effect(row: Row) -> str:
    """What a filter removed, what that did to the bill, why the two differ, and whether it pays."""
    if row["output_removed"] is None:
        return "These sessions have no tool output to filter."
    share = units.percent(abs(row["output_removed"]))
    removed = f"removed {share} of" if row["output_removed"] >= 0 else f"added {share} to"
    needs = f"The agent misses {units.counted(row['missed_needs'], 'need')}, against {row['baseline_missed_needs']:,}."
    if row["cost_change"] is None:
        return f"The filter {removed} the tool output. The bill is unpriced. {needs}"
    return (
        f"The filter {removed} the tool output. Against {row['baseline']} without it, the bill changes by "
        f"{bill_change(row)}: {change(row['sending_change'])} from the tokens sent, "
        f"{change(row['rewrite_change'])} from cache misses and summaries, and "
        f"{change(row['refetch_change'])} from fetching lost content again. "
        f"{units.percent(row['untouched_share'], 0)} of the bill is not tool output, which no filter touches. "
        f"{needs} {_verdict(row)}"
    )


def change(share: float | None) -> str:
    """A change too small to show has no sign."""
    return "0.0%" if share is not None and round(share, 3) == 0 else units.change(share)


def _verdict(row: Row) -> str:
    best = change(row["sending_change"] + row["rewrite_change"])
    at_best = f" If the agent never fetched anything again, the change would be {best}."
    if row["sessions"] < _FEWEST_SESSIONS or row["cost_change_high"] is None:
        verdict = f"It takes {_FEWEST_SESSIONS} sessions to give an interval, and so to tell whether it pays."
    elif row["cost_change_high"] < 0:
        verdict = "So it lowers the bill."
    else:
        verdict = "So it raises the bill." if row["cost_change_low"] > 0 else "So it is not shown to lower the bill."
    return verdict + at_best if round(row["refetch_change"], 3) else verdict
