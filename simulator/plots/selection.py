"""Finding the runs, session and rows that a figure is about."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import polars as pl

from simulator.analysis.comparison import comparison_of
from simulator.analysis.matrix import baseline_id
from simulator.errors import UsageError, unknown_name
from simulator.parameters import Positive, convert
from simulator.plots.style import shown
from simulator.tables.results import Results
from simulator.wording import units
from simulator.wording.caveats import invented_sessions, sessions_text
from simulator.wording.labels import plain_labels, short_labels, value_text

_LISTED_SESSIONS = 10


def labels_of(results: Results) -> dict[str, str]:
    """The short name of each run, by `run_id`."""
    if not isinstance(results, Results):
        raise UsageError(f"A plot takes what run, sweep or Results.read returns, not a {type(results).__name__}.")
    if results.runs.is_empty():
        raise UsageError("These results hold no run.")
    return plain_labels(results.runs.to_dicts())


def find_runs(results: Results, names: str | Iterable[str] | None) -> list[str]:
    """The `run_id` of each name, or of every run."""
    labels = labels_of(results)
    if names is None:
        return list(labels)
    ids: dict[str, str] = {}
    short = short_labels(results.runs.to_dicts()).values()
    for known in (labels, results.runs["label"], labels.values(), short, results.runs["strategy"]):
        for name, run_id in zip(known, labels, strict=True):
            ids.setdefault(name, run_id)
    wanted = [names] if isinstance(names, str) else list(names)
    for name in wanted:
        if name not in ids:
            raise unknown_name("run", str(name), labels.values())
    if not wanted:
        raise UsageError("Name at least one run.")
    return list(dict.fromkeys(ids[name] for name in wanted))


def costliest_sessions(results: Results, run_id: str) -> pl.DataFrame:
    """One run's rows of `sessions`, costliest first; without prices, largest first."""
    sessions = results.sessions.filter(pl.col("run_id") == run_id)
    return sessions.sort("priced_cost_usd", "prompt_tokens", "session_id", descending=[True, True, False])


class Replayed:
    """The main conversation of one session under one run."""

    def __init__(self, results: Results, session: str | None, run: str | None) -> None:
        labels = labels_of(results)
        self._results = results
        self.run_id = baseline_id(results) if run is None else find_runs(results, [run])[0]
        self.label = labels[self.run_id]
        sessions = costliest_sessions(results, self.run_id)
        self.totals = sessions.row(0, named=True) if session is None else _find_session(sessions, str(session))
        self.session_id: str = self.totals["session_id"]

    def rows(self, table: str, *, subagents: bool = False) -> pl.DataFrame:
        rows = self._results.scan(table).filter(run_id=self.run_id, session_id=self.session_id)
        return (rows if subagents else rows.filter(pl.col("agent_id").is_null())).collect()

    def turns(self) -> pl.DataFrame:
        """A fork's main conversation may be billed wholly to its parent, and then has none."""
        return self.rows("requests").filter(kind="turn").sort("index")

    @property
    def cost(self) -> str:
        return units.dollars(self.totals["cost_usd"])

    @property
    def session_name(self) -> str:
        is_invented = invented_sessions(
            self._results.with_tables(sessions=pl.DataFrame([self.totals], schema=self._results.sessions.schema))
        )
        return f"{'Invented session' if is_invented else 'Session'} {shown(self.session_id)}"

    @property
    def caption(self) -> str:
        return f"{self.session_name} ({shown(self.label)})"


def _find_session(sessions: pl.DataFrame, name: str) -> dict[str, Any]:
    session_id = pl.col("session_id")
    for is_meant in (session_id == name, pl.col("source") == name, session_id.str.starts_with(name)):
        found = sessions.filter(is_meant)
        if found.height == 1:
            return found.row(0, named=True)
        if found.height:
            raise UsageError(f"'{name}' names {found.height:,} sessions; give a whole session_id.")
    if sessions.height > _LISTED_SESSIONS:
        raise UsageError(f"Unknown session '{name}'; the `sessions` table lists them.")
    raise unknown_name("session", name, sessions["session_id"])


def paired_interval(row: dict[str, Any], baseline: dict[str, Any], metric: str) -> tuple[float, float]:
    """The 95% interval of a run's difference from the baseline, placed around its own value. NaN where unknown."""
    if metric == "loss":  # It is counted in other sessions than the baseline's, so it has an interval of its own.
        low, high = np.array([row["loss_low"], row["loss_high"]], dtype=float)
        return low, high
    is_cost = metric == "cost_usd"
    paired = "cost_ratio" if is_cost else f"{metric}_diff"
    base, low, high = np.array(
        [baseline[metric], row[f"{paired}_low"], row[f"{paired}_high"]],
        dtype=float,
    )
    return (base * low, base * high) if is_cost else (max(base + low, 0), max(base + high, 0))


def compared(results: Results, window: int | str | None) -> tuple[list[dict[str, Any]], str]:
    """The rows of the comparison for one window or for all, and a phrase for the sessions that they cover."""
    labels = labels_of(results)
    table = comparison_of(results)
    rows = table.filter(pl.col("window_tokens").is_null())
    scope = ""
    if window is not None:
        window_tokens = convert(window, Positive, "window")
        known = costliest_sessions(results, baseline_id(results))["window_tokens"].unique().to_list()
        if window_tokens not in known:
            raise UsageError(f"No session has that window; they have {', '.join(map(value_text, sorted(known)))}.")
        rows = table.filter(window_tokens=window_tokens) if len(known) > 1 else rows
        scope = f" on a {units.tokens(window_tokens)} window"
    named = [row | {"name": labels[row["run_id"]]} for row in rows.to_dicts()]
    return named, sessions_text(results, rows["sessions"][0]) + scope
