"""Stopping a compaction that keeps failing, or keeps being undone."""

from simulator import Context


class Breaker:
    """Counts failed calls and quick refills in a row."""

    def __init__(self) -> None:
        self.is_open = False
        self._failures = 0
        self._refills = 0
        self._compacted_at: int | None = None

    def failed(self, context: Context, limit: int) -> None:
        """Count a failed call. A limit of 0 never opens."""
        self._failures += 1
        if self._failures == limit:
            self.open(context, "summary calls keep failing")

    def keeps_refilling(self, limit: int) -> bool:
        return 0 < limit <= self._refills

    def refilled(self, context: Context, limit: int, within_requests: int) -> None:
        """Count that the context is full again, if that is soon after a compaction."""
        if self._compacted_at is None:
            return
        self._refills = self._refills + 1 if context.index - self._compacted_at <= within_requests else 0
        self._compacted_at = None
        if self.keeps_refilling(limit):
            self.open(context, "the context keeps refilling")

    def succeeded(self, context: Context) -> None:
        """A manual or reactive compaction also closes the breaker."""
        self._failures, self._compacted_at = 0, context.index
        if context.trigger != "auto":
            self.is_open, self._refills = False, 0

    def open(self, context: Context, reason: str) -> None:
        self.is_open = True
        context.give_up(reason)
