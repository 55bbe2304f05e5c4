"""One side of a comparison: a run reduced to what the gate judges."""

import json
from typing import Any

import msgspec
import polars as pl

from simulator.gating.metrics import SessionSums
from simulator.providers.prices import Rates
from simulator.tables.results import Results

# The rates stand for the prices, and the cache models' own defaults belong to the tool's version.
_NOT_COMPARED = ("price_date", "prices", "rates", "caches")
_DECIMALS = 6
VERSION = 2


class MeasuredSide(msgspec.Struct, frozen=True):
    tool_version: str
    strategy: str
    params: dict[str, Any]
    settings: dict[str, Any]
    rates: dict[str, Rates]
    sessions: dict[str, SessionSums]
    version: int = VERSION
    """Of the baseline's format, and of the metrics' definitions."""


def measure(results: Results) -> MeasuredSide:
    """Of the first run."""
    run = results.runs.row(0, named=True)
    settings = json.loads(run["settings"])
    turns = results.scan("requests").filter(run_id=run["run_id"], kind="turn").group_by("session_id").len("turns")
    rows = (
        results.sessions.filter(run_id=run["run_id"])
        .join(turns.collect(), on="session_id", how="left")
        .with_columns(pl.col("cost_usd", "retention_sum").round(_DECIMALS), pl.col("turns").fill_null(0))
        .select("session_id", *SessionSums.__struct_fields__)
        .sort("session_id")
    )
    return MeasuredSide(
        run["tool_version"],
        run["strategy"],
        json.loads(run["params"]),
        compared_settings(settings),
        {model: msgspec.convert(rates, Rates) for model, rates in settings["rates"].items() if rates},
        {session_id: SessionSums(*sums) for session_id, *sums in rows.iter_rows()},
    )


def compared_settings(settings: dict[str, Any]) -> dict[str, Any]:
    """The settings that both sides must share, by dotted name."""
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        if key not in _NOT_COMPARED:
            flat |= {f"{key}.{name}": item for name, item in value.items()} if isinstance(value, dict) else {key: value}
    return flat


def differences(before: dict[str, Any], after: dict[str, Any]) -> dict[str, tuple[Any, Any]]:
    """The keys whose values differ, with both values."""
    pairs = {key: (before.get(key), after.get(key)) for key in sorted(before.keys() | after.keys())}
    return {key: (old, new) for key, (old, new) in pairs.items() if old != new}


def session_changes(before: MeasuredSide, after: MeasuredSide) -> tuple[list[str], list[str], list[str]]:
    """The sessions that were added, are missing, and were altered."""
    old, new = before.sessions, after.sessions
    altered = [
        key for key in old if key in new and (old[key].digest, old[key].turns) != (new[key].digest, new[key].turns)
    ]
    return [key for key in new if key not in old], [key for key in old if key not in new], altered
