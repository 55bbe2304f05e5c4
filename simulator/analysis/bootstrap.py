"""Paired bootstrap over sessions: every configuration is resampled with the same sessions."""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

Matrix = NDArray[np.float64]
RESAMPLES = 2000
_EXACT_BITS = 52
_MAX_WEIGHTS = 1 << 22
"""Resamples are drawn in chunks of this many weights (32 MB), however many sessions there are."""


def resampled_sums(values: Matrix, seed: int) -> Matrix:
    """For `values[session, ...]`: the plain sum over sessions in row 0, and a resampled sum in each later row."""
    sessions = len(values)
    flat = _exactly_summable(values.reshape(sessions, -1))
    chunks = [_all_weights(sessions, seed)] if sessions * RESAMPLES <= _MAX_WEIGHTS else _weights(sessions, seed)
    sums = np.concatenate([flat.sum(axis=0, keepdims=True), *(weights @ flat for weights in chunks)])
    return sums.reshape(-1, *values.shape[1:])


def _exactly_summable(flat: Matrix) -> Matrix:
    """Each column without its last few bits, so that no sum is rounded, in whatever order BLAS's threads add it up."""
    _, exponents = np.frexp(np.abs(flat).max(axis=0, initial=0) * len(flat))
    steps = np.ldexp(1.0, exponents - _EXACT_BITS)
    return np.asarray(np.round(flat / steps) * steps)


def _weights(sessions: int, seed: int) -> Iterator[Matrix]:
    """How often each resample draws each session."""
    generator = np.random.default_rng(abs(seed))
    chunk = max(1, _MAX_WEIGHTS // sessions)
    for done in range(0, RESAMPLES, chunk):
        count = min(chunk, RESAMPLES - done)
        drawn = generator.integers(sessions, size=(count, sessions)) + sessions * np.arange(count)[:, None]
        yield np.bincount(drawn.ravel(), minlength=count * sessions).reshape(count, sessions).astype(float)


@lru_cache(maxsize=1)
def _all_weights(sessions: int, seed: int) -> Matrix:
    """One command resamples the same sessions many times."""
    return next(_weights(sessions, seed))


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
