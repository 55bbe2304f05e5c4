"""How well the cache model predicts what providers reported."""

from dataclasses import dataclass
from typing import Any

import polars as pl

from simulator.errors import InputError
from simulator.running.totals import exact_sum
from simulator.tables.results import Results

MAX_HIT_RATE_ERROR = 0.02
MAX_COST_ERROR = 0.10
"""Beyond either, a run warns that its corpus calibrates badly."""
CLOSE_SHARE_OF_PROMPT = 0.01
_SUSPECT_GAP_SHARE = 0.5
_LARGEST_INTERVAL_TOKENS = 2048
_TOKEN_COLUMNS = ("cache_read_tokens", "prompt_tokens", "recorded_cache_read_tokens", "recorded_prompt_tokens")


@dataclass(frozen=True)
class Calibration:
    """Predicted beside recorded, for requests that have usage."""

    table: pl.DataFrame
    """A row for `all`, then for each `format`, `model` and `client_version`, as the column `by` says."""
    causes: pl.DataFrame
    """The disagreements, added up by likely cause."""
    disagreements: pl.DataFrame
    """The largest ones."""

    def __repr__(self) -> str:
        return repr(self.table)


def calibration_of(results: Results, *, largest: int = 10) -> Calibration:
    """From results that hold one run, of `recorded`."""
    requests = _recorded_requests(results)
    table = calibration_table(results)
    if table.is_empty():
        raise InputError("No request has recorded usage, so there is nothing to calibrate against.")
    wrong = requests.with_columns(likely_cause=_likely_cause()).filter(pl.col("error_tokens") != 0)
    causes = (
        wrong.group_by("likely_cause")
        .agg(pl.col("error_tokens").sum(), requests=pl.len())
        .sort(pl.col("error_tokens").abs(), "likely_cause", descending=[True, False])
    )
    columns = ("source", "session_id", "agent_id", "index", "cache_read_tokens", "recorded_cache_read_tokens")
    disagreements = (
        wrong.sort(-pl.col("error_tokens").abs(), "session_id", "agent_id", "index")
        .head(largest)
        .select(*columns, "error_tokens", "likely_cause")
    )
    return Calibration(table, causes.collect(), disagreements.collect())


def calibration_table(results: Results, by: tuple[str, ...] = ("format", "model", "client_version")) -> pl.DataFrame:
    """`exact_share` and `close_share` count a main conversation's turns after its first; the rest, every request.

    `close_share` is of reads within 1% of the prompt. `session_error` adds up each session's absolute error in cost,
    as a share of the recorded cost, so that errors in opposite directions do not cancel.
    """
    column = pl.col
    is_judged = column("agent_id").is_null() & (column("index") > 0) & (column("kind") == "turn")
    is_priced = column("recorded_cost_usd").is_not_null()
    is_close = column("error_tokens").abs() <= CLOSE_SHARE_OF_PROMPT * column("recorded_prompt_tokens")
    tokens = column(_TOKEN_COLUMNS)
    per_session = {
        "requests": pl.len(),
        "judged": is_judged.sum(),
        "exact": (is_judged & (column("error_tokens") == 0)).sum(),
        "close": (is_judged & is_close).sum(),
        "cost_usd": exact_sum(column("cost_usd").filter(is_priced)),
        "recorded_cost_usd": pl.when(is_priced.any()).then(exact_sum(column("recorded_cost_usd"))),
    }
    judged, recorded_usd = column("judged").sum(), exact_sum(column("recorded_cost_usd"))
    error_usd = exact_sum((column("cost_usd") - column("recorded_cost_usd")).abs())
    figures = {
        "requests": column("requests").sum().cast(pl.Int64),
        "exact_share": pl.when(judged > 0).then(column("exact").sum() / judged),
        "hit_rate": column("cache_read_tokens").sum() / column("prompt_tokens").sum(),
        "recorded_hit_rate": column("recorded_cache_read_tokens").sum() / column("recorded_prompt_tokens").sum(),
        "cost_usd": pl.when(is_priced.any()).then(exact_sum(column("cost_usd"))),
        "recorded_cost_usd": pl.when(is_priced.any()).then(recorded_usd),
        "close_share": pl.when(judged > 0).then(column("close").sum() / judged),
        "session_error": pl.when(recorded_usd > 0).then(error_usd / recorded_usd),
    }
    client = pl.concat_str("format", "client_version", separator=" ")
    requests = _recorded_requests(results).with_columns(all=pl.lit("all"), client_version=client)
    names = ["all", *by]
    used = {name for one in per_session.values() for name in one.meta.root_names()}
    requests = (
        requests.select(*{"session_id", *names, *_TOKEN_COLUMNS, *used}).collect().lazy()
    )  # One scan serves all groups.
    groups = [
        requests.drop_nulls(name)
        .group_by("session_id", group=column(name))
        .agg(tokens.sum(), **per_session)
        .group_by("group")
        .agg(**figures)
        .sort(column("group").str.replace_all(r"\b(\d)\b", "0$1").str.replace_all(r"\b(\d\d)\b", "0$1"))
        .select(pl.lit(name).alias("by"), pl.all())
        for name in names
    ]
    return pl.concat(pl.collect_all(groups, engine="in-memory")).with_columns(
        hit_rate_error=column("hit_rate") - column("recorded_hit_rate"),
        cost_error=pl.when(column("recorded_cost_usd") > 0).then(column("cost_usd") / column("recorded_cost_usd") - 1),
    )


