"""The totals of several runs on the same sessions, as one array."""

import json
from collections.abc import Iterator

import numpy as np
import polars as pl

from simulator.analysis.bootstrap import Matrix, divide
from simulator.errors import UsageError, unknown_name
from simulator.tables.results import Results

# Each metric is a sum over sessions, or the ratio of two.
METRICS = {
    "cost_usd": ("priced_cost_usd", None),
    "cache_hit_rate": ("cache_read_tokens", "prompt_tokens"),
    "prefix_stability": ("stable_prefix_tokens", "previous_prompt_tokens"),
    "compactions": ("compactions", None),
    "missed_rate": ("missed_needs", "rated_needs"),
    "instruction_retention": ("retention_sum", "retention_requests"),
    "wait_s": ("wait_s", None),
}
COUNTS = ("needs", "missed_needs", "overflows", "breakers", "unpriced_requests")
SUMS = tuple(dict.fromkeys([*(name for pair in METRICS.values() for name in pair if name), *COUNTS, "history_tokens"]))


class SessionMatrix:
    """The sums of every session that all runs share, as `values[session, run, sum]`."""

    def __init__(self, results: Results, baseline: str | None = None) -> None:
        results.refuse_mixed_definitions()
        self.runs = results.runs.to_dicts()
        self.baseline = find_baseline(results, baseline)
        self.seed = int(json.loads(self.runs[self.baseline]["settings"])["seed"])
        # In results from several folders, a session may have grown between the runs.
        shared = (
            results.sessions.select("run_id", "session_id", "digest", "window_tokens", *SUMS)
            .filter(pl.len().over("session_id", "digest") == len(self.runs))
            .sort("session_id")
        )
        if shared.is_empty():
            raise UsageError("These runs have no session in common, so they cannot be compared.")
        by_run = shared.partition_by("run_id", as_dict=True)
        frames = [by_run[run["run_id"],] for run in self.runs]
        self.values: Matrix = np.stack([frame.select(SUMS).to_numpy() for frame in frames], axis=1, dtype=float)
        self.windows = frames[self.baseline]["window_tokens"].to_numpy()

    def without_change(self, position: int) -> int:
        """The run that shows which sessions this one changes: the baseline, as a rule.

        `client` writes other summaries than the recording has, and no setting is to blame for that. So against
        `recorded`, a setting of `client` is compared with plain `client`.
        """
        is_simulated = self.runs[self.baseline]["label"] == "recorded" and self.runs[position]["strategy"] == "client"
        plain = (number for number, run in enumerate(self.runs) if is_simulated and run["label"] == "client")
        return next(plain, self.baseline) if is_simulated else self.baseline

    def by_window(self) -> Iterator[tuple[int, Matrix]]:
        """The sessions of each window that the baseline used."""
        for window_tokens in sorted(set(self.windows.tolist())):
            yield window_tokens, self.values[self.windows == window_tokens]

    def affected(self, values: Matrix) -> list[int]:
        """For each run, how many sessions differ from the baseline."""
        return [int(count) for count in (values != values[:, [self.baseline]]).any(axis=2).sum(axis=0)]

    def regrets(self, costs: Matrix) -> Matrix:
        """For `costs[..., run]`: the share by which each costs more than the cheapest `hindsight` of its settings."""
        # The rates and caches that a run used follow from its other settings.
        settings = [json.loads(run["settings"]) | {"rates": None, "caches": None} for run in self.runs]
        hindsight_runs = [position for position, run in enumerate(self.runs) if run["strategy"] == "hindsight"]
        hindsight_runs.sort(key=lambda position: self.runs[position]["priced_cost_usd"])
        best = np.zeros_like(costs)
        for position, own in enumerate(settings):
            cheapest = next((one for one in hindsight_runs if settings[one] == own), position)
            if cheapest != position:
                best[..., position] = costs[..., cheapest]
        return divide(costs, best) - 1


def column(values: Matrix, name: str) -> Matrix:
    """One of the sums, from an array whose last axis holds them."""
    return values[..., SUMS.index(name)]


def metric(sums: Matrix, name: str) -> Matrix:
    """A metric from an array whose last axis holds the sums."""
    part, whole = METRICS[name]
    return column(sums, part) if whole is None else divide(column(sums, part), column(sums, whole))


def find_baseline(results: Results, wanted: str | None = None) -> int:
    """The position of the run with this id, label or strategy; by default a sweep's own, `default`, or the first."""
    stored = results.table("comparison").filter("baseline")["run_id"] if "comparison" in results.table_names else ()
    name = wanted or next(iter(stored), "default")
    for names in results.runs.select("run_id", "label", "strategy"):
        if name in names:
            return names.to_list().index(name)
    if wanted is not None:
        raise unknown_name("baseline", wanted, results.runs["label"])
    return 0


def baseline_id(results: Results) -> str:
    return str(results.runs["run_id"][find_baseline(results)])
