"""Configurations side by side: differences from a baseline, flags, and the Pareto front."""

import json
from typing import Any

import polars as pl

from simulator.analysis.bootstrap import Matrix, divide, estimate, resampled_sums
from simulator.analysis.loss import changed_by_run, resampled_rates_in
from simulator.analysis.matrix import COUNTS, METRICS, SessionMatrix, column, metric
from simulator.analysis.standing import Standing, flagged, known_costs, standings
from simulator.tables.results import Results

_FLOATS = [
    name + end
    for name in (*METRICS, *(f"{name}_diff" for name in METRICS), "cost_ratio", "regret", "loss")
    for end in ("", "_low", "_high")
]


def is_one_sweep(results: Results) -> bool:
    """Whether the stored comparison is of exactly these runs, and not of some more or fewer."""
    if "comparison" not in results.table_names:
        return False
    overall = results.table("comparison").filter(pl.col("window_tokens").is_null())
    counts = {overall.height, results.runs.height, *overall["compared_runs"]}
    return overall["baseline"].sum() == 1 and len(counts) == 1


def comparison_of(results: Results) -> pl.DataFrame:
    """A sweep's stored comparison; for other results, and for a sweep from before the column `loss`, a new one."""
    if is_one_sweep(results) and results.table("comparison").get_column("loss", default=None) is not None:
        return results.table("comparison")
    return compare(results, seed=json.loads(results.runs["settings"][0])["seed"])


def compare(results: Results, baseline: str | None = None, *, seed: int = 0) -> pl.DataFrame:
    """One row for each run, over all sessions (`window_tokens` is null) and for each window.

    Every metric M has `M_low` and `M_high`, and the paired `M_diff`, `M_diff_low` and `M_diff_high` against the
    baseline: 95% bootstrap intervals over sessions. `regret` is the share by which a run costs more than `hindsight`.
    `loss` is the share of needs lost in the `changed_sessions`, or in all sessions if a run changes no history.
    Each changed parameter gets a column under its dotted name.
    """
    matrix = SessionMatrix(results, baseline)
    changes = _as_columns([json.loads(run["changes"]) for run in matrix.runs])
    rows = []
    for window_tokens, values in [(None, matrix.values), *(matrix.by_window() if len({*matrix.windows}) > 1 else ())]:
        sums = resampled_sums(values, seed)
        costs = known_costs(values, sums)
        samples = {}
        for name in METRICS:
            samples[name] = costs if name == "cost_usd" else metric(sums, name)
            samples[f"{name}_diff"] = samples[name] - samples[name][:, [matrix.baseline]]
        samples |= {"cost_ratio": divide(costs, costs[:, [matrix.baseline]]), "regret": matrix.regrets(costs)}
        changed = changed_by_run(values, values[:, list(map(matrix.without_change, range(len(matrix.runs))))])
        samples["loss"] = resampled_rates_in(values, changed | ~changed.any(axis=0), seed)
        flags, affected = flagged(matrix, values), matrix.affected(values)
        group = []
        for position, run in enumerate(matrix.runs):
            row = {
                **{name: run[name] for name in ("run_id", "strategy", "label")},
                "window_tokens": window_tokens,
                "compared_runs": len(matrix.runs),
                "sessions": len(values),
                "affected_sessions": affected[position],
                "changed_sessions": int(changed[:, position].sum()),
                "baseline": position == matrix.baseline,
                "flagged": flags[position],
                "sees_future": run["sees_future"],
                **{name: int(column(sums, name)[0, position]) for name in COUNTS},
            }
            for name, sample in samples.items():
                row |= _interval(name, sample[:, position])
            group.append(row | {key: value for key, value in changes[position].items() if key not in row})
        rows += _with_pareto(group, standings(matrix, values))
    types = {"window_tokens": pl.Int64, **dict.fromkeys(_FLOATS, pl.Float64)}
    return pl.DataFrame(rows, schema_overrides=types, infer_schema_length=None, strict=False)


def _as_columns(changes: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """A list or a mapping becomes JSON text, so that any values can share a column."""
    return [
        {key: json.dumps(value) if isinstance(value, list | dict) else value for key, value in own.items()}
        for own in changes
    ]


def _interval(name: str, samples: Matrix) -> dict[str, float | None]:
    return dict(zip((name, f"{name}_low", f"{name}_high"), estimate(samples), strict=True))


def _with_pareto(rows: list[dict[str, Any]], found: list[Standing]) -> list[dict[str, Any]]:
    """On the front: usable, and no other usable run is as good on cost and loss and better on one."""
    points = [
        (row["cost_usd"], row["loss"] or 0) if standing is Standing.RANKED and row["cost_usd"] is not None else None
        for row, standing in zip(rows, found, strict=True)
    ]
    for row, point in zip(rows, points, strict=True):
        row["pareto"] = point is not None and not any(
            other and other != point and other[0] <= point[0] and other[1] <= point[1] for other in points
        )
    return rows