def poorly_calibrated(table: pl.DataFrame) -> list[dict[str, Any]]:
    """The formats whose predictions are too far off to take at face value."""
    is_poor = (pl.col("hit_rate_error").abs() > MAX_HIT_RATE_ERROR) | (pl.col("cost_error").abs() > MAX_COST_ERROR)
    return table.filter(pl.col("by") == "format", is_poor).to_dicts()


def _recorded_requests(results: Results) -> pl.LazyFrame:
    sessions = results.sessions.select("run_id", "session_id", "source", "format").lazy()
    return (
        results.scan("requests")
        # A side call is billed as recorded, so it predicts nothing.
        .filter(pl.col("recorded_prompt_tokens").is_not_null(), pl.col("kind") != "side")
        .join(sessions, on=["run_id", "session_id"], maintain_order="left")
        .with_columns(
            cache_read_tokens=pl.coalesce("blind_cache_read_tokens", "cache_read_tokens"),
            cost_usd=pl.coalesce("blind_cost_usd", "cost_usd"),
        )
        .with_columns(error_tokens=pl.col("cache_read_tokens") - pl.col("recorded_cache_read_tokens"))
    )


def _likely_cause() -> pl.Expr:
    cause, error, recorded = pl.col("miss_cause"), pl.col("error_tokens"), pl.col("recorded_cache_read_tokens")
    lost_most = recorded < pl.col("cache_read_tokens") * _SUSPECT_GAP_SHARE
    kept_most = recorded > pl.col("previous_prompt_tokens") * 0.9
    conversation = ("session_id", "agent_id")
    follows_user = (pl.col("user_tokens").diff() > 0).over(conversation)
    reply_end = pl.col("previous_prompt_tokens") + pl.col("output_tokens").shift().over(conversation)
    # Only caches with free writes round their reads, or keep their own replies.
    is_automatic = (pl.col("recorded_cache_write_tokens").sum() == 0).over(*conversation, "model")
    return (
        pl.when((error > 0) & cause.is_null() & pl.col("recorded_miss_reason").is_not_null())
        .then(pl.format("the provider says {}", "recorded_miss_reason"))
        .when(is_automatic & cause.is_null() & recorded.is_between(pl.col("previous_prompt_tokens") + 1, reply_end))
        .then(pl.lit("the provider also cached its reply"))
        .when(is_automatic & (error.abs() < _LARGEST_INTERVAL_TOKENS))
        .then(pl.lit("the provider's cache points fall elsewhere"))
        .when(cause.is_null() & (error < 0))
        .then(pl.lit("an unrecorded request cached more"))
        .when(lost_most & cause.is_in([None, "edit"], nulls_equal=True) & follows_user)
        .then(pl.lit("unexplained, at a user's turn: a restart or eviction"))
        .when(cause.is_null() & lost_most)
        .then(pl.lit("unexplained, in mid-turn: eviction, routing or a new prefix"))
        .when(cause.is_null())
        .then(pl.lit("an older entry was read, and not the latest"))
        .when((cause == "expired") & kept_most)
        .then(pl.lit("the entry outlived its lifetime"))
        .when(kept_most & (error < 0))
        .then(pl.format("a predicted miss ({}) did not happen", cause))
        .otherwise(pl.lit("another share of the prefix was warm"))
    )
