"""Qwen Code's chats: a tree of records as in Claude Code, around the message parts of Gemini CLI."""

import heapq
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import count
from pathlib import Path

from msgspec import Struct, field
from msgspec.structs import replace

from corpora.branches import Branches
from corpora.builder import ConversationBuilder
from corpora.drift import Drift
from corpora.gemini_cli.records import Part, text_of
from corpora.groups import read_each, split_sessions
from corpora.subagents import join_session
from corpora.values import Time, parse_time_s
from simulator import (
    Kind,
    ManualCompaction,
    Reader,
    RecordedCall,
    RecordedCompaction,
    Session,
    SideCall,
    SourceFile,
    Usage,
    model_facts,
)
from simulator.messages import Tokens, describe_tool, image_tokens, inclusive_usage

_TYPES = ("user", "assistant", "tool_result", "system")
_COMPRESSED = 1
_TELEMETRY = ".telemetry.json"
_NO_WRITES = "Qwen Code logs no cache writes, so on Claude models all input that was not read is billed as written."


class _Message(Struct, gc=False):
    role: str | None = None
    parts: list[Part] = []


class _UsageMetadata(Struct, rename="camel", gc=False):
    prompt_token_count: Tokens = None
    cached_content_token_count: Tokens = None
    candidates_token_count: Tokens = None
    thoughts_token_count: Tokens = None
    total_token_count: Tokens = None

    @property
    def usage(self) -> Usage | None:
        """Whether the candidates include the thoughts depends on the provider; the total settles it."""
        prompt, output, thoughts = (
            tokens or 0 for tokens in (self.prompt_token_count, self.candidates_token_count, self.thoughts_token_count)
        )
        if self.total_token_count != prompt + output:
            output += thoughts
        usage = inclusive_usage(prompt, self.cached_content_token_count or 0, 0, output)
        return usage and replace(usage, thinking_tokens=thoughts)


class _Telemetry(Struct, gc=False):
    model: str | None = None
    input_token_count: Tokens = None
    cached_content_token_count: Tokens = None
    output_token_count: Tokens = None
    thoughts_token_count: Tokens = None
    total_token_count: Tokens = None

    @property
    def usage(self) -> Usage | None:
        prompt = self.input_token_count, self.cached_content_token_count
        return _UsageMetadata(*prompt, self.output_token_count, self.thoughts_token_count, self.total_token_count).usage


class _Compression(Struct, rename="camel", gc=False):
    compression_status: int | str = _COMPRESSED
    trigger_reason: str | None = None


class _Payload(Struct, rename="camel", gc=False):
    ui_event: _Telemetry = field(default_factory=_Telemetry)
    info: _Compression = field(default_factory=_Compression)
    compressed_history: list[_Message] = []


class _CallResult(Struct, gc=False):
    status: str | None = None


class _Record(Struct, rename="camel", gc=False):
    type: str
    subtype: str | None = None
    uuid: str | None = None
    parent_uuid: str | None = None
    session_id: str | None = None
    is_sidechain: bool | None = None
    timestamp: Time = None
    cwd: str | None = None
    version: str | None = None
    model: str | None = None
    message: _Message = field(default_factory=_Message)
    usage_metadata: _UsageMetadata = field(default_factory=_UsageMetadata)
    context_window_size: Tokens = None
    tool_call_result: _CallResult | None = None
    system_payload: _Payload = field(default_factory=_Payload)


class QwenCodeReader(Reader):
    """A session for each chat. Newer versions keep its telemetry in a second file."""

    def recognises(self, file: SourceFile, head: bytes) -> bool:
        return file.has_keys("type", "uuid", "sessionId") and (
            file.has_keys("message.parts") or file.has_keys("subtype", "systemPayload")
        )

    def group(self, file: SourceFile, head: bytes) -> str:
        return str(file.path.with_name(file.path.name.replace(_TELEMETRY, ".jsonl")))

    def companions(self, path: Path) -> Iterable[Path]:
        names = {path.name.replace(".jsonl", _TELEMETRY), path.name.replace(_TELEMETRY, ".jsonl")} - {path.name}
        return [other for name in names if (other := path.with_name(name)).is_file()]

    def read(self, files: Sequence[SourceFile]) -> Iterable[Session]:
        drift = Drift()
        found = list(read_each(files, lambda file: _records(file, drift)))
        telemetry = {one.uuid: one for file, records in found if _TELEMETRY in file.path.name for one in records}
        for file, records in found:
            if _TELEMETRY not in file.path.name:
                yield from self._sessions(file, records, [*telemetry.values()], drift)

    def _sessions(
        self, file: SourceFile, records: list[_Record], telemetry: list[_Record], drift: Drift
    ) -> Iterator[Session]:
        for part in split_sessions(records, _begins_another):
            if part[0].is_sidechain:  # A subagent's requests are billed by the telemetry in its parent's chat.
                continue
            chat = _Chat(_with_telemetry(part, telemetry))
            session = join_session(
                part[-1].session_id or file.stem,
                [chat.builder],
                client="qwen-code",
                folder=part[0].cwd,
                window_tokens=max(record.context_window_size or 0 for record in part) or None,
                drift=drift,
            )
            session.source = file.label
            session.notes += (_NO_WRITES,) * chat.has_guessed_writes
            yield session


def _records(file: SourceFile, drift: Drift) -> list[_Record]:
    numbered = drift.records(
        file,
        _Record,
        type_of=lambda record: record.type,
        familiar=_TYPES,
        keys=("type", "sessionId"),
        known=lambda value: value.get("type") in _TYPES[:3] or value.get("subtype") in _Chat.SUBTYPES,
        lacks_usage=lambda record: record.type == "assistant" and record.usage_metadata.usage is None,
    )
    return [record for _, record in numbered]


