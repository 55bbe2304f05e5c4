"""Amp's threads, as it stores them and as `amp threads export` writes them."""

from collections.abc import Iterable, Sequence
from typing import Any, Literal
from urllib.parse import unquote, urlparse

from msgspec import Raw, Struct, field

from corpora.chat import Message
from corpora.chat_conversation import ChatConversation
from corpora.cut_documents import message_documents
from corpora.subagents import join_session
from corpora.values import Time, parse_time_s, returned_text
from simulator import Reader, Session, SourceFile
from simulator.messages import ApiUsage, Item, Tokens

_OUTPUT_KEYS = ("content", "output", "diff")
_SUBAGENTS = "Amp does not log the requests of its subagents, so their cost is missing."
_SUBAGENT_TOOLS = ("Task", "oracle", "finder", "librarian")


class _Run(Struct, gc=False):
    status: str | None = None
    result: Any = None
    error: Any = None


class _Source(Struct, gc=False):
    data: str | None = None


class _Item(Struct, gc=False):
    type: str | None = None
    text: str | None = None
    thinking: str | None = None
    id: str | None = None
    name: str | None = None
    input: Any = None
    tool_use_id: str | None = field(default=None, name="toolUseID")
    run: _Run = field(default_factory=_Run)
    source: _Source = field(default_factory=_Source)
    summary: Any = None


class _Usage(Struct, rename="camel", gc=False):
    """The input leaves out reads and writes."""

    model: str | None = None
    timestamp: Time = None
    max_input_tokens: Tokens = None
    input_tokens: Tokens = None
    output_tokens: Tokens = None
    cache_read_input_tokens: Tokens = None
    cache_creation_input_tokens: Tokens = None


class _Meta(Struct, rename="camel", gc=False):
    sent_at: Time = None


class _Message(Struct, gc=False):
    role: Literal["user", "assistant", "info"]
    content: list[_Item] = []
    meta: _Meta = field(default_factory=_Meta)
    usage: _Usage = field(default_factory=_Usage)


class _Tree(Struct, gc=False):
    uri: str = ""


class _Initial(Struct, gc=False):
    trees: list[_Tree] = []


class _Environment(Struct, gc=False):
    initial: _Initial = field(default_factory=_Initial)


class _Thread(Struct, gc=False):
    id: str
    messages: list[Raw]
    env: _Environment = field(default_factory=_Environment)


class AmpReader(Reader):
    """A session for each thread."""

    def recognises(self, file: SourceFile, head: bytes) -> bool:
        return file.has_keys("v", "id", "messages.role", "messages.messageId")

    def read(self, files: Sequence[SourceFile]) -> Iterable[Session]:
        (file,) = files
        return [_session(file, thread) for thread in message_documents(file, _Thread)]


def _session(file: SourceFile, thread: _Thread) -> Session:
    chat, window_tokens = ChatConversation(), 0
    for number, data in enumerate(thread.messages, 1):
        if (message := file.value(number, bytes(data), _Message)) is not None:
            chat.add(_as_api(message), time_s=parse_time_s(message.usage.timestamp or message.meta.sent_at))
            window_tokens = max(window_tokens, message.usage.max_input_tokens or 0)
    folder = next((unquote(urlparse(tree.uri).path) for tree in thread.env.initial.trees), None)
    session = join_session(thread.id, [chat.builder], client="amp", folder=folder, window_tokens=window_tokens or None)
    if any(block.tool and block.tool.name in _SUBAGENT_TOOLS for block in chat.builder.blocks):
        session.notes += (_SUBAGENTS,)
    return session


def _as_api(message: _Message) -> Message:
    counts, time_s = message.usage, parse_time_s(message.usage.timestamp)
    usage = ApiUsage(
        input_tokens=counts.input_tokens,
        output_tokens=counts.output_tokens,
        cache_read_input_tokens=counts.cache_read_input_tokens,
        cache_creation_input_tokens=counts.cache_creation_input_tokens,
    )
    # A fork copies replies with their times, and no reply has an id.
    request_id = time_s and f"amp/{time_s:.3f}/{counts.cache_read_input_tokens}/{counts.output_tokens}"
    role = "user" if message.role == "info" else message.role
    return Message(
        role, content=[*map(_as_item, message.content)], id=request_id or None, model=counts.model, usage=usage
    )


def _as_item(item: _Item) -> Item | str:
    if item.type == "tool_result":
        result = item.run.result
        if isinstance(result, dict):  # Its other fields are for the interface.
            result = next((result[key] for key in _OUTPUT_KEYS if key in result), result)
        text = returned_text([result, item.run.error])
        return Item(item.type, tool_use_id=item.tool_use_id, content=text, is_error=item.run.status == "error")
    if item.type == "summary":
        return returned_text(item.summary)
    return Item(
        item.type,
        item.text,
        thinking=item.thinking,
        id=item.id,
        name=item.name,
        input=item.input,
        source=item.source.data,
    )
