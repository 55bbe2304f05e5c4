"""The columns of the `sessions` table that describe a session, and how a row's fields become columns."""

from functools import cache
from typing import Any, get_args, get_type_hints

import polars as pl
from msgspec import Struct

_DTYPES = {int: pl.Int64, float: pl.Float64, str: pl.String, bool: pl.Boolean}


class SessionRow(Struct, gc=False):
    """What is true of a session under every configuration."""

    session_id: str
    source: str
    format: str
    digest: str
    started_at_s: float | None
    ended_at_s: float | None
    estimated: bool
    steps: int
    client: str | None = None
    project: str | None = None
    window_is_guess: bool = False
    logged_cost_usd: float | None = None
    notes: str | None = None
    """One on each line."""
    is_export: bool = False


@cache
def schema_of(row_type: type) -> dict[str, Any]:
    """The columns that a struct's fields stand for."""
    return {name: _DTYPES[(get_args(hint) or (hint,))[0]] for name, hint in get_type_hints(row_type).items()}