def _with_telemetry(chat: list[_Record], telemetry: list[_Record]) -> list[_Record]:
    """Merged by time. The second file's records name a parent, but are no branches of the tree."""
    seen, session_ids = {record.uuid for record in chat}, {record.session_id for record in chat}
    own = [
        replace(one, parent_uuid=None) for one in telemetry if one.session_id in session_ids and one.uuid not in seen
    ]
    return list(heapq.merge(own, chat, key=lambda record: parse_time_s(record.timestamp) or 0.0)) if own else chat


def _begins_another(records: list[_Record], record: _Record) -> bool:
    return record.parent_uuid is None and record.session_id != records[-1].session_id


class _Chat:
    SUBTYPES = ("ui_telemetry", "chat_compression")

    def __init__(self, records: list[_Record]) -> None:
        self.builder = ConversationBuilder(count())
        self.has_guessed_writes = False
        self._model = "unknown"
        self._branches = Branches(self.builder)
        self._replies = Counter(record.usage_metadata.usage for record in records if record.type == "assistant")
        self._caches = any(usage and usage.cache_read_tokens for usage in self._replies)
        self._other_calls: list[RecordedCall] = []
        """Telemetry that repeats no reply's usage: a summary call, a subagent's request or a side query."""
        for number, record in enumerate(records):
            if record.subtype == "ui_telemetry" and record.parent_uuid is None:
                self._telemetry(record.system_payload.ui_event)
            elif (key := record.uuid or f"#{number}") not in self._branches:
                time_s = parse_time_s(record.timestamp)
                if record.parent_uuid:
                    self._branches.move_to(record.parent_uuid, time_s)
                with self._branches.entry(key):
                    self._add(record, time_s)
        self._bill_other_calls()

    def _add(self, record: _Record, time_s: float | None) -> None:
        if record.subtype == "ui_telemetry":
            self._telemetry(record.system_payload.ui_event)
        elif record.subtype == "chat_compression":
            self._compression(record.system_payload, time_s)
        elif record.type == "assistant":
            self._reply(record, time_s)
        elif record.type in _TYPES:
            for part in record.message.parts:
                self._input(record, part, time_s)

    def _input(self, record: _Record, part: Part, time_s: float | None) -> None:
        if response := part.function_response:
            is_error = bool(record.tool_call_result and record.tool_call_result.status == "error")
            self.builder.add_result(response.id or "", text_of(part), time_s, is_error=is_error)
        elif part.inline_data:
            media_tokens = image_tokens(part.inline_data.data, self._model)
            self.builder.add_input(Kind.IMAGE, "", time_s, media_tokens=media_tokens, label="image")
        elif part.text:
            is_typed = record.type == "user" and record.subtype is None
            self.builder.add_input(Kind.USER if is_typed else Kind.ATTACHMENT, part.text, time_s)

    def _reply(self, record: _Record, time_s: float | None) -> None:
        self._bill_other_calls()
        self._model, usage = record.model or self._model, record.usage_metadata.usage
        self.builder.add_request(
            self._model,
            usage=usage and self._with_writes(self._model, usage),
            request_id=record.uuid,
            client_version=record.version,
        )
        for part in record.message.parts:
            if call := part.function_call:
                self.builder.add_call(describe_tool(call.id or "", call.name or "unknown", call.args), time_s)
            elif part.text:
                self.builder.add_reply(Kind.THINKING if part.thought else Kind.ASSISTANT, part.text, time_s)

    def _with_writes(self, model: str, usage: Usage) -> Usage:
        if not (self._caches and model_facts(model).is_claude):
            return usage
        self.has_guessed_writes = True
        return replace(usage, uncached_tokens=0, cache_write_tokens=usage.uncached_tokens)

    def _telemetry(self, event: _Telemetry) -> None:
        if (usage := event.usage) is None:
            return
        if self._replies[usage]:
            self._replies[usage] -= 1
        else:
            model = event.model or self._model
            self._other_calls.append(RecordedCall(model, self._with_writes(model, usage), cached=False))

    def _bill_other_calls(self) -> None:
        for call in self._other_calls:
            self.builder.add_event(SideCall(call, "usage"), None)
        self._other_calls = []

    def _compression(self, payload: _Payload, time_s: float | None) -> None:
        """The new history is a summary, a fixed reply, and copies of the newest messages."""
        builder, history = self.builder, payload.compressed_history
        if payload.info.compression_status != _COMPRESSED or not history or not builder.requests:
            return
        summary, copies = text_of([*history[0].parts]), [part for message in history[1:] for part in message.parts]
        call_ids, texts = {part.function_call.id for part in copies if part.function_call}, {one.text for one in copies}
        kept_ids = frozenset(
            block.id
            for block in builder.blocks
            if (block.tool.call_id in call_ids if block.tool else block.text in texts)
        )
        # The last other call wrote the summary. If it read the cache, it was sent at the end of the conversation.
        calls = tuple(replace(call, cached=call.usage.cache_read_tokens > 0) for call in self._other_calls[-1:])
        del self._other_calls[-1:]
        is_manual = payload.info.trigger_reason == "manual"
        if is_manual:
            builder.add_event(ManualCompaction(), time_s)
        blocks = (builder.block(Kind.SUMMARY, summary),)
        builder.add_event(RecordedCompaction("manual" if is_manual else "auto", blocks, kept_ids, calls), time_s)
