"""Configurations side by side: differences from a baseline, flags, and the Pareto front."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import polars as pl

from simulator.analysis.bootstrap import Matrix, divide, estimate, resampled_sums
from simulator.errors import UsageError, unknown_name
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
_COUNTS = ("needs", "missed_needs", "overflows", "breakers", "unpriced_requests")
_SUMS = tuple(dict.fromkeys([*(name for pair in METRICS.values() for name in pair if name), *_COUNTS]))
_FLOATS = [
    name + end
    for name in (*METRICS, *(f"{name}_diff" for name in METRICS), "cost_ratio", "regret")
    for end in ("", "_low", "_high")
]


class SessionMatrix:
    """The sums of every session that all runs share, as `values[session, run, sum]`."""

    def __init__(self, results: Results, baseline: str | None = None) -> None:
        self.runs = results.runs.to_dicts()
        self.baseline = find_baseline(self.runs, baseline)
        self.reference = find_reference(self.runs, self.baseline)
        """The run whose overflows and open breakers the others must not exceed."""
        # In results from several folders, a session may have grown between the runs.
        shared = (
            results.sessions.select("run_id", "session_id", "digest", "window_tokens", *_SUMS)
            .filter(pl.len().over("session_id", "digest") == len(self.runs))
            .sort("session_id")
        )
        if shared.is_empty():
            raise UsageError("These runs have no session in common, so they cannot be compared.")
        by_run = shared.partition_by("run_id", as_dict=True)
        frames = [by_run[run["run_id"],] for run in self.runs]
        self.values: Matrix = np.empty((frames[0].height, len(frames), len(_SUMS)))
        for position, frame in enumerate(frames):
            self.values[:, position] = frame.select(_SUMS).to_numpy()
        self.windows = frames[self.baseline]["window_tokens"].to_numpy()

    def by_window(self) -> Iterator[tuple[int, Matrix]]:
        """The sessions of each window that the baseline used."""
        for window_tokens in np.unique(self.windows).tolist():
            yield window_tokens, self.values[self.windows == window_tokens]

    def groups(self) -> Iterator[tuple[int | None, Matrix]]:
        """All sessions, then those of each window, if there are several."""
        yield None, self.values
        if (self.windows != self.windows[0]).any():
            yield from self.by_window()

    def flagged(self, values: Matrix) -> list[bool]:
        """More overflows or open breakers than the reference, in these sessions or in all."""
        failures = np.array([total(some, name) for some in (values, self.values) for name in ("overflows", "breakers")])
        return [bool((own > failures[:, self.reference]).any()) for own in failures.T]

    def priced(self, values: Matrix) -> list[bool]:
        """Whether each run has a cost. One that leaves out more than the baseline does would only look cheap."""
        has_gap = values[:, :, _SUMS.index("unpriced_requests")] > 0
        has_own_gap = (has_gap & ~has_gap[:, [self.baseline]]).any(axis=0)
        has_nothing = has_gap.any(axis=0) & (total(values, "priced_cost_usd") == 0)
        return [not unknown for unknown in has_own_gap | has_nothing]

    def affected(self, values: Matrix) -> list[int]:
        """For each run, how many sessions differ from the baseline."""
        return [int(count) for count in (values != values[:, [self.baseline]]).any(axis=2).sum(axis=0)]


def total(values: Matrix, name: str) -> Matrix:
    """One of the sums over sessions, for each run."""
    return np.asarray(values[:, :, _SUMS.index(name)].sum(axis=0))


def metric(sums: Matrix, name: str) -> Matrix:
    """A metric from an array whose last axis holds the sums."""
    part, whole = METRICS[name]
    values = sums[..., _SUMS.index(part)]
    return values if whole is None else divide(values, sums[..., _SUMS.index(whole)])


def find_baseline(runs: Sequence[dict[str, Any]], wanted: str | None) -> int:
    """The position of the run with this id, label or strategy; by default of `default`, else of the first."""
    for column in ("run_id", "label", "strategy"):
        for position, run in enumerate(runs):
            if run[column] == (wanted or "default"):
                return position
    if wanted is not None:
        raise unknown_name("baseline", wanted, [run["label"] for run in runs])
    return 0


def find_reference(runs: Sequence[dict[str, Any]], baseline: int) -> int:
    """The position of the run that flags are judged against: plain `default` if it is there, else the baseline."""
    return next((position for position, run in enumerate(runs) if run["label"] == "default"), baseline)


def find_yardsticks(runs: Sequence[dict[str, Any]]) -> list[int | None]:
    """For each other run, the position of the cheapest `hindsight` under the same settings."""
    # The rates and caches that a run used follow from its other settings.
    settings = [json.loads(run["settings"]) | {"rates": None, "caches": None} for run in runs]
    seers = [position for position, run in enumerate(runs) if run["strategy"] == "hindsight"]
    seers.sort(key=lambda position: runs[position]["priced_cost_usd"])
    found = [next((seer for seer in seers if settings[seer] == own), None) for own in settings]
    return [None if yardstick == position else yardstick for position, yardstick in enumerate(found)]


def flag_note(results: Results) -> str:
    runs = results.runs.to_dicts()
    reference = runs[find_reference(runs, find_baseline(runs, baseline_id(results)))]
    return f"more overflows or open breakers than {reference['label']}, so it is never recommended."


def baseline_id(results: Results) -> str:
    """The run that a sweep was measured from; otherwise `default`, or else the first."""
    runs = results.runs.to_dicts()
    stored = results.table("comparison").filter("baseline")["run_id"] if "comparison" in results.table_names else ()
    return str(runs[find_baseline(runs, next(iter(stored), None))]["run_id"])


def is_one_sweep(results: Results) -> bool:
    """Whether the stored comparison is of exactly these runs, and not of some more or fewer."""
    if "comparison" not in results.table_names:
        return False
    overall = results.table("comparison").filter(pl.col("window_tokens").is_null())
    counts = {overall.height, results.runs.height, *overall["compared_runs"]}
    return overall["baseline"].sum() == 1 and len(counts) == 1


def seed_of(results: Results) -> int:
    return int(json.loads(results.runs["settings"][0])["seed"])


def comparison_of(results: Results) -> pl.DataFrame:
    """A sweep's stored comparison; for other results, a new one."""
    if is_one_sweep(results):
        return results.table("comparison")
    return compare(results, baseline_id(results), seed=seed_of(results))


