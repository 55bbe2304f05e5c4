"""Which of the sessions that were found take part in a run."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Protocol


class Dated(Protocol):
    """A session, or its row."""

    started_at_s: float | None
    ended_at_s: float | None
    client: str | None
    format: str


@dataclass(frozen=True)
class Selection:
    """Which sessions to keep. Those without dates pass any limit on dates."""

    since_s: float | None = None
    until_s: float | None = None
    client: str | None = None

    def keeps(self, session: Dated) -> bool:
        if self.since_s is not None and session.ended_at_s is not None and session.ended_at_s < self.since_s:
            return False
        if self.until_s is not None and session.started_at_s is not None and session.started_at_s >= self.until_s:
            return False
        return self.client in (None, session.client or session.format)

    def __str__(self) -> str:
        """What follows "No session"; empty if every session is kept."""
        limits = (("since", self.since_s, 0), ("until", self.until_s, 1))
        days = [
            f"{word} {datetime.fromtimestamp(at_s - less_s, UTC):%Y-%m-%d}" for word, at_s, less_s in limits if at_s
        ]
        client = f"of the client '{self.client}' " if self.client else ""
        return f"{client}was active {' and '.join(days)}" if days else client and f"{client}was found"


EVERY_SESSION = Selection()
