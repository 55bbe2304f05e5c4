"""A live conversation that can go back: after an error, a cancellation, or a rewind of the agent's history."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import msgspec

from simulator.live.acts import Superseded
from simulator.live.conversation import Ask, LiveConversation
from simulator.live.journal import Answered, Asked, JournalEntry
from simulator.live.restoring import restore
from simulator.live.saving import take_snapshot
from simulator.live.setup import Setup
from simulator.live.snapshot import Snapshot
from simulator.messages import copied, decode

_STRETCH_ENTRIES = 100
_STRETCH_BLOCKS = 400
_KEPT_STRETCHES = 2


@dataclass
class _Stretch:
    """A snapshot, or the very beginning, and the entries that followed it."""

    start: Snapshot | None = None
    entries: list[JournalEntry] = field(default_factory=list)

    @property
    def first_entry(self) -> int:
        return self.start.progress.entries if self.start else 0


class Timeline:
    """Keeps the latest snapshots, and what came after each. Going back repeats no summary call."""

    def __init__(self, setup: Setup, snapshot: Snapshot | None = None) -> None:
        self._setup = setup
        self._stretches = [_Stretch(snapshot)]
        self._current = self._rebuilt(self._stretches, 0.0) if snapshot else None

    @property
    def has_begun(self) -> bool:
        return bool(self._stretches[-1].start or self._stretches[-1].entries)

    @property
    def conversation(self) -> LiveConversation:
        if self._current is None:
            self._current = self._rebuilt(self._stretches, 0.0)
        return self._current

    def request(
        self, system: list[Any], messages: list[Any], focus: str | None, ask: Ask, clock: Callable[[], float]
    ) -> list[Any]:
        """The messages to send after `system`. If this raises, nothing has changed."""
        at_s, stretches = clock(), self._stretches
        conversation = self.conversation if self.has_begun else self._rebuilt(stretches, at_s)
        while True:
            try:
                self._current = conversation  # A summariser may read its properties.
                entry = conversation.describe(system, messages, at_s, focus)
                conversation.apply(entry, ask)
                break
            except Superseded as superseded:
                self._current, stretches = None, _before(stretches, superseded.entry)
                conversation = self._rebuilt(stretches, at_s)
            except BaseException:
                self._current = None
                raise
        entry.tail, entry.system, entry.sent_s = copied(entry.tail), copied(entry.system), clock()
        conversation.sent(entry.sent_s)
        conversation.gaps.seal(messages)
        if entry.base == "given" and (conversation.took_back or stretches is not self._stretches):
            self._delete_outdated_files(messages, conversation.messages)
        self._stretches = stretches
        self._commit(conversation, entry)
        return conversation.messages

    def note(self, entry: JournalEntry) -> None:
        """Take in an entry that needs no summariser. If this raises, nothing has changed."""
        conversation, self._current = self.conversation, None
        _repeat(conversation, entry)
        self._commit(conversation, entry)

    def _commit(self, conversation: LiveConversation, entry: JournalEntry) -> None:
        last = self._stretches[-1]
        last.entries.append(entry)
        blocks = conversation.feeder.last_id - (last.start.lists.last_id if last.start else 0)
        if len(last.entries) >= _STRETCH_ENTRIES or blocks >= _STRETCH_BLOCKS:
            # A long history that came at once is not worth keeping twice.
            earlier = self._stretches[1 - _KEPT_STRETCHES :] if blocks < 2 * _STRETCH_BLOCKS else []
            self._stretches = [*earlier, _Stretch(take_snapshot(conversation))]
            conversation.acts.limit_undo(self._stretches[0].first_entry)
        self._current = conversation

    def _rebuilt(self, stretches: list[_Stretch], now_s: float) -> LiveConversation:
        last = stretches[-1]
        if last.start is not None:
            conversation = restore(self._setup, last.start)
        else:
            conversation = LiveConversation(self._setup, last.entries[0].at_s if last.entries else now_s)
        conversation.acts.inherit(last.first_entry - 1, conversation.progress.consumed_id)
        for entry in last.entries:
            _repeat(conversation, entry)
        conversation.acts.undo_from = stretches[0].first_entry
        return conversation

    def _delete_outdated_files(self, given: list[Any], sent: list[Any]) -> None:
        """What the agent took out of its history must not stay readable in a file."""
        if (files := self._setup.files) is not None and not self._setup.keeps_files:
            results = [part.text for part in decode(given) if part.kind == "result"]
            with suppress(OSError):
                files.keep_only(results, "\n".join([part.text for part in decode([*given, *sent])]))


def _before(stretches: list[_Stretch], entry: int) -> list[_Stretch]:
    """The timeline up to an entry, or an empty one if that lies before all snapshots."""
    kept = [stretch for stretch in stretches if stretch.first_entry <= entry]
    if not kept:
        return [_Stretch()]
    return [*kept[:-1], _Stretch(kept[-1].start, kept[-1].entries[: entry - kept[-1].first_entry])]


def _repeat(conversation: LiveConversation, entry: JournalEntry) -> None:
    """The conversation gets copies, since the agent may change what is returned to it."""
    if isinstance(entry, Asked):
        conversation.apply(msgspec.structs.replace(entry, tail=copied(entry.tail)))
        conversation.sent(entry.sent_s)
    elif isinstance(entry, Answered):
        conversation.apply(msgspec.structs.replace(entry, reply=copied(entry.reply)))
    else:
        conversation.apply(entry)
