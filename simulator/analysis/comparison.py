"""Configurations side by side: differences from a baseline, flags, and the Pareto front."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from simulator.analysis.bootstrap import Matrix, divide, estimate, resampled_sums
from simulator.errors import unknown_name
from simulator.running.results import Results

# Each metric is a sum over sessions, or the ratio of two.
METRICS = {
    "cost_usd": ("priced_cost_usd", None),
    "cache_hit_rate": ("cache_read_tokens", "prompt_tokens"),
    "prefix_stability": ("stable_prefix_tokens", "previous_prompt_tokens"),
    "compactions": ("compactions", None),
    "missed_rate": ("missed_needs", "needs"),
    "instruction_retention": ("retention_sum", "retention_requests"),
    "wait_s": ("wait_s", None),
}
_SUMS = tuple(dict.fromkeys([name for pair in METRICS.values() for name in pair if name] + ["overflows", "breakers"]))


class SessionMatrix:
    """The sums of every session that all runs share, as `values[session, run, sum]`."""

    def __init__(self, results: Results, baseline: str | None = None) -> None:
        self.runs = results.runs.to_dicts()
        self.baseline = find_baseline(self.runs, baseline)
        self.reference = next((n for n, run in enumerate(self.runs) if run["label"] == "default"), self.baseline)
        """The run whose overflows and open breakers the others must not exceed."""
        shared = results.sessions.filter(pl.len().over("session_id") == len(self.runs)).sort("session_id")
        by_run = shared.partition_by("run_id", as_dict=True)
        frames = [by_run.get((run["run_id"],), shared) for run in self.runs]
        self.values: Matrix = np.stack([frame.select(_SUMS).to_numpy().astype(np.float64) for frame in frames], axis=1)
        self.windows = frames[self.baseline]["window_tokens"].to_numpy()

    def groups(self) -> list[tuple[int | None, Matrix]]:
        """All sessions, then those of each window that the baseline used, if there are several."""
        windows = sorted(set(self.windows.tolist()))
        by_window = [(window, self.values[self.windows == window]) for window in windows] if len(windows) > 1 else []
        return [(None, self.values), *by_window]

    def flagged(self, values: Matrix) -> list[bool]:
        failures = values[:, :, [_SUMS.index("overflows"), _SUMS.index("breakers")]].sum(axis=0)
        return [bool(worse) for worse in (failures > failures[self.reference]).any(axis=1)]

    def affected(self, values: Matrix) -> list[int]:
        """For each run, how many sessions differ from the baseline."""
        return [int(count) for count in (values != values[:, [self.baseline]]).any(axis=2).sum(axis=0)]


def metric(sums: Matrix, name: str) -> Matrix:
    """A metric from an array whose last axis holds the sums."""
    part, whole = METRICS[name]
    values = sums[..., _SUMS.index(part)]
    return values if whole is None else divide(values, sums[..., _SUMS.index(whole)])


def find_baseline(runs: Sequence[dict[str, Any]], wanted: str | None) -> int:
    """The position of the run with this id or label; by default of `default`, else of the first."""
    for position, run in enumerate(runs):
        if (wanted or "default") in (run["run_id"], run["label"]):
            return position
    if wanted is not None:
        raise unknown_name("baseline", wanted, [run["label"] for run in runs])
    return 0


def baseline_id(results: Results) -> str:
    """The run that a sweep was measured from; otherwise `default`, or else the first."""
    runs = results.runs.to_dicts()
    stored = results.table("comparison").filter("baseline")["run_id"] if "comparison" in results.table_names else ()
    return str(runs[find_baseline(runs, next(iter(stored), None))]["run_id"])


def comparison_of(results: Results) -> pl.DataFrame:
    """The stored comparison, if it is of exactly these runs; otherwise a new one."""
    if "comparison" in results.table_names:
        stored = results.table("comparison")
        overall = stored.filter(pl.col("window_tokens").is_null())
        if overall["baseline"].sum() == 1 and overall.height == results.runs.height:
            return stored
    return compare(results, baseline_id(results), seed=json.loads(results.runs["settings"][0])["seed"])


def compare(results: Results, baseline: str | None = None, *, seed: int = 0) -> pl.DataFrame:
    """One row for each run, over all sessions (`window_tokens` is null) and for each window.

    Every metric M has `M_low` and `M_high`, and the paired `M_diff`, `M_diff_low` and `M_diff_high` against the
    baseline: 95% bootstrap intervals over sessions. Each changed parameter gets a column under its dotted name.
    """
    matrix = SessionMatrix(results, baseline)
    rows = []
    for window_tokens, values in matrix.groups():
        if not len(values):
            continue
        sums = resampled_sums(values, seed)
        samples = {name: metric(sums, name) for name in METRICS}
        flagged, affected = matrix.flagged(values), matrix.affected(values)
        group = []
        for position, run in enumerate(matrix.runs):
            row = {
                **{name: run[name] for name in ("run_id", "strategy", "label")},
                "window_tokens": window_tokens,
                "sessions": len(values),
                "affected_sessions": affected[position],
                "baseline": position == matrix.baseline,
                "flagged": flagged[position],
                "sees_future": run["sees_future"],
                **{
                    name: int(sums[0, position, _SUMS.index(name)])
                    for name in ("needs", "missed_needs", "overflows", "breakers")
                },
            }
            for name, sample in samples.items():
                row |= _interval(name, sample[:, position])
                row |= _interval(f"{name}_diff", sample[:, position] - sample[:, matrix.baseline])
            cost = samples["cost_usd"]
            row |= _interval("cost_ratio", divide(cost[:, position], cost[:, matrix.baseline]))
            if not run["priced_cost_usd"] and run["unpriced_requests"]:
                row |= {name: None for name in row if name.startswith("cost_")}
            group.append(row | json.loads(run["changes"]))
        rows += _with_pareto(group)
    floats = {name: pl.Float64 for name in (rows[0] if rows else ()) if name.startswith((*METRICS, "cost_ratio"))}
    return pl.DataFrame(
        rows, schema_overrides={"window_tokens": pl.Int64, **floats}, infer_schema_length=None, strict=False
    )


def _interval(name: str, samples: Matrix) -> dict[str, float | None]:
    return dict(zip((name, f"{name}_low", f"{name}_high"), estimate(samples), strict=True))


def _with_pareto(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """On the front: usable, and no other usable run is as good on cost and missed needs and better on one."""
    points = [
        None
        if row["flagged"] or row["sees_future"] or row["cost_usd"] is None
        else (row["cost_usd"], row["missed_needs"])
        for row in rows
    ]
    for row, point in zip(rows, points, strict=True):
        row["pareto"] = point is not None and not any(
            other and other != point and other[0] <= point[0] and other[1] <= point[1] for other in points
        )
    return rows
