"""What a report is about: the runs, their comparison, and the one that the finding names."""

import json
from typing import Any

from simulator.analysis.advice import advice_of
from simulator.analysis.comparison import comparison_of
from simulator.analysis.recommendation import choice_of
from simulator.analysis.spending import spending
from simulator.errors import UsageError
from simulator.plots.selection import costliest_sessions
from simulator.tables.results import Results
from simulator.wording.labels import full_labels

Row = dict[str, Any]


class ReportData:
    """Whatever describes one run only, such as the costliest sessions, describes the baseline."""

    def __init__(self, results: Results) -> None:
        if not isinstance(results, Results):
            raise UsageError(f"A report takes what run, sweep or Results.read returns, not a {type(results).__name__}.")
        self.results, self.advice = results, advice_of(results)
        self.runs = results.runs.to_dicts()
        self.settings: dict[str, Row] = {run["run_id"]: json.loads(run["settings"]) for run in self.runs}
        self.names = full_labels(self.runs)
        self._comparison = comparison_of(results).to_dicts()
        self.baseline = next(row for row in self.compared() if row["baseline"])
        self.baseline_id: str = self.baseline["run_id"]
        self.baseline_name = self.names[self.baseline_id]
        self.totals = next(run for run in self.runs if run["run_id"] == self.baseline_id)
        self.sessions = costliest_sessions(results, self.baseline_id)
        self.spending = spending(results, self.baseline_id)
        self.is_comparison = len(self.runs) > 1 and self.advice is None
        self.choice = choice_of(results) if self.is_comparison else None

    def compared(self, window_tokens: int | None = None) -> list[Row]:
        """The rows of the comparison for all sessions, or for one of several windows."""
        return [row for row in self._comparison if row["window_tokens"] == window_tokens]

    def foremost(self, count: int, window_tokens: int | None = None) -> list[Row]:
        """Where not all runs fit: the baseline, those that the advice names, hindsight, the front, the cheapest."""
        advised = (
            {trial.run_id for trial in (self.choice.best, self.choice.beyond_limit) if trial} if self.choice else ()
        )

        def rank(row: Row) -> tuple[bool, ...]:
            return row["baseline"], row["run_id"] in advised, row["strategy"] == "hindsight", row["pareto"]

        return sorted(sorted(self.compared(window_tokens), key=by_cost), key=rank, reverse=True)[:count]


def by_cost(row: Row) -> tuple[bool, float]:
    return row["cost_usd"] is None, row["cost_usd"] or 0.0