def compare(results: Results, baseline: str | None = None, *, seed: int = 0) -> pl.DataFrame:
    """One row for each run, over all sessions (`window_tokens` is null) and for each window.

    Every metric M has `M_low` and `M_high`, and the paired `M_diff`, `M_diff_low` and `M_diff_high` against the
    baseline: 95% bootstrap intervals over sessions. `regret` is the share by which a run costs more than `hindsight`.
    Each changed parameter gets a column under its dotted name.
    """
    matrix = SessionMatrix(results, baseline)
    changes = _as_columns([json.loads(run["changes"]) for run in matrix.runs])
    yardsticks = find_yardsticks(matrix.runs)
    rows = []
    for window_tokens, values in matrix.groups():
        sums = resampled_sums(values, seed)
        samples = {name: metric(sums, name) for name in METRICS}
        flagged, priced, affected = matrix.flagged(values), matrix.priced(values), matrix.affected(values)
        group = []
        for position, run in enumerate(matrix.runs):
            row = {
                **{name: run[name] for name in ("run_id", "strategy", "label")},
                "window_tokens": window_tokens,
                "compared_runs": len(matrix.runs),
                "sessions": len(values),
                "affected_sessions": affected[position],
                "baseline": position == matrix.baseline,
                "flagged": flagged[position],
                "sees_future": run["sees_future"],
                **{name: int(sums[0, position, _SUMS.index(name)]) for name in _COUNTS},
            }
            for name, sample in samples.items():
                row |= _interval(name, sample[:, position])
                row |= _interval(f"{name}_diff", sample[:, position] - sample[:, matrix.baseline])
            cost = samples["cost_usd"]
            row |= _interval("cost_ratio", divide(cost[:, position], cost[:, matrix.baseline]))
            yardstick = yardsticks[position]
            best = cost[:, yardstick] if yardstick is not None and priced[yardstick] else np.zeros(len(cost))
            row |= _interval("regret", divide(cost[:, position], best) - 1)
            if not priced[position]:
                row |= {name: None for name in row if name.startswith(("cost_", "regret"))}
            group.append(row | {key: value for key, value in changes[position].items() if key not in row})
        rows += _with_pareto(group)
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
