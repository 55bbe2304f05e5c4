"""Watching a replay without affecting it."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple

from simulator.core.state import State
from simulator.providers.prices import Rates
from simulator.replay.rows import NeedRow, RequestRow
from simulator.transcript.model import Block, Session


class ObservedConversation(NamedTuple):
    """One conversation, for reading only."""

    session_id: str
    agent_id: str | None
    state: State
    rates: Callable[[str], Rates | None]
    """By model."""


class Probe:
    """Fills one more table. One is made for each session and configuration."""

    table: ClassVar[str]
    row_type: ClassVar[type]
    """A msgspec struct that starts with `agent_id` and `index`."""
    is_kept: ClassVar[bool] = False
    """True says that the rows hold no transcript text, and follow from the replay alone. Later runs then reuse them."""

    def __init__(self) -> None:
        self.rows: list[Any] = []

    def on_session(self, session: Session) -> None:
        """The replay is about to start."""

    def on_request(
        self, observed: ObservedConversation, row: RequestRow, prompt: Sequence[Block], shared_blocks: int
    ) -> None:
        """A request was sent. Its first `shared_blocks` blocks are those of the previous one."""

    def on_lost(self, observed: ObservedConversation, row: NeedRow, pieces: Sequence[str], source: Block) -> None:
        """The coming request needs these pieces, which are gone. Most of them were in `source`."""

    def on_tool(self, observed: ObservedConversation, result: Block, start_s: float, end_s: float) -> None:
        """A tool finished."""
