"""What a report is about: the runs, their comparison, and the one that the finding names."""

import json
from typing import Any

import polars as pl

from simulator.analysis.advice import advice_of
from simulator.analysis.comparison import comparison_of, is_one_sweep
from simulator.analysis.recommendation import choice_of, choice_tables
from simulator.analysis.spending import spending
from simulator.errors import UsageError
from simulator.plots.selection import costliest_sessions
from simulator.tables.results import Results
from simulator.wording.labels import plain_labels
from simulator.wording.plain import TITLES

Row = dict[str, Any]


class ReportData:
    """Whatever describes one run only, such as the costliest sessions, describes the baseline."""

    def __init__(self, results: Results, max_missed: float | None = None) -> None:
        if not isinstance(results, Results):
            raise UsageError(f"A report takes what run, sweep or Results.read returns, not a {type(results).__name__}.")
        self.advice, self.is_sweep = advice_of(results), is_one_sweep(results)
        self.is_comparison = results.runs.height > 1 and self.advice is None
        self.choice = choice_of(results, max_missed) if self.is_comparison else None
        is_stored = self.is_sweep and "trials" in results.table_names
        self.has_every_check = is_stored and max_missed in (None, results.table("recommendations")["max_missed"][0])
        # The plots find the page's names, comparison and choice in the results.
        self.results = results = results.with_tables(
            runs=results.runs.with_columns(title=pl.col("strategy").replace(TITLES)),
            comparison=comparison_of(results),
            **choice_tables(self.choice, "") if self.choice else {},
        )
        self.runs = results.runs.to_dicts()
        self.settings: dict[str, Row] = {run["run_id"]: json.loads(run["settings"]) for run in self.runs}
        self.names = plain_labels(self.runs)
        self._comparison = results.table("comparison").to_dicts()
        self.baseline = next(row for row in self.compared() if row["baseline"])
        self.baseline_id: str = self.baseline["run_id"]
        self.baseline_name = self.names[self.baseline_id]
        self.totals = next(run for run in self.runs if run["run_id"] == self.baseline_id)
        self.sessions = costliest_sessions(results, self.baseline_id)
        self.spending = spending(results, self.baseline_id)

    @property
    def has_own_prices(self) -> bool:
        return any(own["prices"] for own in self.settings.values())

    def compared(self, window_tokens: int | None = None) -> list[Row]:
        """The rows of the comparison for all sessions, or for one of several windows."""
        return [row for row in self._comparison if row["window_tokens"] == window_tokens]

    def foremost(self, count: int) -> list[Row]:
        """Where not all runs fit: the baseline, those that the advice names, hindsight, the front, the cheapest."""
        named = (self.choice.best, self.choice.beyond_limit) if self.choice else (None, None)

        def rank(row: Row) -> tuple[bool, ...]:
            is_named = (trial is not None and trial.run_id == row["run_id"] for trial in named)
            return row["baseline"], *is_named, row["strategy"] == "hindsight", row["pareto"]

        return sorted(sorted(self.compared(), key=by_cost), key=rank, reverse=True)[:count]


def by_cost(row: Row) -> tuple[bool, float]:
    return row["cost_usd"] is None, row["cost_usd"] or 0.0
