"""Bringing results that an earlier release wrote up to today's columns. What they stored is never changed.

Format 1 was written under two definitions of a need. Tables of the first definition have no `rated_needs`.
"""

import json
from collections.abc import Mapping

import polars as pl
from msgspec import NODEFAULT, Struct
from msgspec.structs import fields

from simulator.core.host import Action
from simulator.replay.rows import NeedRow, RequestRow
from simulator.tables.columns import SessionRow, schema_of

NEEDS_VERSION = 2
"""Raised whenever needs are redefined. Runs of different versions are never ranked together."""
_ROW_TYPES: dict[str, type[Struct]] = {
    "sessions": SessionRow,
    "requests": RequestRow,
    "compactions": Action,
    "needs": NeedRow,
}
_FIRST_ADVICE_FIELDS = ("sessions", "bill_usd", "unpriced_requests", "max_missed", "by", "breakdown", "notes", "text")
_TOTALS = {
    "rated_needs": pl.col("needs"),  # Under the first definition, every need counted towards `missed_rate`.
    "history_tokens": pl.col("prompt_tokens"),  # It only has to differ between runs that sent another history.
}
_FROM_STORED_COLUMNS: dict[str, dict[str, pl.Expr]] = {
    "runs": _TOTALS,
    "sessions": _TOTALS | {"is_export": pl.col("format") == "export"},
    # The first release carried no unexplained misses, so all its predictions were blind.
    "requests": {"blind_cache_read_tokens": pl.col("cache_read_tokens"), "blind_cost_usd": pl.col("cost_usd")},
    "calibration": {"close_share": pl.lit(None, pl.Float64), "session_error": pl.lit(None, pl.Float64)},
}


def migrated(tables: Mapping[str, pl.LazyFrame]) -> dict[str, pl.LazyFrame]:
    """The tables, with each missing column worked out from the stored ones, or else given its row's default."""
    needs_version = NEEDS_VERSION if "rated_needs" in tables["runs"].collect_schema() else 1
    completed = {}
    for name, table in tables.items():
        columns = _defaults(name) | _FROM_STORED_COLUMNS.get(name, {})
        if name == "runs":
            columns["needs_version"] = pl.lit(needs_version, pl.Int64)
        stored = table.collect_schema()
        completed[name] = table.with_columns(**{key: value for key, value in columns.items() if key not in stored})
    if "advice" in completed:
        stored_advice = completed["advice"].collect()["json"]
        completed["advice"] = pl.LazyFrame({"json": list(map(_advice, stored_advice))})
    return completed


def _advice(text: str) -> str:
    """The first advice followed other rules, so its answer is kept as the text that was printed, with its totals."""
    try:
        stored = json.loads(text)
        if "format_version" in stored:
            return text
        return json.dumps({"format_version": 1} | {name: stored[name] for name in _FIRST_ADVICE_FIELDS})
    except (ValueError, KeyError, TypeError):
        return text  # Whoever decodes it reports the damage.


def _defaults(table: str) -> dict[str, pl.Expr]:
    if (row_type := _ROW_TYPES.get(table)) is None:
        return {}
    schema = schema_of(row_type)
    return {one.name: pl.lit(one.default, schema[one.name]) for one in fields(row_type) if one.default is not NODEFAULT}
