"""The totals of sessions and runs, from the rows beneath them."""

import polars as pl

# Floats are summed as integers of this resolution, so that a total does not depend on the order of its terms.
_RESOLUTION = 10**9
_TOKEN_SUMS = ("prompt_tokens", "cache_read_tokens", "cache_write_tokens", "uncached_tokens", "output_tokens")
_HISTORY_KINDS = ("user", "assistant", "thinking", "tool_call", "tool_result", "image", "summary", "opaque")
_COUNTS = (
    "requests",
    *_TOKEN_SUMS,
    "stable_prefix_tokens",
    "previous_prompt_tokens",
    "unread_write_tokens",
    "history_tokens",
    "unpriced_requests",
    "recorded_requests",
    "retention_requests",
    "summary_requests",
    "refetch_requests",
    "overflows",
    "compactions",
    "back_to_back_compactions",
    "failed_compactions",
    "breakers",
    "cache_edits",
    "needs",
    "rated_needs",
    "missed_needs",
    "refetch_tokens",
)


def exact_sum(values: pl.Expr) -> pl.Expr:
    """A sum of floats that is the same in any order."""
    steps = (values * _RESOLUTION).round().cast(pl.Int128).sum().cast(pl.Float64)
    return (steps / _RESOLUTION).round(9)  # The last bit of a quotient differs between one row and several.


def session_totals(
    requests: pl.LazyFrame, compactions: pl.LazyFrame, needs: pl.LazyFrame, keys: list[str]
) -> pl.DataFrame:
    """One row for each value of `keys` that has a request."""
    column = pl.col
    from_requests = requests.group_by(keys).agg(
        column(*_TOKEN_SUMS, "stable_prefix_tokens", "previous_prompt_tokens", "unread_write_tokens").sum(),
        requests=pl.len(),
        history_tokens=(sum(column(f"{kind}_tokens") for kind in _HISTORY_KINDS) * (column("kind") == "turn")).sum(),
        peak_prompt_tokens=column("prompt_tokens").max(),
        duration_s=(column("start_s") + column("duration_s")).max() - column("start_s").min(),
        priced_cost_usd=exact_sum(column("cost_usd")),
        wait_s=exact_sum(column("wait_s")),
        retention_sum=exact_sum(column("instruction_retention")),
        retention_requests=column("instruction_retention").count(),
        unpriced_requests=column("cost_usd").null_count(),
        recorded_requests=column("recorded_prompt_tokens").count(),
        summary_requests=(column("kind") == "summary").sum(),
        refetch_requests=(column("kind") == "refetch").sum(),
        overflows=column("overflow").sum(),
    )
    succeeded = column("summarised") & column("ok")
    from_compactions = compactions.group_by(keys).agg(
        compactions=succeeded.sum(),
        back_to_back_compactions=(succeeded & column("back_to_back")).sum(),
        failed_compactions=(column("summarised") & ~column("ok")).sum(),
        breakers=column("gave_up").sum(),
        cache_edits=column("cache_edit").sum(),
    )
    from_needs = needs.group_by(keys).agg(
        column("refetch_tokens").sum(),
        needs=pl.len(),
        rated_needs=column("rated").sum(),
        missed_needs=(~column("met")).sum(),
    )
    totals = from_requests.collect(engine="streaming")
    for more in (from_compactions, from_needs):
        totals = totals.join(more.collect(engine="streaming"), on=keys, how="left")
    return _with_rates(totals.with_columns(column(_COUNTS).fill_null(0).cast(pl.Int64)))


def add_up(sessions: pl.DataFrame, keys: list[str]) -> pl.DataFrame:
    """The totals of groups of rows of the `sessions` table, in order of first appearance."""
    sums = sessions.group_by(keys, maintain_order=True).agg(
        pl.col(_COUNTS).sum(),
        *(exact_sum(pl.col(name)) for name in ("priced_cost_usd", "wait_s", "retention_sum")),
        pl.col("peak_prompt_tokens").max(),
        sessions=pl.len().cast(pl.Int64),
    )
    return _with_rates(sums)


def _with_rates(totals: pl.DataFrame) -> pl.DataFrame:
    def ratio(part: str, whole: str) -> pl.Expr:
        return pl.when(pl.col(whole) > 0).then(pl.col(part) / pl.col(whole))

    return totals.with_columns(
        cost_usd=pl.when(pl.col("unpriced_requests") == 0).then("priced_cost_usd"),
        cache_hit_rate=ratio("cache_read_tokens", "prompt_tokens"),
        prefix_stability=ratio("stable_prefix_tokens", "previous_prompt_tokens"),
        missed_rate=ratio("missed_needs", "rated_needs"),
        instruction_retention=ratio("retention_sum", "retention_requests"),
    )
