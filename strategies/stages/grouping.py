"""Blocks as the messages that other agents count and cut between."""

from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import Literal

from simulator import Block, Kind

Speaker = Literal["user", "assistant", "tool", "summary"]
_SPEAKERS: dict[Kind, Speaker] = {
    Kind.USER: "user",
    Kind.ASSISTANT: "assistant",
    Kind.THINKING: "assistant",
    Kind.TOOL_CALL: "assistant",
    Kind.TOOL_RESULT: "tool",
    Kind.SUMMARY: "summary",
}


class Message(list[Block]):
    """Blocks sent together. A cut before a message is safe unless its speaker is `tool`."""

    def __init__(self, speaker: Speaker, blocks: Iterable[Block]) -> None:
        super().__init__(blocks)
        self.speaker = speaker

    def has(self, kind: Kind) -> bool:
        return any(block.kind is kind for block in self)


def messages_of(blocks: Iterable[Block]) -> list[Message]:
    """One message for each reply, tool result, summary and run of user input.

    Attachments, images and unrecorded material join the result that they follow, and are otherwise the user's.
    """
    messages: list[Message] = []
    last = Message("summary", ())
    for block in blocks:
        speaker = _SPEAKERS.get(block.kind)
        if speaker is None:
            joins = last.speaker in ("user", "tool")
        elif speaker == "assistant":
            joins = last.speaker == speaker and last[-1].round == block.round
        else:
            joins = speaker == last.speaker == "user"
        if joins:
            last.append(block)
        else:
            messages.append(last := Message(speaker or "user", [block]))
    return messages


def steps_of(blocks: Iterable[Block]) -> list[Message]:
    """Messages, with each reply holding its results. Every cut is safe."""
    steps: list[Message] = []
    for message in messages_of(blocks):
        if message.speaker == "tool":
            steps[-1] += message
        else:
            steps.append(message)
    return steps


def alternating(blocks: Iterable[Block]) -> list[Message]:
    """Messages as Anthropic's API takes them: all that lies between two replies is one message from the user."""
    runs = groupby(blocks, lambda block: _SPEAKERS.get(block.kind) == "assistant")
    return [Message("assistant" if is_reply else "user", run) for is_reply, run in runs]


def last_spoken_by(speaker: Speaker, messages: Sequence[Message], end: int | None = None) -> int | None:
    """The position of the speaker's last message before `end`."""
    positions = reversed(range(len(messages) if end is None else end))
    return next((position for position in positions if messages[position].speaker == speaker), None)


def back_to_call(messages: Sequence[Message], cut: int) -> int:
    """Move a cut that lands on a result back to the reply that asked for it."""
    while cut < len(messages) and messages[cut].speaker == "tool":
        cut -= 1
    return cut


def unanswered_from(blocks: Sequence[Block]) -> int:
    """Where the input that follows the last reply starts."""
    position = len(blocks)
    while position and _SPEAKERS.get(blocks[position - 1].kind) not in ("assistant", "summary"):
        position -= 1
    return position
