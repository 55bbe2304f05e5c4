"""Paired bootstrap over sessions: every configuration is resampled with the same sessions."""

import numpy as np
from numpy.typing import NDArray

Matrix = NDArray[np.float64]
RESAMPLES = 2000
_MAX_WEIGHTS = 1 << 22


def resampled_sums(values: Matrix, seed: int) -> Matrix:
    """For `values[session, ...]`: the plain sum over sessions in row 0, and a resampled sum in each later row."""
    generator = np.random.default_rng(abs(seed))
    sessions = len(values)
    flat = values.reshape(sessions, -1)
    sums = [flat.sum(axis=0, keepdims=True)]
    chunk = max(1, _MAX_WEIGHTS // sessions)
    for done in range(0, RESAMPLES, chunk):
        weights = generator.multinomial(sessions, np.full(sessions, 1 / sessions), min(chunk, RESAMPLES - done))
        sums.append(weights.astype(np.float64) @ flat)
    return np.concatenate(sums).reshape(-1, *values.shape[1:])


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
