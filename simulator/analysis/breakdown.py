"""One run's cost by project, week, model, agent or client."""

import polars as pl
from msgspec import Struct

from simulator.errors import unknown_name
from simulator.running.totals import exact_sum
from simulator.tables.results import Results

_KEYS = {
    "project": pl.col("project"),
    "week": pl.from_epoch((pl.col("started_at_s") + pl.col("start_s")).cast(pl.Int64, strict=False))
    .dt.truncate("1w")
    .dt.strftime("%Y-%m-%d"),
    "model": pl.col("model"),
    "agent": pl.when(pl.col("agent_id").is_null()).then(pl.lit("main")).otherwise(pl.lit("subagents")),
    "client": pl.col("client"),
}


class Group(Struct, frozen=True):
    """A session counts in each group that has one of its requests. A week is named by its Monday, in UTC."""

    key: str
    sessions: int
    requests: int
    cost_usd: float | None
    """Of the priced requests; None if there is none."""
    unpriced_requests: int
    cache_hit_rate: float | None


def check_key(by: str | None) -> None:
    if by is not None and by not in _KEYS:
        raise unknown_name("value of --by:", by, _KEYS)


def breakdown(results: Results, run_id: str, by: str) -> list[Group]:
    """Weeks in their order; anything else the costliest first."""
    sessions = results.sessions.filter(run_id=run_id).select("session_id", "started_at_s", "project", "client")
    cost, prompt_tokens = pl.col("cost_usd"), pl.sum("prompt_tokens")
    groups = (
        results.scan("requests")
        .filter(run_id=run_id)
        .join(sessions.lazy(), on="session_id")
        .group_by(key=_KEYS[by].replace("", None).fill_null("unknown"))
        .agg(
            sessions=pl.n_unique("session_id"),
            requests=pl.len(),
            cost_usd=pl.when(cost.count() > 0).then(exact_sum(cost)),
            unpriced_requests=cost.null_count(),
            cache_hit_rate=pl.when(prompt_tokens > 0).then(pl.sum("cache_read_tokens") / prompt_tokens),
        )
        .sort("key" if by == "week" else [-cost.fill_null(0), "key"])
    )
    return [Group(*row) for row in groups.collect(engine="streaming").iter_rows()]
