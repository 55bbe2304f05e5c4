"""Which blocks a strategy has acted on, and so how far to go back when the agent edits or rewinds its history."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from simulator.core.history import History
from simulator.core.state import Observer
from simulator.transcript.model import Block


class Superseded(Exception):
    """The agent took back what the strategy acted on in this entry, so only the entries before it still hold."""

    def __init__(self, entry: int) -> None:
        self.entry = entry


class _Act(NamedTuple):
    """An entry in which the strategy changed the context."""

    entry: int
    last_id: int
    """The newest block at that time."""
    consumed_id: int
    """The newest block that was dropped, or from which other text may have been made."""


class Acts(Observer):
    def __init__(self, history: History) -> None:
        self.undo_from: float = math.inf
        """The first entry that can be taken back without starting afresh."""
        self._history = history
        self._acts: list[_Act] = []
        self._changed: list[Block] = []
        self._summarised_id = -1

    @property
    def has_summarised(self) -> bool:
        """Whether a summary was written in the present entry."""
        return self._summarised_id >= 0

    def changed(self, blocks: Sequence[Block]) -> None:
        self._changed += blocks

    def summarised(self, blocks: Sequence[Block], text: str) -> None:
        self._summarised_id = max([self._summarised_id, *[block.id for block in blocks]])

    def close(self, entry: int, last_id: int) -> int:
        """The strategy acted in the entry that now ends. Returns the newest block that it consumed."""
        has_written = any(block.id < 0 and block.text for block in self._changed)
        consumed = [block.id for block in self._changed if has_written or not self._history.get(block.id)]
        self._acts.append(act := _Act(entry, last_id, max([self._summarised_id, *consumed])))
        self._changed, self._summarised_id = [], -1
        return act.consumed_id

    def inherit(self, entry: int, consumed_id: int) -> None:
        """A snapshot does not say when the strategy acted, so all that it did counts as done in this entry."""
        self._acts = [_Act(entry, -1, consumed_id)]

    def limit_undo(self, first_entry: int) -> None:
        """Earlier entries can no longer be taken back one by one."""
        older = [act for act in self._acts if act.entry < first_entry]
        self._acts[: len(older)] = [_Act(-1, -1, max([act.consumed_id for act in older], default=-1))]
        self.undo_from = first_entry

    def check(self, edited_ids: list[int], gone_ids: list[int]) -> None:
        """Raise `Superseded` if the strategy used these blocks up, or can undo an act that followed a gone one."""
        if edited_ids or gone_ids:
            first_id, gone_id = min([*edited_ids, *gone_ids]), min(gone_ids, default=math.inf)
            for act in self._acts:
                if first_id <= act.consumed_id or (gone_id <= act.last_id and act.entry >= self.undo_from):
                    raise Superseded(act.entry)
