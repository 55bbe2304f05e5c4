"""Billing each request to one session, however many files repeat it."""

import polars as pl

STEP_KEY = ["session", "agent_id", "index"]


def unbilled_steps(claims: pl.LazyFrame, sessions: pl.DataFrame) -> pl.DataFrame:
    """The steps whose rows must go: inherited ones, and copies of a request that another step owns.

    The owner is the session that does not call it a copy, then an original before an export, then the one that ended
    first, as a parent ends before its continuation. Among snapshots of one session it is the longest, and then the one
    that records most. No rule looks at the order of files.
    """
    details = claims.group_by("session").agg(pl.col("detail").sum()).collect()
    fullest = -pl.col("steps"), -pl.col("detail")
    ranks = (
        sessions.join(details, on="session")
        .with_columns(pl.col("ended_at_s").max().over("session_id"))
        .sort("is_export", "ended_at_s", "session_id", *fullest, "digest", "source", "session", nulls_last=True)
        .select("session", rank=pl.int_range(pl.len()))
    )
    contested = claims.group_by("request").len().filter(pl.col("len") > 1).select("request")
    losers = (
        claims.join(contested, on="request", how="semi")
        .join(ranks.lazy(), on="session")
        .sort("inherited", "copied", "rank", "agent_id", "index")
        .filter(~pl.col("request").is_first_distinct())
    )
    unowned = claims.filter(pl.col("inherited") | pl.col("session").is_in(_repeated_telemetry(sessions)))
    unbilled = pl.concat([losers.select(STEP_KEY), unowned.select(STEP_KEY)]).unique()
    # Whatever follows a conversation's last request has no turn of its own, and goes with that request.
    last_steps = claims.group_by("session", "agent_id").agg(pl.col("index").max())
    endings = unbilled.join(last_steps, on=STEP_KEY, how="semi", nulls_equal=True).with_columns(pl.col("index") + 1)
    return pl.concat([unbilled, endings]).collect(engine="streaming")


def _repeated_telemetry(sessions: pl.DataFrame) -> list[int]:
    """Telemetry names a request by another id than the transcript does, so it gives way by the id of its session."""
    is_telemetry = pl.col("format") == "otlp"
    transcribed = sessions.filter(~is_telemetry, pl.col("client").is_not_null())["session_id"].to_list()
    own_id = pl.col("session_id").str.split("/").list.first()  # A subagent's name follows its session's.
    return sessions.filter(is_telemetry, own_id.is_in(transcribed))["session"].to_list() if transcribed else []


def name_sessions(sessions: pl.DataFrame) -> pl.DataFrame:
    """Make `session_id` unique: different sessions that share one get `~2`, `~3` and so on."""
    ordered = sessions.sort("session_id", -pl.col("steps"), "digest", "source", "session")
    nth = pl.int_range(1, pl.len() + 1).over("session_id")
    unique_id = pl.when(nth == 1).then("session_id").otherwise(pl.format("{}~{}", "session_id", nth))
    return ordered.with_columns(session_id=unique_id)
