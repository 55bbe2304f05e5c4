"""What broke the cache, by position. A gate's report is public, so it never quotes the text."""

import polars as pl
from msgspec import Struct

from simulator.replay.last_request import PROVIDER_CAUSES
from simulator.tables.results import Results

MAX_BREAKS = 3
# These follow from the pauses and the first request, whatever the agent's code does.
_UNAVOIDABLE = ("first", "expired", "unexplained", "minimum", *PROVIDER_CAUSES)


class CacheBreak(Struct):
    """The requests that missed for one cause, at one place."""

    cause: str
    requests: int
    missed_tokens: int
    stage: str | None = None
    position: str | None = None


def cache_breaks(results: Results) -> list[CacheBreak]:
    """Of the last run, the costliest first."""
    requests = results.scan("requests").filter(run_id=results.runs["run_id"][-1])
    keys = ("cause", "stage", "position")
    groups = (
        requests.filter(~pl.col("miss_cause").is_in(_UNAVOIDABLE))
        .group_by(pl.col(f"miss_{name}").alias(name) for name in keys)
        .agg(pl.col("missed_tokens").sum(), requests=pl.len())
        .sort(-pl.col("missed_tokens"), *keys)
        .head(MAX_BREAKS)
    )
    return [CacheBreak(**row) for row in groups.collect().iter_rows(named=True)]
