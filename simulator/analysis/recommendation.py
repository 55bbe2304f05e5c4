"""A choice as tables, so that a report of stored results shows the verdict that the sweep gave."""

import msgspec
import polars as pl

from simulator.analysis.choice import Choice, Trial, choose
from simulator.analysis.comparison import is_one_sweep
from simulator.analysis.matrix import SessionMatrix
from simulator.analysis.standing import MAX_MISSED
from simulator.tables.results import Results

CHOICE_TABLES = ("recommendations", "trials")
_TRIAL_SCHEMA = {
    **dict.fromkeys(Trial.__struct_fields__, pl.Float64()),
    **dict.fromkeys(("run_id", "label", "verdict"), pl.String()),
    **dict.fromkeys(("affected_sessions", "changed_sessions", "extra_compactions", "extra_missed_needs"), pl.Int64()),
    "worst_window_tokens": pl.Int64(),
    "saving_interval_usd": pl.List(pl.Float64),
}


def choice_tables(choice: Choice, advice: str) -> dict[str, pl.DataFrame]:
    """`trials` has a row for each run but the baseline. `recommendations` has one row, with the best run's figures."""
    trials = pl.DataFrame(msgspec.to_builtins(choice.trials), schema=_TRIAL_SCHEMA)
    best = trials.filter(pl.col("run_id") == choice.best.run_id) if choice.best else trials.clear(1)
    recommendation = best.select(
        pl.lit(None, pl.Int64).alias("window_tokens"),  # As in `comparison`, null stands for all windows.
        pl.lit(choice.verdict.value).alias("verdict"),
        pl.exclude("verdict"),
        sessions=pl.lit(choice.sessions, pl.Int64),
        max_missed=pl.lit(choice.max_missed, pl.Float64),
        beyond_limit_id=pl.lit(choice.beyond_limit and choice.beyond_limit.run_id, pl.String),
        advice=pl.lit(advice),
        client_setting=pl.lit(choice.client_setting, pl.String),
    )
    return {"recommendations": recommendation, "trials": trials}


def choice_of(results: Results, max_missed: float | None = None) -> Choice:
    """A sweep's stored choice. Other results, or another limit, are judged now, without the checks that replay."""
    if not (is_one_sweep(results) and "recommendations" in results.table_names):
        return choose(SessionMatrix(results), MAX_MISSED if max_missed is None else max_missed)
    stored = results.table("recommendations").row(0, named=True)
    if "trials" not in results.table_names or max_missed not in (None, stored["max_missed"]):
        return choose(SessionMatrix(results), stored["max_missed"] if max_missed is None else max_missed)
    trials = {row["run_id"]: row for row in results.table("trials").to_dicts()}
    named = {"best": trials.get(stored["run_id"]), "beyond_limit": trials.get(stored["beyond_limit_id"])}
    return msgspec.convert(stored | named | {"trials": list(trials.values())}, Choice)
