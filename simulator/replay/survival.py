"""A provider promises a lifetime, but may keep entries for longer. Earlier pauses show whether it does."""

import math

_HOUR_S = 3600.0
_CLEAR_MARGIN = 1.2
"""A pause is evidence from this many lifetimes. Closer to one, our clock may simply be wrong."""


class Survival:
    """What one conversation's pauses beyond the lifetime have shown so far. The newest evidence wins."""

    def __init__(self) -> None:
        self._survived_s = 0.0
        self._expired_s = math.inf

    def expects(self, pause_s: float) -> bool:
        """Between what survived and what expired, the nearer by ratio decides. Else we assume the 1-hour tier."""
        if math.isinf(self._expired_s):
            return self._survived_s > 0 and pause_s <= max(self._survived_s, _HOUR_S)
        return pause_s <= min(math.sqrt(self._survived_s * self._expired_s), max(self._survived_s, _HOUR_S))

    def learn(self, pause_s: float, lifetime_s: float, *, survived: bool) -> None:
        if not survived:
            self._expired_s = min(self._expired_s, pause_s)
            if pause_s <= self._survived_s:
                self._survived_s = 0.0
        elif pause_s >= _CLEAR_MARGIN * lifetime_s:
            self._survived_s = max(self._survived_s, pause_s)
            if pause_s >= self._expired_s:
                self._expired_s = math.inf
