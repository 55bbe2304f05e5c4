"""Plain OpenAI and Anthropic message lists: an array, JSON lines, or objects with `messages`."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from corpora.chat import Message
from corpora.chat_conversation import ChatConversation
from corpora.subagents import join_session
from simulator import Reader, Session, SourceFile
from simulator.messages import Content, text_of


class _Record(Message):
    """One message, or a request's body with a whole list of them."""

    messages: list[Message] | None = None
    system: Content = None
    tools: list[Any] | None = None


class MessagesReader(Reader):
    """One session for a file of messages, or for each list in a file."""

    priority = 60  # Several agents' own formats are message lists with additions.

    def recognises(self, file: SourceFile, head: bytes) -> bool:
        if file.has_keys("parentUuid", "message"):  # In damaged JSON, Claude Code's nested messages would match.
            return False
        return file.has_keys("role", "content") or file.has_keys("messages.role", "messages.content")

    def read(self, files: Sequence[SourceFile]) -> Iterable[Session]:
        (file,) = files
        for number, conversation in enumerate(_conversations(file), 1):
            yield join_session(file.stem if number == 1 else f"{file.stem}#{number}", [conversation.builder])


def _conversations(file: SourceFile) -> Iterator[ChatConversation]:
    loose = ChatConversation()
    body: _Record | None = None
    for _, record in file.records(_Record, keys=("role",)):
        if record.messages is None:
            loose.add(record)
            continue
        if body is not None and not _continues(record, body):
            yield _read_body(body)
        body = record
    if body is not None:
        yield _read_body(body)
    if loose.builder.requests:
        yield loose


def _continues(later: _Record, earlier: _Record) -> bool:
    """A log of requests repeats the history in each, and a retry repeats all of it, so only the last is read."""
    old, new = earlier.messages or [], later.messages or []
    return len(new) >= len(old) and all(map(_same_message, old, new))


def _same_message(one: Message, other: Message) -> bool:
    # Cache markers move from request to request.
    return (one.role, text_of(one.content), one.tool_calls) == (other.role, text_of(other.content), other.tool_calls)


def _read_body(body: _Record) -> ChatConversation:
    conversation = ChatConversation(
        body.model, 3600.0 if body.cache_control and body.cache_control.ttl == "1h" else None
    )
    conversation.add_prefix(body.system, body.tools)
    for message in body.messages or ():
        conversation.add(message)
    return conversation
