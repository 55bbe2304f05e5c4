"""The one rule for loss: a run's loss is the share of needs lost in the sessions whose history it changes."""

import numpy as np
from numpy.typing import NDArray

from simulator.analysis.bootstrap import Matrix, divide, resampled_sums
from simulator.analysis.matrix import SessionMatrix, column, metric

_SIGNS_OF_CHANGE = ("history_tokens", "compactions", "missed_needs")


def changed_by_run(values: Matrix, baseline: Matrix) -> NDArray[np.bool_]:
    """For `values[session, ..., sum]`: whether another history was sent than in `baseline`, which has their shape.

    A cache lifetime or a smaller prefix changes the bill, but none of these totals.
    """
    return np.asarray(np.any([column(values, name) != column(baseline, name) for name in _SIGNS_OF_CHANGE], axis=0))


def changed_sessions(matrix: SessionMatrix, position: int) -> NDArray[np.bool_]:
    """For each session, whether this run sent another history than the baseline did."""
    return changed_by_run(matrix.values[:, position], matrix.values[:, matrix.without_change(position)])


def where_changed(matrix: SessionMatrix, position: int) -> Matrix:
    """This run's totals in each session whose history it changes."""
    return matrix.values[changed_sessions(matrix, position), position]


def missed_rate(matrix: SessionMatrix, position: int) -> float:
    """The run's loss; 0 if it changes no history."""
    return float(np.nan_to_num(metric(where_changed(matrix, position).sum(axis=0), "missed_rate")))


def in_worst_window(matrix: SessionMatrix, position: int) -> tuple[float, int] | None:
    """The run's highest loss among the sessions of one window, and that window. None unless it changes several."""
    changed = changed_sessions(matrix, position)
    values, windows = matrix.values[changed, position], matrix.windows[changed]
    rates = [
        (float(np.nan_to_num(metric(values[windows == tokens].sum(axis=0), "missed_rate"))), tokens)
        for tokens in np.unique(windows).tolist()
    ]
    return max(rates) if len(rates) > 1 else None


def resampled_rates(matrix: SessionMatrix, position: int) -> Matrix:
    """The run's loss in row 0, and in each later row that in a resample of the sessions; NaN where none is changed."""
    return resampled_rates_in(matrix.values[:, position], changed_sessions(matrix, position), matrix.seed)


def resampled_rates_in(values: Matrix, counted: NDArray[np.bool_], seed: int) -> Matrix:
    """The same for `values[session, ..., sum]`, in the sessions that are `counted`."""
    missed, rated = (resampled_sums(column(values, name) * counted, seed) for name in ("missed_needs", "rated_needs"))
    return divide(missed, rated)
