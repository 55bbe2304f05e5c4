"""What a search may try for one key: a range of numbers, or a list of values."""

import math
import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from simulator.errors import UsageError
from simulator.running.configuration import Configuration

_BOUNDS = re.compile(r"\s*([-+.]?\d[\w.+-]*)\s*:\s*([-+.]?\d[\w.+-]*)\s*")
_DIGITS = 3
"""Further digits would tell nothing, and read badly."""
_WIDE = 8
"""A range whose ends differ by this factor is searched by ratio, and not by difference."""


class Range(NamedTuple):
    low: float
    high: float
    is_whole: bool

    @property
    def is_by_ratio(self) -> bool:
        return self.low > 0 and self.high / self.low >= _WIDE

    def rounded(self, value: float) -> float:
        digits = _DIGITS + max(round(math.log10(max(abs(self.low), abs(self.high)) / (self.high - self.low))), 0)
        value = min(max(float(f"{value:.{digits}g}"), self.low), self.high)
        return round(value) if self.is_whole else value


Axis = Range | Sequence[Any]


def is_range(values: Iterable[Any] | str) -> bool:
    """Whether it is written LOW:HIGH."""
    return isinstance(values, str) and _BOUNDS.fullmatch(values) is not None


def read_range(key: str, text: str, owner: Configuration) -> Range:
    """Both ends must be values that the parameter takes. Its type says whether those between are whole."""
    low, high = (owner.changed({key: end.strip()}).changes[key] for end in text.split(":"))
    if not all(type(end) in (int, float) for end in (low, high)):
        raise UsageError(f"{key} is no number, so it has no range; list its values, as in {key}=A,B.")
    if low >= high:
        raise UsageError(f"The range '{text}' for {key} is empty: write LOW:HIGH, with the lower first.")
    return Range(low, high, isinstance(low, int) and isinstance(high, int))
