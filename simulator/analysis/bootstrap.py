"""Paired bootstrap over sessions: every configuration is resampled with the same sessions."""

import numpy as np
from numpy.typing import NDArray

Matrix = NDArray[np.float64]
RESAMPLES = 2000
_MAX_WEIGHTS = 1 << 22
"""Resamples are drawn in chunks of this many weights (32 MB), however many sessions there are."""


def resampled_sums(values: Matrix, seed: int) -> Matrix:
    """For `values[session, ...]`: the plain sum over sessions in row 0, and a resampled sum in each later row."""
    generator = np.random.default_rng(abs(seed))
    sessions = len(values)
    flat = values.reshape(sessions, -1)
    sums = np.empty((1 + RESAMPLES, flat.shape[1]))
    sums[0] = flat.sum(axis=0)
    chunk = max(1, _MAX_WEIGHTS // sessions)
    for done in range(0, RESAMPLES, chunk):
        weights = np.empty((min(chunk, RESAMPLES - done), sessions))
        for times_drawn in weights:
            times_drawn[:] = np.bincount(generator.integers(sessions, size=sessions), minlength=sessions)
        np.matmul(weights, flat, out=sums[1 + done : 1 + done + len(weights)])
    return sums.reshape(-1, *values.shape[1:])


def divide(part: Matrix, whole: Matrix) -> Matrix:
    """NaN where the whole is 0."""
    return np.asarray(np.divide(part, whole, out=np.full(np.broadcast(part, whole).shape, np.nan), where=whole != 0))


def estimate(samples: Matrix) -> tuple[float | None, float | None, float | None]:
    """The value and its 95% percentile interval, from one column of `resampled_sums` or a function of such."""
    defined = samples[1:][~np.isnan(samples[1:])]
    if np.isnan(samples[0]) or not len(defined):
        return None, None, None
    low, high = np.percentile(defined, [2.5, 97.5])
    return float(samples[0]), float(low), float(high)
