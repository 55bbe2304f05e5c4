"""What a saver does to the bill, split into what it saves and what it adds."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

import polars as pl

from simulator.analysis.breakdown import OUTPUT, PREFIX
from simulator.analysis.comparison import compare
from simulator.analysis.spending import rewriting_usd
from simulator.filtering.stage import FILTER
from simulator.tables.results import Results

_SHARES = (
    "output_removed",
    "prompt_change",
    "cost_change",
    "cost_change_low",
    "cost_change_high",
    "sending_change",
    "rewrite_change",
    "refetch_change",
    "untouched_share",
    "loss",
)


class SaverRuns(NamedTuple):
    """The `run_id` of each side, and of each side again with nothing refetched."""

    without: str
    with_it: str
    without_unfetched: str
    with_it_unfetched: str


def saver_table(results: Results, savers: Sequence[tuple[str, bool, SaverRuns]]) -> pl.DataFrame:
    """A row for each name, with whether it is a filter. A run without it needs the tables `tools` and `tool_costs`."""
    rows = [{"saver": name} | _figures(results, runs, is_filter=is_filter) for name, is_filter, runs in savers]
    return pl.DataFrame(rows, schema_overrides=dict.fromkeys(_SHARES, pl.Float64))


def _figures(results: Results, ids: SaverRuns, *, is_filter: bool) -> dict[str, Any]:
    totals = {run["run_id"]: run for run in results.runs.to_dicts()}
    without, with_it, without_unfetched, with_it_unfetched = (totals[run_id] for run_id in ids)
    pair = compare(results.only([ids.without, ids.with_it]), ids.without, seed=_seed(without))
    paired = pair.filter(pl.col("window_tokens").is_null(), run_id=ids.with_it).row(0, named=True)

    def of_bill(amount_usd: float) -> float | None:
        return None if paired["cost_ratio"] is None else amount_usd / without["priced_cost_usd"]

    net_usd = with_it["priced_cost_usd"] - without["priced_cost_usd"]
    unfetched_usd = with_it_unfetched["priced_cost_usd"] - without_unfetched["priced_cost_usd"]
    rewrites_usd = rewriting_usd(results, ids.with_it_unfetched) - rewriting_usd(results, ids.without_unfetched)
    ratios = {f"cost_change{end}": paired[f"cost_ratio{end}"] for end in ("", "_low", "_high")}
    return {
        "output_removed": _output_removed(results, ids) if is_filter else None,
        "prompt_change": with_it_unfetched["prompt_tokens"] / without_unfetched["prompt_tokens"] - 1,
        **{name: None if ratio is None else ratio - 1 for name, ratio in ratios.items()},
        "sending_change": of_bill(unfetched_usd - rewrites_usd),
        "rewrite_change": of_bill(rewrites_usd),
        "refetch_change": of_bill(net_usd - unfetched_usd),
        "untouched_share": of_bill(_untouched_usd(results, without, is_filter=is_filter)),
        "loss": paired["loss"],
        "missed_needs": with_it["missed_needs"],
        "extra_overflows": with_it["overflows"] - without["overflows"],
        "baseline": without["label"],
        "baseline_cost_usd": without["priced_cost_usd"],
        "baseline_missed_needs": without["missed_needs"],
        "sessions": paired["sessions"],
    }


def _seed(run: dict[str, Any]) -> int:
    return int(json.loads(run["settings"])["seed"])


def _output_removed(results: Results, ids: SaverRuns) -> float | None:
    """The share of all tool results' tokens, as they arrive."""
    returned = results.scan("tools").filter(run_id=ids.without).select(pl.sum("tokens")).collect().item()
    actions = results.scan("compactions").filter(run_id=ids.with_it, stage=FILTER)
    removed = actions.select((pl.col("tokens_before") - pl.col("tokens_after")).sum()).collect().item()
    return removed / returned if returned else None


def _untouched_usd(results: Results, without: dict[str, Any], *, is_filter: bool) -> float:
    """A filter reaches only tool results. A strategy reaches all but the system prompt, the tools and the output."""
    costs = results.scan("tool_costs").filter(run_id=without["run_id"])
    is_fixed = pl.col("name").is_in([PREFIX, OUTPUT])
    amount_usd = costs.filter(~is_fixed if is_filter else is_fixed).select(pl.sum("cost_usd")).collect().item()
    return float(without["priced_cost_usd"] - amount_usd if is_filter else amount_usd)
