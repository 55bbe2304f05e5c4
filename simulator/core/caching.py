"""How a conversation's requests use the provider's cache."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from simulator.core.history import History
from simulator.transcript.model import Block, Breakpoint

Marks = Sequence[tuple[int, float | None]]
"""Rising pairs: the blocks before a breakpoint, and its lifetime."""


class KeepWarm(NamedTuple):
    """Repeat the last prompt `every_s` seconds, for at most `for_s` after it was first sent."""

    every_s: float
    for_s: float
    past_end: bool


class IdleCompaction(NamedTuple):
    """Compact at `at_s`, unless a request has gone out by then."""

    at_s: float
    past_end: bool


@dataclass
class Caching:
    """What the strategy chose. None leaves the choice to the agent."""

    ttl_s: float | None = None
    breakpoints: tuple[Breakpoint, ...] | None = None
    keep_warm: KeepWarm | None = None
    idle_compaction: IdleCompaction | None = None


def place_marks(breakpoints: Sequence[Breakpoint], prefix: Sequence[Block], history: History) -> Marks:
    """Where breakpoints lie in the prompt. One whose block has left goes with it."""
    ends = {block.id: end for end, block in enumerate(prefix, 1)}
    marks = {}
    for mark in breakpoints:
        if mark.block_id is None:
            marks[len(prefix) + len(history.blocks)] = mark.ttl_s
        elif mark.block_id in ends:
            marks[ends[mark.block_id]] = mark.ttl_s
        elif history.get(mark.block_id):
            marks[len(prefix) + history.position(mark.block_id) + 1] = mark.ttl_s
    return sorted(marks.items())
