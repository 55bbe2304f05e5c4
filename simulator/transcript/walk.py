"""Visiting a conversation's blocks in the order in which they enter the context."""

from collections.abc import Iterable, Iterator

from simulator.transcript.model import (
    Block,
    Conversation,
    Event,
    Input,
    InstructionsEdit,
    NewPrefix,
    RecordedCompaction,
    RecordedEdit,
)


def event_blocks(events: Iterable[Event]) -> Iterator[Block]:
    """The blocks that these events carry, including the recorded client's own."""
    for event in events:
        if isinstance(event, Input | RecordedCompaction | RecordedEdit | NewPrefix):
            yield from event.blocks
        elif isinstance(event, InstructionsEdit):
            yield event.block


def all_blocks(conversation: Conversation) -> Iterator[Block]:
    """Every block of a conversation."""
    yield from conversation.prefix
    for step in conversation.steps:
        if step.events:
            yield from event_blocks(step.events)
        yield from step.reply
        yield from step.results
    yield from event_blocks(conversation.ending)
