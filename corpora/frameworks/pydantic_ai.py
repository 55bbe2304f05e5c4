"""pydantic-ai's histories: `all_messages_json()`, or a line of that or of `new_messages_json()` for each run."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain, count
from typing import Any

from msgspec import Struct

from corpora.chat import Message
from corpora.frameworks.lists import saved_lists
from corpora.logs.exchange import Piece
from corpora.logs.rebuilding import RebuiltConversation
from corpora.logs.sessions import numbered, session_of
from corpora.logs.spelling import api_usage, result_item
from corpora.values import Time, parse_time_s
from simulator import Reader, Session, SourceFile
from simulator.messages import Item, Tokens

_FILE_KINDS = ("binary", "image-url", "document-url", "audio-url", "video-url")
_OPAQUE_SUMMARY = "[an encrypted summary]"


class _Part(Struct, gc=False):
    part_kind: str
    content: Any = None
    tool_name: str | None = None
    tool_call_id: str | None = None
    args: Any = None
    outcome: str | None = None
    timestamp: Time = None


class _Usage(Struct, gc=False):
    input_tokens: Tokens = None
    output_tokens: Tokens = None
    cache_read_tokens: Tokens = None
    cache_write_tokens: Tokens = None
    cache_write_1h_tokens: Tokens = None


class _Details(Struct, gc=False):
    service_tier: str | None = None
    speed: str | None = None
    inference_geo: str | None = None


class _Message(Struct, gc=False):
    kind: str
    parts: list[_Part]
    instructions: str | None = None
    conversation_id: str | None = None
    timestamp: Time = None
    request_timestamp: Time = None
    usage: _Usage | None = None
    model_name: str | None = None
    provider_response_id: str | None = None
    provider_details: _Details | None = None


class PydanticAiReader(Reader):
    """A session for each `conversation_id`."""

    def recognises(self, file: SourceFile, head: bytes) -> bool:
        return b'"part_kind"' in head and file.has_keys("kind", "parts.part_kind")

    def read(self, files: Sequence[SourceFile]) -> Iterable[Session]:
        (file,) = files
        histories: defaultdict[str | None, dict[object, _Message]] = defaultdict(dict)
        for number, message in enumerate(chain.from_iterable(saved_lists(file, _Message, ("kind", "parts")))):
            # A history that is saved whole after each run repeats its messages, which their times tell.
            times = message.timestamp, *[part.timestamp for part in message.parts]
            key = (times, repr(message.parts)) if any(times) else number
            histories[message.conversation_id].setdefault(key, message)
        for number, (named, history) in enumerate(histories.items(), 1):
            yield _session(named or numbered(file.stem, number), history.values())


def _session(session_id: str, history: Iterable[_Message]) -> Session:
    conversation, system = RebuiltConversation(count()), []
    chat = conversation.chat
    for message in history:
        time_s = parse_time_s(message.timestamp)
        if message.kind == "response":
            chat.add(_reply(message), time_s=time_s)
            chat.builder.requests[-1].start_s = parse_time_s(message.request_timestamp)
            continue
        system += [str(part.content) for part in message.parts if part.part_kind == "system-prompt"]
        conversation.set_prefix([Piece("system", text) for text in (*system, message.instructions) if text])
        for part in message.parts:
            chat.add(Message("user", content=_items(part)), time_s=parse_time_s(part.timestamp) or time_s)
    return session_of(session_id, [chat])


def _reply(message: _Message) -> Message:
    counts = message.usage or _Usage()
    usage = api_usage(
        counts.input_tokens or 0,
        counts.cache_read_tokens or 0,
        counts.cache_write_tokens or 0,
        counts.output_tokens or 0,
        counts.cache_write_1h_tokens,
    )
    if usage and (served := message.provider_details):
        usage.service_tier, usage.speed, usage.inference_geo = served.service_tier, served.speed, served.inference_geo
    items = [item for part in message.parts for item in _items(part)]
    return Message("assistant", content=items, id=message.provider_response_id, model=message.model_name, usage=usage)


def _items(part: _Part) -> list[Item | str]:
    match part.part_kind:
        case "tool-call":
            return [Item("tool_use", id=part.tool_call_id, name=part.tool_name, input=part.args)]
        case "tool-return" | "retry-prompt" if part.tool_name:
            is_error = part.part_kind == "retry-prompt" or part.outcome not in (None, "success")
            return [_result(part, is_error=is_error)]
        case "compaction":
            return [Item("compaction", content=str(part.content or _OPAQUE_SUMMARY))]
        case "thinking":
            return [Item("thinking", thinking=str(part.content or ""))]
        case "text" | "retry-prompt":
            return [str(part.content or "")]
        case "user-prompt":
            content = part.content if isinstance(part.content, list) else [part.content]
            return [item for one in content if (item := _user_item(one))]
    return []


def _result(part: _Part, *, is_error: bool) -> Item:
    """A tool may return files, alone or in a list among other values."""
    values = part.content if isinstance(part.content, list) else [part.content]
    if not any(map(_is_file, values)):
        return result_item(part.tool_call_id, part.content, is_error=is_error)
    others = [one for one in values if not _is_file(one)]
    item = result_item(part.tool_call_id, others[0] if len(others) == 1 else others or None, is_error=is_error)
    item.content = [str(item.content), *(file for one in values if _is_file(one) and (file := _user_item(one)))]
    return item


def _is_file(value: Any) -> bool:
    return isinstance(value, dict) and value.get("kind") in _FILE_KINDS


def _user_item(content: Any) -> Item | str | None:
    if not isinstance(content, dict):
        return str(content or "")
    if source := content.get("data") or content.get("url"):
        is_image = "image" in f"{content.get('media_type')} {content.get('kind')}"
        return Item("image" if is_image else "file", source=str(source).replace("-", "+").replace("_", "/"))
    return str(content.get("content") or "")
