"""Random draws that are the same on every machine.

Python promises a stable sequence for `random()` alone, and IEEE 754 promises exact arithmetic but not exact `exp` or
`log`. So everything here is arithmetic on `random()`.
"""

import random
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import Generic, TypeVar

T = TypeVar("T")


class Quantiles:
    """A distribution of positive values, given as {share at or below: value} from share 0 to share 1."""

    def __init__(self, values: Mapping[float, float]) -> None:
        self._shares = list(values)
        self._inverses = [1 / value for value in values.values()]

    def at(self, share: float) -> float:
        """Interpolating the inverse gives the long tail that sizes and pauses have."""
        upper = bisect_right(self._shares, share)
        along = (share - self._shares[upper - 1]) / (self._shares[upper] - self._shares[upper - 1])
        return 1 / (self._inverses[upper - 1] * (1 - along) + self._inverses[upper] * along)


class Weights(Generic[T]):
    """Choices with relative weights."""

    def __init__(self, weights: Mapping[T, float]) -> None:
        self._choices = list(weights)
        self._totals = list(accumulate(weights.values()))

    def at(self, share: float) -> T:
        return self._choices[bisect_right(self._totals, share * self._totals[-1], hi=len(self._totals) - 1)]


class StableRandom:
    """One seeded stream."""

    def __init__(self, seed: str) -> None:
        self.share = random.Random(seed).random

    def happens(self, probability: float) -> bool:
        return self.share() < probability

    def between(self, low: int, high: int) -> int:
        """Both ends included."""
        return low + int(self.share() * (high - low + 1))

    def pick(self, items: Sequence[T]) -> T:
        return items[int(self.share() * len(items))]

    def choose(self, weights: Weights[T]) -> T:
        return weights.at(self.share())

    def draw(self, quantiles: Quantiles) -> float:
        return quantiles.at(self.share())
