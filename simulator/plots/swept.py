"""The parameters that vary among runs, and the metrics that can be drawn against them."""

import json
from collections.abc import Sequence
from typing import Any

from simulator.errors import UsageError, unknown_name
from simulator.tables.results import Results
from simulator.wording.labels import short_keys

METRICS = {
    "cost_usd": ("Cost", "usd"),
    "loss": ("Needs lost, where it acts", "share"),
    "missed_rate": ("Needs lost, in all sessions", "share"),
    "cache_hit_rate": ("Cache hit rate", "share"),
    "compactions": ("Compactions", "count"),
    "prefix_stability": ("Prefix stability", "share"),
    "instruction_retention": ("User's lines kept", "share"),
    "wait_s": ("Time spent waiting", "seconds"),
}

Row = dict[str, Any]


def swept_values(results: Results) -> dict[str, list[Any]]:
    """The values of each parameter that has several. The longest numeric axis comes first."""
    values: dict[str, list[Any]] = {}
    for changes in results.runs["changes"]:
        for key, value in json.loads(changes).items():
            if value not in values.setdefault(key, []):
                values[key].append(value)
    swept = [(key, listed) for key, listed in values.items() if len(listed) > 1]
    return dict(sorted(swept, key=lambda item: (not is_numeric(item[1]), -len(item[1]))))


def changes_of(results: Results) -> dict[str, dict[str, Any]]:
    return {run_id: json.loads(text) for run_id, text in results.runs.select("run_id", "changes").iter_rows()}


def is_numeric(values: Sequence[Any]) -> bool:
    return all(type(value) in (int, float) for value in values)


def find_parameter(results: Results, name: str | None) -> tuple[str, list[Any]]:
    swept = swept_values(results)
    if not swept:
        raise UsageError("No parameter varies in these results; make them with simulator.sweep(corpus, vary={...}).")
    names = {short: key for key, short in short_keys(swept).items()}
    key = next(iter(swept)) if name is None else names.get(name, name)
    if key not in swept:
        raise unknown_name("swept parameter", key, swept)
    return key, sorted(swept[key]) if is_numeric(swept[key]) else swept[key]


def drawable_metrics(metrics: list[str], rows: list[Row]) -> list[str]:
    for metric in metrics:
        if metric not in METRICS:
            raise unknown_name("metric", metric, METRICS)
    if drawable := [metric for metric in metrics if any(row[metric] is not None for row in rows)]:
        return drawable
    raise UsageError(f"These results have no value for {' or '.join(metrics) or 'an empty list of metrics'}.")
