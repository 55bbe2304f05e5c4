"""What both versions' event streams share: the conversation, and condensations that forget events by id."""

from collections.abc import Iterable

from corpora.builder import ConversationBuilder
from corpora.chat_conversation import ChatConversation
from corpora.openhands.records import Event, EventId
from corpora.values import parse_time_s
from simulator import Kind, RecordedCall, RecordedCompaction


class Stream:
    """Reads events in order. Each version says in `add` what an event means."""

    def __init__(self, model: str | None = None) -> None:
        self.chat = ChatConversation(model)
        self.builder = self.chat.builder
        self.asides: list[ConversationBuilder] = []
        self._spans: dict[EventId, range] = {}
        """For each event, the positions of its blocks."""
        self._forgotten: set[int] = set()

    def add(self, event: Event, time_s: float | None) -> None:
        raise NotImplementedError

    def finish(self) -> None:
        """Called after the last event."""

    def read(self, events: Iterable[Event]) -> list[ConversationBuilder]:
        """The main conversation, then the requests made beside it."""
        for event in events:
            if event.id in self._spans:
                continue
            start = len(self.builder.blocks)
            self.add(event, parse_time_s(event.timestamp))
            if event.id is not None:
                self._spans[event.id] = range(start, len(self.builder.blocks))
        self.finish()
        return [self.builder, *self.asides]

    @property
    def event_ids(self) -> Iterable[EventId]:
        return self._spans.keys()

    def condense(self, ids: Iterable[EventId], summary: str, call: RecordedCall | None, time_s: float | None) -> None:
        """Forgetting either half of a pair forgets both."""
        builder = self.builder
        if not builder.requests:
            builder.add_input(Kind.SUMMARY, summary, time_s)
            return
        named = [builder.blocks[place] for event_id in ids for place in self._spans.get(event_id, ())]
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
