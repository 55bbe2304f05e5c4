"""The figures on `adaptive`, against each session's own client."""

from typing import Any

import polars as pl

import simulator
from benchmarks.manual.pages import table
from benchmarks.manual.replays import Replays
from simulator.analysis.standing import MAX_MISSED

GRID = {"prune.keep_requests": [8, 10, 12], "prune.map_chars": [15_000, 30_000]}
_LARGE_TOKENS = 1_000_000
_SIGNS = ("history_tokens", "compactions", "missed_needs")


def adaptive(replays: Replays) -> str:
    conditions: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {
        "As shipped": ({}, {}),
        "With keep-warm requests": ({"lifetime.refreshes": 2}, {}),
        "At the recorded lifetime": ({"lifetime.choose": False}, {}),
        "Without the map": ({"prune.map_chars": 0}, {}),
        "`--blind`": ({}, {"blind": True}),
        "Other agents' sessions": ({}, {"corpus": replays.other_agents}),
    }
    rows = [["**Each project left out in turn**", *_cells(_left_out(replays))]]
    for name, (params, options) in conditions.items():
        rows.append([name, *_cells(_beside_client(replays.run("client", "adaptive", params=params, **options)))])
    headings = ["Under 1M: cost", "Needs lost, and the client's", "1M: cost", "Loss"]
    return table(["Against `client`", *headings], rows)


def _beside_client(results: simulator.Results) -> pl.DataFrame:
    """The sessions of every run but the first, each with that one's totals."""
    is_client = pl.col("run_id") == results.runs["run_id"][0]
    client = results.sessions.filter(is_client).select("session_id", "priced_cost_usd", *_SIGNS)
    sessions = results.sessions.filter(~is_client).join(client, "session_id", suffix="_client")
    return sessions.with_columns(
        is_changed=pl.any_horizontal(pl.col(name) != pl.col(f"{name}_client") for name in _SIGNS),
        is_large=pl.col("window_tokens") >= _LARGE_TOKENS,
        folder=pl.col("source").str.split("/").list.first(),
    )


def _totals() -> dict[str, pl.Expr]:
    large, small = pl.col("is_large"), ~pl.col("is_large")
    changed = large & pl.col("is_changed")

    def summed(name: str, where: pl.Expr) -> pl.Expr:
        return pl.col(name).filter(where).sum()

    return {
        "cost_usd": pl.sum("priced_cost_usd"),
        "small_ratio": summed("priced_cost_usd", small) / summed("priced_cost_usd_client", small),
        "missed": summed("missed_needs", small),
        "client_missed": summed("missed_needs_client", small),
        "large_ratio": summed("priced_cost_usd", large) / summed("priced_cost_usd_client", large),
        "loss": (summed("missed_needs", changed) / summed("rated_needs", changed)).fill_nan(0),
    }


def _cells(sessions: pl.DataFrame) -> list[str]:
    forms = ("{small_ratio:.3f}", "{missed}, {client_missed}", "{large_ratio:.3f}", "{loss:.1%}")
    return [form.format(**sessions.select(**_totals()).row(0, named=True)) for form in forms]


def _left_out(replays: Replays) -> pl.DataFrame:
    """Each project under the setting that the others choose: the cheapest within both limits, else the least lossy."""
    sessions = _beside_client(replays.sweep(GRID, strategy="adaptive", baseline="client"))
    scored = []
    for folder in sessions["folder"].unique():
        settings = sessions.filter(pl.col("folder") != folder).group_by("run_id").agg(**_totals())
        within = settings.filter(pl.col("missed") <= pl.col("client_missed"), pl.col("loss") <= MAX_MISSED)
        chosen = within.sort("cost_usd") if within.height else settings.sort("loss", "cost_usd")
        scored.append(sessions.filter(folder=folder, run_id=chosen["run_id"][0]))
    return pl.concat(scored)
