"""Gemini CLI's chats: one document with `messages`, or a log of updates to one."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

from msgspec import Struct, field

from corpora.builder import ConversationBuilder
from corpora.groups import read_each
from corpora.subagents import join_session
from corpora.tools import describe_tool
from corpora.values import Time, Tokens, image_tokens, parse_time_s, render_arguments
from simulator import (
    Block,
    InputError,
    Kind,
    Reader,
    RecordedClearing,
    RecordedCompaction,
    Session,
    SourceFile,
    Usage,
)

_REFERENCED_FILES = "--- Content from referenced files ---"
_INJECTED = ("<session_context>", "<hook_context>", "This is the Gemini CLI.", "System: Please continue.")
_SUMMARY = "<state_snapshot>"
_MASKED = "<tool_output_masked>"
_COMPRESSED_BELOW = 0.7
"""A prompt that falls below this share of the one before was compressed."""
_KEPT_SHARE = 0.3
"""How much of the history the client keeps when it compresses."""


class _Media(Struct, gc=False):
    data: str | None = None


class _Response(Struct, gc=False):
    id: str | None = None
    response: dict[str, Any] | None = None


class _Part(Struct, rename="camel", gc=False):
    text: str | None = None
    thought: bool | None = None
    inline_data: _Media | None = None
    function_response: _Response | None = None


_Content = str | _Part | list[_Part | str] | None


class _Call(Struct, gc=False):
    id: str = ""
    name: str = "unknown"
    args: Any = None
    result: _Content = None
    status: str | None = None
    timestamp: Time = None


class _Tokens(Struct, gc=False):
    input: Tokens = None
    output: Tokens = None
    cached: Tokens = None
    thoughts: Tokens = None
    tool: Tokens = None


class _Record(Struct, rename="camel", gc=False):
    """A whole chat, its header, a message or an update."""

    session_id: str | None = None
    kind: str | None = None
    messages: "list[_Record] | None" = None
    update: "_Record | None" = field(default=None, name="$set")
    rewind_to: str | None = field(default=None, name="$rewindTo")
    id: str = ""
    type: str | None = None
    timestamp: Time = None
    content: _Content = None
    model: str | None = None
    tokens: _Tokens | None = None
    tool_calls: list[_Call] | None = None


class GeminiCliReader(Reader):
    """A chat, with those in the folder named after it as subagents."""

    def recognises(self, file: SourceFile, head: bytes) -> bool:
        # The second test is for a log whose header is damaged.
        return file.has_keys("sessionId", "projectHash") or (
            file.has_keys("id", "tokens.cached") and b'"gemini"' in head
        )

    def group(self, file: SourceFile, head: bytes) -> str:
        header = _header(file.path)
        if header.kind == "subagent":
            return str(file.path.parent)
        return f"{file.path.parent}/{header.session_id or file.path.name}"

    def companions(self, path: Path) -> Iterable[Path]:
        session_id = _header(path).session_id
        return sorted(
            file for folder in path.parent.iterdir() if folder.name == session_id for file in folder.glob("*")
        )

    def read(self, files: Sequence[SourceFile]) -> Iterable[Session]:
        ids = count()
        chats = [pair for pair in read_each(files, lambda file: _Chat(file, ids)) if pair[1].builder.requests]
        chats.sort(key=lambda pair: -len(pair[1].builder.requests))
        mains = [(file, chat) for file, chat in chats if not chat.is_subagent] or chats
        children = {chat.id: chat.builder for _, chat in reversed(chats) if chat.is_subagent and mains is not chats}
        for agent_id, builder in children.items():
            builder.agent_id = agent_id
        for file, chat in mains:
            session = join_session(chat.id, [chat.builder, *children.values()])
            session.source, children = file.label, {}
            yield session


class _Chat:
    def __init__(self, file: SourceFile, ids: Iterator[int]) -> None:
        self.builder = ConversationBuilder(ids)
        self.id = file.stem
        self.is_subagent = False
        self._model = "unknown"
        self._live: dict[str, tuple[int, int, list[Block]]] = {}
        """The messages in the context: how many blocks and requests came before each, and its own blocks."""
        self._masked: set[str] = set()
        self._last_prompt_tokens = 0
        """Zero after a recorded change to the history, which explains any fall."""
        self._is_replying = False
        records = self._merged(file)
        self._has_usage = any(record.tokens for record in records)
        for record in records:
            if record.rewind_to is not None:
                self._rewind(record.rewind_to)
            elif record.update:
                self._replace_history(record.update.messages or [])
            else:
                self._message(record)

    def _merged(self, file: SourceFile) -> list[_Record]:
        """The log with each message once, where it first appeared, and complete."""
        records: list[_Record] = []
        places: dict[str, int] = {}
        for _, record in file.records(_Record, keys=("id", "type")):
            if record.session_id:
                self.id, self.is_subagent = record.session_id, record.kind == "subagent"
            if record.rewind_to is not None or (record.update and record.update.messages is not None):
                records.append(record)
            for message in record.messages or [record]:
                if message.type not in ("user", "gemini"):
                    continue
                message.id = message.id or f"#{len(records)}"
                if (place := places.setdefault(message.id, len(records))) == len(records):
                    records.append(message)
                    continue
                # A result stays as it was first sent; the masking of it comes later.
                earlier = {call.id: call for call in records[place].tool_calls or () if call.result}
                if any(call.id in earlier and _MASKED in _text(call.result) for call in message.tool_calls or ()):
                    records.append(_Record(id=message.id, type="masked", tool_calls=message.tool_calls))
                message.tool_calls = [earlier.get(call.id, call) for call in message.tool_calls or ()]
                message.tokens = message.tokens or records[place].tokens
                records[place] = message
        return records

    def _message(self, message: _Record) -> None:
        if message.type == "masked":
            self._mask([message])
            return
        builder, time_s = self.builder, parse_time_s(message.timestamp)
        start, requests = len(builder.blocks), len(builder.requests)
        if message.type == "user":
            self._user(_parts(message.content), time_s)
        elif message.type == "gemini":
            self._reply(message, time_s)
        self._live[message.id] = start, requests, builder.blocks[start:]

    def _user(self, parts: list[_Part], time_s: float | None) -> None:
        builder, kind = self.builder, Kind.USER
        if responses := [part for part in parts if part.function_response]:
            for part in responses:
                if part.function_response and builder.open_call(call_id := part.function_response.id or ""):
                    builder.add_result(call_id, _text(part), time_s)
            return
        self._is_replying = False
        for part in parts:
            text = part.text or ""
            if _REFERENCED_FILES in text[:50]:
                kind = Kind.ATTACHMENT
            if part.inline_data:
                builder.add_input(Kind.IMAGE, "", time_s, media_tokens=_media_tokens(part), label="image")
            elif text:
                is_injected = text.lstrip().startswith(_INJECTED)
                builder.add_input(
                    Kind.SUMMARY if _SUMMARY in text else Kind.ATTACHMENT if is_injected else kind, text, time_s
                )

    def _reply(self, message: _Record, time_s: float | None) -> None:
        builder, usage, text = self.builder, _usage(message.tokens), _text(message.content)
        self._model = message.model or self._model
        if usage is None and self._has_usage and not self._is_replying and not message.tool_calls:
            builder.add_input(Kind.ASSISTANT, text, time_s)  # The client wrote it.
            return
        # A reply's calls can be recorded as a second message, without tokens.
        if usage or not (self._has_usage and self._is_replying):
            if usage:
                self._infer_compression(usage.prompt_tokens)
            request_id = f"gemini/{message.id}/{time_s}" if time_s else None
            builder.add_request(self._model, usage=usage, request_id=request_id)
        self._is_replying = True
        # Thoughts are billed as output, but later prompts do not count them.
        if text or not message.tool_calls:
            builder.add_reply(Kind.ASSISTANT, text, time_s)
        for call in message.tool_calls or ():
            builder.add_call(describe_tool(call.id, call.name, call.args), time_s)
            if call.result is not None:
                builder.add_result(
                    call.id,
                    _text(call.result),
                    parse_time_s(call.timestamp),
                    is_error=call.status in ("error", "cancelled"),
                    media_tokens=sum(map(_media_tokens, _parts(call.result))),
                )

    def _infer_compression(self, prompt_tokens: int) -> None:
        if prompt_tokens < _COMPRESSED_BELOW * self._last_prompt_tokens:
            sizes = {key: sum(len(block.text) for block in blocks) for key, (_, _, blocks) in self._live.items()}
            excess = (1 - _KEPT_SHARE) * sum(sizes.values())
            for key, size in list(sizes.items())[:-1]:
                if excess > 0:
                    excess -= size
                    del self._live[key]
            self._compact([self.builder.block(Kind.SUMMARY, "")], None)
        self._last_prompt_tokens = prompt_tokens

    def _rewind(self, message_id: str) -> None:
        if not self._live:
            return
        # Like the client, take an unknown message to mean all of them.
        first = message_id if message_id in self._live else next(iter(self._live))
        blocks, requests, _ = self._live[first]
        while self._live.popitem()[0] != first:
            pass
        self.builder.add_rewind(blocks, requests, None)
        self._last_prompt_tokens, self._is_replying = 0, False

    def _replace_history(self, messages: list[_Record]) -> None:
        self._mask(messages)
        listed = {message.id for message in messages}
        gone = [key for key, (_, _, blocks) in self._live.items() if key not in listed and blocks]
        new = [message for message in messages if message.id not in self._live and message.type in ("user", "gemini")]
        if not gone:
            if not self._live:
                self._has_usage = self._has_usage or any(message.tokens for message in new)
                for message in new:
                    self._message(message)
            return
        if not new and gone == [key for key, (_, _, blocks) in self._live.items() if blocks][-len(gone) :]:
            self._rewind(gone[0])
            return
        for key in gone:
            del self._live[key]
        texts = [_text(message.content) for message in new]
        if self.builder.requests and any(_SUMMARY in text for text in texts):
            blocks = [self.builder.block(Kind.SUMMARY if _SUMMARY in text else Kind.ATTACHMENT, text) for text in texts]
            self._compact(blocks, parse_time_s(new[0].timestamp))
        self._last_prompt_tokens = 0

    def _compact(self, blocks: list[Block], time_s: float | None) -> None:
        kept_ids = frozenset(block.id for _, _, kept in self._live.values() for block in kept)
        self.builder.add_event(RecordedCompaction(blocks=tuple(blocks), kept_ids=kept_ids), time_s)
        self._is_replying = False

    def _mask(self, messages: list[_Record]) -> None:
        masked = set()
        for message in messages:
            masked |= {call.id for call in message.tool_calls or () if _MASKED in _text(call.result)}
            for part in _parts(message.content):
                if part.function_response and _MASKED in _text(part):
                    masked.add(part.function_response.id or "")
        if (fresh := masked - self._masked) and self.builder.requests:
            self.builder.add_event(RecordedClearing(frozenset(fresh)), None)
            self._last_prompt_tokens = 0
        self._masked |= masked


def _header(path: Path) -> _Record:
    with suppress(InputError):
        for _, record in SourceFile(path, path.name).records(_Record):
            return record
    return _Record()


def _parts(content: _Content) -> list[_Part]:
    items = content if isinstance(content, list) else [] if content is None else [content]
    return [_Part(item) if isinstance(item, str) else item for item in items]


def _text(content: _Content) -> str:
    texts = []
    for part in _parts(content):
        if part.function_response:
            response = part.function_response.response or {}
            output = response.get("output")
            texts.append(output if isinstance(output, str) else render_arguments(response))
        elif part.text and not part.thought:
            texts.append(part.text)
    return "\n".join(texts)


def _media_tokens(part: _Part) -> int:
    return image_tokens(part.inline_data.data) if part.inline_data else 0


def _usage(tokens: _Tokens | None) -> Usage | None:
    if tokens is None or not tokens.input:
        return None
    read, thoughts = min(tokens.cached or 0, tokens.input), tokens.thoughts or 0
    uncached = tokens.input - read + (tokens.tool or 0)
    return Usage(uncached, read, 0, (tokens.output or 0) + thoughts, thinking_tokens=thoughts)
