"""The first request that two runs of the same sessions send differently."""

import polars as pl
from msgspec import Struct

from simulator.tables.results import Results

_KEY = ["session_id", "agent_id", "nth"]
_COMPARED = ["index", "kind", "model", "prompt_tokens", "stable_prefix_tokens", "cache_read_tokens", "output_tokens"]


class Sent(Struct):
    """What one side sent, and the stages that acted just before."""

    strategy: str
    kind: str
    prompt_tokens: int
    stable_prefix_tokens: int
    cache_read_tokens: int
    miss_cause: str | None
    stages: list[str]


class Divergence(Struct):
    """Found in the session whose cost moved most. A side is None if it had no more requests."""

    diverging_sessions: int
    session_id: str
    agent_id: str | None
    index: int
    before: Sent | None
    after: Sent | None


def first_divergence(results: Results) -> Divergence | None:
    """Between the first run and the second. None if every request is alike."""
    run_ids = results.runs["run_id"].to_list()
    before, after = (
        results.scan("requests")
        .filter(run_id=run_id)
        .select(*_KEY[:2], *_COMPARED, "start_s", "miss_cause", nth=pl.int_range(pl.len()).over(_KEY[:2]))
        for run_id in run_ids
    )
    differing = (
        before.join(after, on=_KEY, how="full", coalesce=True, nulls_equal=True, suffix="_after")
        .filter(pl.any_horizontal(pl.col(name).ne_missing(pl.col(f"{name}_after")) for name in _COMPARED))
        .collect()
    )
    if differing.is_empty():
        return None
    cost = pl.col("priced_cost_usd")
    moves = results.sessions.group_by("session_id").agg(moved_usd=cost.max() - cost.min())
    row = (
        differing.join(moves, on="session_id")
        .sort(-pl.col("moved_usd"), "session_id", pl.min_horizontal("start_s", "start_s_after"), "agent_id", "nth")
        .row(0, named=True)
    )
    index = min(index for index in (row["index"], row["index_after"]) if index is not None)
    actions = results.scan("compactions").filter(
        pl.col("agent_id").eq_missing(row["agent_id"]), session_id=row["session_id"], index=index
    )

    def sent(position: int, suffix: str) -> Sent | None:
        if row[f"kind{suffix}"] is None:
            return None
        stages = actions.filter(run_id=run_ids[position]).collect()["stage"].unique(maintain_order=True).to_list()
        fields = {name: row[name + suffix] for name in Sent.__struct_fields__[1:-1]}
        return Sent(strategy=results.runs["label"][position], stages=stages, **fields)

    sessions = differing["session_id"].n_unique()
    return Divergence(sessions, row["session_id"], row["agent_id"], index, sent(0, ""), sent(1, "_after"))
