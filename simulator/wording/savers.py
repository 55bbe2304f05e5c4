"""A row of the comparison of savers, in words and as cells."""

from collections.abc import Mapping
from typing import Any

from simulator.wording import units

Row = Mapping[str, Any]
_FEWEST_SESSIONS = 6


def bill_change(row: Row) -> str:
    low, high = row["cost_change_low"], row["cost_change_high"]
    is_telling = low is not None and high is not None and row["sessions"] >= _FEWEST_SESSIONS
    return units.change(row["cost_change"]) + (f" ({units.change(low)} to {units.change(high)})" if is_telling else "")


def filter_effect(row: Row) -> str:
    """What a filter removed, what that did to the bill, and why the two differ."""
    if row["output_removed"] is None:
        return "These sessions have no tool output to filter."
    verb = "removed" if row["output_removed"] >= 0 else "added"
    removed = f"The filter {verb} {units.percent(abs(row['output_removed']))} of the tool output"
    needs = f"The agent misses {units.counted(row['missed_needs'], 'need')}, against {row['baseline_missed_needs']:,}."
    if row["cost_change"] is None:
        return f"{removed}. The bill is unpriced. {needs}"
    return (
        f"{removed}. Against {row['baseline']} without it, the bill changes by {bill_change(row)}: "
        f"{units.change(row['sending_change'])} from the tokens sent, "
        f"{units.change(row['rewrite_change'])} from cache rewrites and summaries, and "
        f"{units.change(row['refetch_change'])} from fetching again what it removed. "
        f"{units.percent(row['untouched_share'], 0)} of the bill is not tool output, which no filter touches. {needs}"
    )
