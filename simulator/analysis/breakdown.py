"""One run's cost by who or what spent it. Every breakdown adds up to the run's total."""

import polars as pl
from msgspec import Struct
from msgspec.structs import replace

from simulator.analysis.naming import UNKNOWN
from simulator.errors import unknown_name
from simulator.running.totals import exact_sum
from simulator.tables.results import Results

KEYS = ("person", "project", "tool", "file", "session", "model", "agent", "client", "day", "week", "block")
PERIODS = ("day", "week", "block")
PREFIX, OUTPUT = "(system prompt and tools)", "(output)"
_REST = {"tool": "(messages and the rest)", "file": "(all else in the prompt)"}
_HOUR_S = 3600
_BLOCK_S = 5 * _HOUR_S
_SENT_S = (pl.col("started_at_s") + pl.col("start_s")).cast(pl.Int64, strict=False)
_KEYS_OF_REQUESTS = {
    **{name: pl.col(name) for name in ("person", "project", "model", "client", "block")},
    "session": pl.col("session_id"),
    "agent": pl.when(pl.col("agent_id").is_null()).then(pl.lit("main")).otherwise(pl.lit("subagents")),
    "day": pl.from_epoch(_SENT_S).dt.strftime("%Y-%m-%d"),
    "week": pl.from_epoch(_SENT_S).dt.truncate("1w").dt.strftime("%Y-%m-%d"),
}


class Group(Struct, frozen=True):
    """A session counts in each group that has a part in one of its requests.

    Times are in UTC. A week is named by its Monday, and a five-hour block by its start.
    """

    key: str
    sessions: int
    requests: int
    cost_usd: float | None
    """Of the priced requests; None if there is none."""
    unpriced_requests: int
    cache_hit_rate: float | None
    """None for a tool or a file."""
    tokens: int = 0
    """Sent and generated, over all requests."""


def check_key(by: str | None) -> None:
    if by is not None and by not in KEYS:
        raise unknown_name("value of --by:", by, KEYS)


def breakdown(results: Results, run_id: str, by: str, names: pl.DataFrame) -> list[Group]:
    """Periods in their order; anything else the costliest first.

    `names` gives each session's person and project. A tool or a file needs the table `tool_costs` or `file_costs`.
    """
    sessions = results.sessions.filter(run_id=run_id).select("session_id", "started_at_s", "client")
    sessions = sessions.join(names, on="session_id", how="left")
    requests = results.scan("requests").filter(run_id=run_id).join(sessions.lazy(), on="session_id")
    if by in _REST:
        return _by_content(results.scan(f"{by}_costs").filter(run_id=run_id), requests, by, sessions)
    groups = _grouped(_with_blocks(requests) if by == "block" else requests, _KEYS_OF_REQUESTS[by])
    return sorted(groups, key=(lambda group: group.key) if by in PERIODS else _by_cost)


def peak(groups: list[Group]) -> Group | None:
    """The period of most use."""
    dated = (group for group in groups if group.key != UNKNOWN)
    return max(dated, key=lambda group: (group.cost_usd or 0, group.tokens), default=None)


def _by_cost(group: Group) -> tuple[float, int, str]:
    return -(group.cost_usd or 0), 0 if group.cost_usd else -group.tokens, group.key


def _grouped(requests: pl.LazyFrame, key: pl.Expr) -> list[Group]:
    cost, prompt_tokens = pl.col("cost_usd"), pl.sum("prompt_tokens")
    groups = requests.group_by(key=key.replace("", None).fill_null(UNKNOWN)).agg(
        sessions=pl.n_unique("session_id"),
        requests=pl.len(),
        cost_usd=pl.when(cost.count() > 0).then(exact_sum(cost)),
        unpriced_requests=cost.null_count(),
        cache_hit_rate=pl.when(prompt_tokens > 0).then(pl.sum("cache_read_tokens") / prompt_tokens),
        tokens=prompt_tokens + pl.sum("output_tokens"),
    )
    return [Group(**row) for row in groups.collect(engine="streaming").iter_rows(named=True)]


def _with_blocks(requests: pl.LazyFrame) -> pl.LazyFrame:
    """A block starts on the hour of the first request after the last block. Each person and client has their own."""
    owners = ["person", "client"]
    requests = requests.with_columns(pl.col(owners).fill_null(UNKNOWN), hour_s=_SENT_S // _HOUR_S * _HOUR_S)
    hours = requests.select(*owners, "hour_s").drop_nulls().unique().sort(*owners, "hour_s").collect()
    starts_s: list[int] = []
    previous = None
    for *owner, hour_s in hours.iter_rows():
        starts_s.append(starts_s[-1] if owner == previous and hour_s < starts_s[-1] + _BLOCK_S else hour_s)
        previous = owner
    start = pl.from_epoch(pl.lit(pl.Series(starts_s, dtype=pl.Int64))).dt.strftime("%Y-%m-%d %H:%M")
    several = [name for name in owners if hours[name].n_unique() > 1]
    blocks = hours.with_columns(block=pl.concat_str(start, *several, separator=" "))
    return requests.join(blocks.lazy(), on=[*owners, "hour_s"], how="left")


def _by_content(costs: pl.LazyFrame, requests: pl.LazyFrame, by: str, sessions: pl.DataFrame) -> list[Group]:
    """The tools or files, and then whatever is left of the total."""
    name = pl.col("name")
    if by == "file":  # A relative path is the same file only within one project.
        costs = costs.join(sessions.lazy().select("session_id", "project"), on="session_id")
        name = (
            pl.when("is_relative")
            .then(pl.concat_str("project", "name", separator="/", ignore_nulls=True))
            .otherwise(name)
        )
    as_requests = costs.with_columns(prompt_tokens="tokens", output_tokens=0, cache_read_tokens=pl.lit(None, pl.Int64))
    groups = [replace(group, cache_hit_rate=None) for group in _grouped(as_requests, name)]
    (whole,) = _grouped(requests, pl.col("run_id"))
    rest = replace(
        whole,
        key=_REST[by],
        cost_usd=whole.cost_usd and round(whole.cost_usd - sum(group.cost_usd or 0 for group in groups), 9),
        cache_hit_rate=None,
        tokens=whole.tokens - sum(group.tokens for group in groups),
    )
    return sorted([*groups, rest], key=_by_cost)
