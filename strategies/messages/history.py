"""The list of messages that the user's agent would have stored, kept in step with the context."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import compress, count
from operator import is_not, ne
from typing import Any

from simulator import Block, Context, Kind
from simulator.messages import copied, is_inside_round
from strategies.messages.editing import Edit
from strategies.messages.forms import BackedMessage, Message, Writer, as_messages
from strategies.messages.hook import Hook
from strategies.messages.services import Services

__tracebackhide__ = True


class MessageHistory:
    """If it `mirrors` the context, it follows every change there; otherwise only arrivals and rewinds."""

    def __init__(self, context: Context, hook: Hook, *, mirrors: bool) -> None:
        self._context = context
        self._hook = hook
        self._mirrors = mirrors
        self._writer = Writer(hook.form, context.estimate)
        self.entries: list[BackedMessage] = []
        self.messages: list[Any] = []
        self._as_read: list[Message] = []
        """A copy of each message as it was read. Comparing the two shows a change in place."""
        self._arrived: list[Block] = []
        self._left: Sequence[Block] | None = []
        """The context as it was left, if it then held just these entries."""

    def catch_up(self) -> None:
        """Bring the messages up to date with what has arrived, and with what a rewind took away."""
        blocks, left = self._context.blocks, self._left
        added = blocks[len(left) :] if left is not None and blocks[: len(left)] == left else None
        if not self._mirrors:
            arrived = self._follow_past()
        elif added is None:
            arrived = self._follow_context()
        else:
            arrived = added
        self._replace(len(self.entries), self._written(arrived))
        self._left = blocks if self._mirrors or added == arrived else None

    def forget_context(self) -> None:
        self._left = None

    def store(self, returned: list[Any], services: Services) -> None:
        """Make these the history, and the context."""
        start, entries, copies = self._apply(returned, services)
        for number in copies:
            entry = self.entries[number]
            entry.message = self.messages[number] = returned[number]
        self._replace(start, entries)
        self._left = self._context.blocks

    def send(self, returned: list[Any], services: Services) -> list[BackedMessage]:
        """Make the context hold these, and leave the history. Returns the entries from the first that differs."""
        start, entries, _ = self._apply(returned, services)
        if entries or start < len(self.entries):
            self._left = None
        return entries

    def undo_changes_in_place(self) -> None:
        plain = self._hook.plain(self.messages)
        for number in _differing(plain, self._as_read):
            entry = self.entries[number]
            entry.message = self.messages[number] = self._hook.wrap(copied(entry.as_read), entry, self._context)

    def _apply(self, returned: list[Any], services: Services) -> tuple[int, list[BackedMessage], list[int]]:
        """Returns where the lists begin to differ, the entries from there, and the places of equal copies before."""
        plain, start, copies = self._hook.plain(returned), 0, []
        if self._left is not None:
            start = next(_differing(plain, self._as_read), min(len(plain), len(self.entries)))
            copies = list(compress(range(start), map(is_not, returned, self.messages)))
            if start == len(plain) == len(self.entries):
                return start, [], copies
            start = self._round_start(start)
        tail = as_messages(plain[start:], "the function returned")
        edit = Edit(self._context, self.entries[start:], services.system_text, services.summaries)
        entries = edit.read(tail if plain is returned else returned[start:], tail)
        if start and edit.has_new_call(entries):  # It may repeat one of the head.
            self._left = None
            return self._apply(returned, services)
        edit.apply(entries, is_tail=start > 0)
        return start, entries, [number for number in copies if number < start]

    def _round_start(self, number: int) -> int:
        """The nearest place, up to this one, that parts no call from its result."""
        entries = self.entries
        while number and is_inside_round(
            entries[number - 1].parts, [part for entry in entries[number : number + 1] for part in entry.parts]
        ):
            number -= 1
        return number

    def _follow_context(self) -> list[Block]:
        unwritten = {block.id: block for block in self._context.blocks}
        entries: list[BackedMessage] = []
        for entry in self.entries:
            now = [unwritten.pop(block.id, None) for block in entry.blocks]
            # A provider strips old thinking on its own side; the client's messages still hold it.
            is_current = all(
                new is old or old.kind is Kind.THINKING for old, new in zip(entry.blocks, now, strict=True)
            )
            entries += [entry] if is_current and (any(now) or not now) else self._written(filter(None, now))
        self._replace(0, entries)
        return list(unwritten.values())

    def _follow_past(self) -> Sequence[Block]:
        past, known = self._context.past, self._arrived
        if known and (len(past) < len(known) or past[len(known) - 1] is not known[-1]):
            gone = {block.id for block in known} - {block.id for block in past}
            known[:] = [block for block in known if block.id not in gone]
            entries: list[BackedMessage] = []
            for entry in self.entries if known else ():
                kept = [block for block in entry.blocks if block.id not in gone]
                entries += [entry] if len(kept) == len(entry.blocks) else self._written(kept)
            self._replace(0, entries)
            self._left = None
        arrived = past[len(known) :]
        known += arrived
        return arrived

    def _written(self, blocks: Iterable[Block]) -> list[BackedMessage]:
        entries = self._writer.entries(list(blocks))
        for entry in entries:
            plain, entry.message = entry.message, self._hook.wrap(entry.message, entry, self._context)
            if entry.message is not plain:
                entry.as_read = copied(self._hook.plain([entry.message])[0])
        return entries

    def _replace(self, start: int, entries: list[BackedMessage]) -> None:
        self.entries[start:] = entries
        self.messages[start:] = [entry.message for entry in entries]
        self._as_read[start:] = [entry.as_read for entry in entries]


def _differing(messages: list[Message], copies: list[Message]) -> Iterator[int]:
    """The places at which the two lists hold unequal messages."""
    return compress(count(), map(ne, messages, copies))
