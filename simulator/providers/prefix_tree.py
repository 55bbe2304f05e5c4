"""Every prompt that a cache has seen, with the time at which each of its prefixes expires."""

from bisect import bisect_left
from collections.abc import Sequence


class _Run:
    """Consecutive blocks that were last used together."""

    __slots__ = ("expires_s", "identities", "start")

    def __init__(self, start: int, expires_s: float) -> None:
        self.start = start
        self.expires_s = expires_s
        self.identities: list[int] = []


class PrefixTree:
    """Using a prompt refreshes all its prefixes, with work in proportion to what changed.

    The newest prompt takes over the run from which it branches, so one assignment refreshes a whole conversation.
    """

    def __init__(self) -> None:
        self._runs: dict[int, _Run] = {}

    def live_blocks(self, identities: Sequence[int], now_s: float) -> int:
        """The length of the longest prefix that has not expired."""
        runs = self._runs

        def is_gone(blocks: int) -> bool:
            run = runs.get(identities[blocks])
            return run is None or run.expires_s <= now_s

        # A prefix lives at least as long as any that extends it.
        return bisect_left(range(1, len(identities)), True, key=is_gone)

    def store(self, identities: Sequence[int], expires_s: float) -> None:
        """Keep every prefix of a prompt until `expires_s` at least."""
        known = position = self.live_blocks(identities, -float("inf"))
        last = self._runs[identities[known]] if known else _Run(0, expires_s)
        while position:
            run = self._runs[identities[position]]
            if abandoned := run.identities[position - run.start :]:
                del run.identities[position - run.start :]
                self._extend(_Run(position, run.expires_s), abandoned)
            run.expires_s = max(run.expires_s, expires_s)
            position = run.start
        self._extend(last if last.expires_s == expires_s else _Run(known, expires_s), identities[known + 1 :])

    def _extend(self, run: _Run, identities: Sequence[int]) -> None:
        run.identities += identities
        self._runs.update(dict.fromkeys(identities, run))
