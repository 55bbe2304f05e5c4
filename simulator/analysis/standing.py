"""The one rule of which runs may be chosen. Cost alone would put a strategy that deletes everything first."""

from collections.abc import Mapping
from decimal import Decimal
from enum import StrEnum
from typing import Any

import numpy as np
import polars as pl

from simulator.analysis.bootstrap import Matrix
from simulator.analysis.matrix import SessionMatrix, column, metric
from simulator.errors import UsageError
from simulator.parameters import Fraction, convert
from simulator.tables.readable import ReadableFrame
from simulator.tables.results import Results

MAX_MISSED = 0.05
STATUS_QUO = ("recorded", "client")
"""Nobody can choose these, but they are what the user has now."""


class Standing(StrEnum):
    """In order of merit."""

    RANKED = "ranked"
    LOSSY = "lossy"
    UNPRICED = "unpriced"
    FLAGGED = "flagged"
    REFERENCE = "reference"


def loss_limit(value: float | str) -> float:
    """A share of needs, from a fraction or a text such as `5%`."""
    try:
        is_percent = isinstance(value, str) and value.endswith("%")
        return float(convert(float(Decimal(str(value)[:-1]) / 100) if is_percent else value, Fraction, ""))
    except (UsageError, ArithmeticError, ValueError):
        raise UsageError(f"'{value}' is not valid for --max-missed: write a share, such as 5% or 0.05.") from None


def standings(matrix: SessionMatrix, values: Matrix, max_missed: float = 1.0) -> list[Standing]:
    """Each run's standing on some sessions."""
    is_change = np.array([run["label"] != "default" for run in matrix.runs])
    faults = {
        Standing.REFERENCE: list(map(is_reference, matrix.runs)),
        Standing.FLAGGED: flagged(matrix, values),
        Standing.UNPRICED: underpriced(values),
        Standing.LOSSY: (metric(values.sum(axis=0), "missed_rate") > max_missed) & is_change,
    }
    return [
        next((standing for standing, applies in zip(faults, own, strict=True) if applies), Standing.RANKED)
        for own in zip(*faults.values(), strict=True)
    ]


def is_reference(run: Mapping[str, Any]) -> bool:
    """Whether a run needs the recording, so that nobody can choose it."""
    # The user can have `client` with any setting changed, and `recorded` with another cache lifetime.
    is_within_reach = run["label"].startswith("client ") or run["label"] in ("recorded ttl=5m", "recorded ttl=1h")
    return bool(run["sees_future"]) and not is_within_reach


def flagged(matrix: SessionMatrix, values: Matrix) -> list[bool]:
    """More overflows or open breakers than the run of `failure_standard`, in these sessions or in all."""
    failures = np.concatenate([_failures(values), _failures(matrix.values)], axis=1)
    return [bool((own > failures[failure_standard(matrix)]).any()) for own in failures]


def failure_standard(matrix: SessionMatrix) -> int:
    """The position of the run whose overflows and open breakers others must not exceed.

    That is a `client` baseline; else plain `default`; else the plain `client` that stands for a `recorded` baseline;
    else that baseline; else the run that fails least.
    """
    failures = _failures(matrix.values).tolist()

    def rank(position: int) -> tuple[object, ...]:
        run = matrix.runs[position]
        is_now = run["strategy"] in STATUS_QUO
        is_out_of_reach = run["sees_future"] and not is_now
        return (
            not (run["label"] == "client" and position == matrix.baseline),
            run["label"] != "default",
            position == matrix.baseline or matrix.without_change(position) != position,
            not (is_now and position == matrix.baseline),
            is_out_of_reach,
            failures[position],
        )

    return min(range(len(matrix.runs)), key=rank)


def standard_label(results: Results) -> str:
    """The label of the run of `failure_standard`."""
    matrix = SessionMatrix(results)
    return str(matrix.runs[failure_standard(matrix)]["label"])


def _failures(values: Matrix) -> Matrix:
    return np.stack([column(values, name).sum(axis=0) for name in ("overflows", "breakers")], axis=1)


def underpriced(values: Matrix) -> list[bool]:
    """Whether each run leaves out requests of a session that another prices in full. It would only look cheap."""
    has_gap = column(values, "unpriced_requests") > 0
    return [bool(own.any()) for own in (has_gap & ~has_gap.all(axis=1, keepdims=True)).T]


def league(results: Results, *, max_missed: float | str | None = None) -> pl.DataFrame:
    """The headline figures of each run, by `standing` and then by cost.

    A `reference` needs the recording, so no agent can run it. A `flagged` run overflows or gives up more often than
    `default`, or without it than the run that does so least. An `unpriced` one has requests of unknown cost that others
    have not. A `lossy` one, never plain `default`, loses more than `max_missed` of needs. The rest are `ranked`.
    Without `max_missed`, the limit is that of a sweep, or else 5%.
    """
    try:
        matrix = SessionMatrix(results)
    except UsageError:  # Runs without a session in common can still be ranked on their totals.
        totals = results.runs.with_columns(session_id=0, digest=0, window_tokens=0)
        matrix = SessionMatrix(results.with_tables(sessions=totals))
    if max_missed is None:
        is_swept = "recommendations" in results.table_names and results.table("recommendations").height
        max_missed = results.table("recommendations")["max_missed"][0] if is_swept else MAX_MISSED
    found = standings(matrix, matrix.values, loss_limit(max_missed))
    table = results.runs.with_columns(
        standing=pl.Series(found, dtype=pl.Enum(Standing)),
        regret=pl.Series(matrix.regrets(known_costs(matrix.values, matrix.values.sum(axis=0))), nan_to_null=True),
    )
    # Where all lose too much, the cheapest must not lead.
    merit = "priced_cost_usd" if Standing.RANKED in found else "missed_rate"
    figures = ("cost_usd", "cache_hit_rate", "prefix_stability", "compactions", "wait_s", "overflows", "missed_rate")
    table = table.sort("standing", merit, maintain_order=True)
    return ReadableFrame(table.select("label", "standing", *figures, "instruction_retention", "run_id", "regret"))


def known_costs(values: Matrix, sums: Matrix) -> Matrix:
    """The costs in `sums` of these sessions; NaN for a run whose cost is not known."""
    totals = values.sum(axis=0)
    has_nothing = (column(totals, "unpriced_requests") > 0) & (metric(totals, "cost_usd") == 0)
    return np.where(has_nothing | underpriced(values), np.nan, metric(sums, "cost_usd"))
