"""Runs in order of merit. Cost alone would put a strategy that deletes everything first."""

from typing import Any

import polars as pl

from simulator.running.results import Results

MAX_MISSED = 0.05
_STANDINGS = pl.Enum(["ranked", "lossy", "flagged", "reference"])
_COLUMNS = (
    "label",
    "standing",
    "cost_usd",
    "cache_hit_rate",
    "prefix_stability",
    "compactions",
    "wait_s",
    "overflows",
    "missed_rate",
    "instruction_retention",
    "run_id",
)


def league(results: Results, *, max_missed: float = MAX_MISSED) -> pl.DataFrame:
    """The headline figures of each run, by `standing` and then by cost.

    A `reference` needs the recording, so no agent can run it. A `flagged` run has more overflows or open breakers than
    `default`. A `lossy` one misses more than `max_missed` of the needs, and more than `default`. The rest are `ranked`.
    """
    runs = results.runs.to_dicts()
    defaults = [run for run in runs if run["strategy"] == "default"]
    default = min(defaults, key=lambda run: run["label"] != "default", default=None)
    standings = pl.Series([_standing(run, default, max_missed) for run in runs], dtype=_STANDINGS)
    table = results.runs.with_columns(standing=standings)
    return table.sort("standing", "priced_cost_usd", maintain_order=True).select(_COLUMNS)


def _standing(run: dict[str, Any], default: dict[str, Any] | None, max_missed: float) -> str:
    if run["sees_future"]:
        return "reference"
    if default and (run["overflows"] > default["overflows"] or run["breakers"] > default["breakers"]):
        return "flagged"
    allowed = max(max_missed, (default and default["missed_rate"]) or 0)
    return "lossy" if (run["missed_rate"] or 0) > allowed else "ranked"
