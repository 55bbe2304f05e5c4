"""What both versions' event streams share: the conversation, and condensations that forget events by id."""

from collections.abc import Iterable

from corpora.branches import Branches
from corpora.builder import ConversationBuilder
from corpora.chat_conversation import ChatConversation
from corpora.openhands.records import Event, EventId
from corpora.values import parse_time_s
from simulator import Kind, RecordedCall, RecordedCompaction

_NEW_ROOT = "__root__"


class Stream:
    """Reads events in order. Each version says in `add` what an event means."""

    def __init__(self, model: str | None = None) -> None:
        self.chat = ChatConversation(model)
        self.builder = self.chat.builder
        self.event_ids: list[EventId] = []
        self._branches = Branches(self.builder)
        self._forgotten: set[int] = set()

    def add(self, event: Event, time_s: float | None) -> None:
        raise NotImplementedError

    def finish(self) -> None:
        """Called after the last event."""

    def read(self, events: Iterable[Event]) -> ConversationBuilder:
        for number, event in enumerate(events):
            key, time_s = f"#{number}" if event.id is None else str(event.id), parse_time_s(event.timestamp)
            if key in self._branches:
                continue
            if event.parent_id:  # An event without one follows the event before it.
                self._branches.move_to(None if event.parent_id == _NEW_ROOT else event.parent_id, time_s)
            with self._branches.entry(key):
                self.add(event, time_s)
            if event.id is not None:
                self.event_ids.append(event.id)
        self.finish()
        return self.builder

    def condense(self, ids: Iterable[EventId], summary: str, call: RecordedCall | None, time_s: float | None) -> None:
        """Forgetting either half of a pair forgets both."""
        builder = self.builder
        if not builder.requests:
            builder.add_input(Kind.SUMMARY, summary, time_s)
            return
        named = [block for event_id in ids for block in self._branches.blocks_of(str(event_id))]
        named = [block for block in named if block.label != "interrupted"]
        calls = {block.tool.call_id for block in named if block.tool}
        self._forgotten.update(block.id for block in named)
        self._forgotten.update(block.id for block in builder.blocks if block.tool and block.tool.call_id in calls)
        compaction = RecordedCompaction(
            blocks=(builder.block(Kind.SUMMARY, summary),) if summary else (),
            kept_ids=frozenset(block.id for block in builder.blocks) - self._forgotten,
            calls=(call,) if call else (),
        )
        builder.add_event(compaction, time_s)
