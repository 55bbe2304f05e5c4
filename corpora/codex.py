"""Codex CLI's rollouts: one log for each thread, of Responses API items and the interface's events."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta, Struct, structs

from corpora.builder import ConversationBuilder, Request
from corpora.chat import Content, inclusive_usage, media_tokens_of, parts_of, text_of
from corpora.groups import read_each
from corpora.subagents import join_session
from corpora.tools import describe_tool
from corpora.values import Time, Tokens, parse_time_s
from simulator import (
    Block,
    InputError,
    Kind,
    ManualCompaction,
    PrefixChange,
    Reader,
    RecordedCall,
    RecordedCompaction,
    Session,
    SourceFile,
    Usage,
)

_LINE_TYPES = ("session_meta", "turn_context", "response_item", "compacted", "token_usage_record")
_EVENT_TYPES = ("token_count", "task_started", "task_complete", "thread_rolled_back")
_CALLS = ("function_call", "custom_tool_call", "local_shell_call", "tool_search_call", "web_search_call")
_OUTPUTS = ("function_call_output", "custom_tool_call_output", "tool_search_output")
_INSTRUCTIONS = ("# AGENTS.md instructions", "<user_instructions>")
_INJECTED = re.compile(r"<([a-z]+(?:_[a-z]+)+|skill)[ >].*</\1>\s*|</?image\b[^\n]*>", re.DOTALL)
_FAILED = re.compile(r'(?:Process exited with code|Exit code:|"exit_code":) ?-?[1-9]|\Aapply_patch verification failed')
_CIPHERTEXT_CHARS_PER_TOKEN = 5
_COPYING_GAP_S = 1.0
"""A fork's copied lines are stamped closer together than this."""


class _Tokens(Struct, gc=False):
    input_tokens: Tokens = None
    cached_input_tokens: Tokens = None
    cache_write_input_tokens: Tokens = None
    output_tokens: Tokens = None
    reasoning_output_tokens: Tokens = None


class _Totals(Struct, gc=False):
    input_tokens: int = 0
    output_tokens: int = 0


class _Info(Struct, gc=False):
    total_token_usage: _Totals | None = None
    last_token_usage: _Tokens | None = None
    model_context_window: Tokens = None


class _Payload(Struct, gc=False):
    """The fields that are used, of every type of line."""

    type: str | None = None
    id: str | None = None
    session_id: str | None = None
    forked_from_id: str | None = None
    source: Any = None
    subagent_history_start_ordinal: int | None = None
    cli_version: str | None = None
    base_instructions: Content = None
    model: str | None = None
    effort: str | None = None
    role: str | None = None
    content: Content = None
    summary: Content = None
    encrypted_content: str | None = None
    name: str | None = None
    call_id: str | None = None
    arguments: Any = None
    input: Any = None
    action: Any = None
    output: Content = None
    info: _Info | None = None
    turn_id: str | None = None
    num_turns: Annotated[int, Meta(ge=0)] = 0
    message: str | None = None
    replacement_history: "list[_Payload] | None" = None
    compaction_response_id: str | None = None
    response_id: str | None = None
    usage: _Tokens | None = None

    @property
    def parent_thread_id(self) -> str | None:
        match self.source:
            case {"subagent": {"thread_spawn": {"parent_thread_id": str(parent_id)}}}:
                return parent_id
        return self.session_id if self.session_id != self.id and isinstance(self.source, dict) else None


class _Line(Struct, gc=False):
    type: str
    payload: _Payload
    timestamp: Time = None
    ordinal: int | None = None


class CodexReader(Reader):
    """A thread, with the threads that it spawned as subagents."""

    def recognises(self, file: SourceFile, head: bytes) -> bool:
        is_typed = file.has_keys("type", "payload") and any(f'"{name}"'.encode() in head for name in _LINE_TYPES)
        return is_typed or file.has_keys("type", "payload.cli_version")

    def group(self, file: SourceFile, head: bytes) -> str:
        meta = _header(file.path)
        return (meta.session_id or meta.parent_thread_id if meta.parent_thread_id else meta.id) or str(file.path)

    def companions(self, path: Path) -> Iterable[Path]:
        return () if _header(path).parent_thread_id else sorted(path.parent.glob("rollout-*"))

    def read(self, files: Sequence[SourceFile]) -> Iterable[Session]:
        ids = count()
        read = sorted(read_each(files, lambda file: _Thread(file, ids)), key=lambda pair: len(pair[1].builder.blocks))
        # Of several copies of one thread, the longest is the latest.
        threads = {thread.id: (file, thread) for file, thread in read if thread.builder.requests}
        mains = [pair for pair in threads.values() if not pair[1].meta.parent_thread_id] or list(threads.values())
        children = [thread for _, thread in threads.values() if all(thread is not main for _, main in mains)]
        for child in children:
            child.builder.agent_id = child.id
        for file, main in mains:
            builders = [thread.builder for thread in (main, *children)]
            session = join_session(main.id, builders, window_tokens=main.window_tokens)
            session.source, children = file.label, []
            yield session


class _Thread:
    def __init__(self, file: SourceFile, ids: Iterator[int]) -> None:
        self.builder = ConversationBuilder(ids)
        self.id = file.stem
        self.meta = _Payload()
        self.window_tokens: int | None = None
        self._model = "unknown"
        self._effort: str | None = None
        self._is_copying = self._has_turn_ids = self._is_empty_turn = False
        self._totals: _Totals | None = None
        self._line_s: float | None = None
        self._ready_s: float | None = None
        """When the client could last have started a request."""
        self._reply: list[tuple[_Payload, float | None]] = []
        self._usage: Usage | None = None
        """With `_reply`, held back until it is clear that they are no summary call's."""
        self._unmeasured: Request | None = None
        """A request whose usage may follow its tools' results."""
        self._compaction: tuple[RecordedCompaction, float | None] | None = None
        """Held back until it is clear whether the user asked for it."""
        self._response_usage: dict[str | None, _Tokens | None] = {}
        self._user_turns: list[tuple[int, int]] = []
        """How many blocks and requests came before each."""
        for _, line in _lines(file):
            self._add(line, parse_time_s(line.timestamp))
        self._flush()

    def _add(self, line: _Line, time_s: float | None) -> None:
        payload = line.payload
        if self._is_copying and self._is_own(line, time_s):
            self._flush()
            self._is_copying = False
            if self.builder.requests and self.meta.session_id in (None, self.meta.id):
                # The cache key is the session's id, so the parent's entries are out of reach.
                self.builder.add_event(PrefixChange(), None)
        self._line_s = time_s
        if line.type == "response_item":
            self._item(payload, time_s)
        elif line.type == "event_msg":
            self._event(payload, time_s)
        elif line.type == "turn_context":
            self._settings(payload)
        elif line.type == "compacted":
            self._compacted(payload, time_s)
        elif line.type == "token_usage_record":
            self._response_usage[payload.response_id] = payload.usage
        elif line.type == "session_meta" and self.meta.id is None:
            self.meta, self.id = payload, payload.id or self.id
            self._is_copying = bool(payload.forked_from_id or payload.subagent_history_start_ordinal)
            if instructions := text_of(payload.base_instructions):
                self.builder.add_prefix(instructions)

    def _is_own(self, line: _Line, time_s: float | None) -> bool:
        """Whether a fork's copy of its parent's history has ended."""
        if line.ordinal is not None and self.meta.subagent_history_start_ordinal is not None:
            return line.ordinal >= self.meta.subagent_history_start_ordinal
        turn_id = line.payload.turn_id or ""
        if line.payload.type == "task_started" and turn_id[14:15] == self.id[14:15] == "7":  # UUIDs in time order.
            self._has_turn_ids = True
            return turn_id >= self.id
        return not self._has_turn_ids and (time_s or 0.0) - (self._line_s or time_s or 0.0) > _COPYING_GAP_S

    def _settings(self, context: _Payload) -> None:
        if (context.model or self._model, context.effort) == (self._model, self._effort):
            return
        self._flush_reply()
        if self.builder.requests and context.effort != self._effort:
            self.builder.add_event(PrefixChange(), None)
        self._model, self._effort = context.model or self._model, context.effort

    def _event(self, event: _Payload, time_s: float | None) -> None:
        if event.type == "token_count" and event.info:
            self._token_count(event.info)
        elif event.type == "task_started":
            self._flush()
            self._is_empty_turn, self._ready_s = True, time_s
        elif event.type == "task_complete" and self._is_empty_turn and self._compaction:
            compaction, end_s = self._compaction
            compaction.trigger = "manual"
            self.builder.add_event(ManualCompaction(), end_s and end_s - compaction.duration_s)
            self._flush()
        elif event.type == "thread_rolled_back" and event.num_turns and self._user_turns:
            self._flush()
            self.builder.add_rewind(*self._user_turns[-event.num_turns :][0], time_s)
            del self._user_turns[-event.num_turns :]

    def _token_count(self, info: _Info) -> None:
        self.window_tokens = max(self.window_tokens or 0, info.model_context_window or 0) or None
        usage = _usage(info.last_token_usage)
        if usage is None or (info.total_token_usage and info.total_token_usage == self._totals):
            return
        if self._usage:
            self._flush()
        self._totals = info.total_token_usage
        if self._unmeasured and not self._reply:
            self._measure(self._unmeasured, usage)
        else:
            self._usage = usage

    def _measure(self, request: Request, usage: Usage) -> None:
        request.step.usage, self._unmeasured = usage, None
        if self._totals and self.meta.id:
            request.step.request_id = f"codex/{self.id}/{self._totals.input_tokens}/{self._totals.output_tokens}"

    def _item(self, item: _Payload, time_s: float | None) -> None:
        if item.role == "assistant" or item.type == "reasoning" or item.type in _CALLS:
            if self._usage:
                self._flush()
            self._reply.append((item, time_s))
            return
        if item.type in _OUTPUTS:
            self._flush()
            text = text_of(item.output)
            is_error = bool(_FAILED.search(text[:200]) or _FAILED.search(text[-80:]))
            media_tokens = media_tokens_of(item.output)
            self.builder.add_result(item.call_id or "", text, time_s, is_error=is_error, media_tokens=media_tokens)
        elif item.type in ("message", "agent_message"):
            self._flush()
            self._message(item, time_s)
        else:
            return
        self._is_empty_turn, self._ready_s = False, time_s

    def _message(self, item: _Payload, time_s: float | None) -> None:
        builder = self.builder
        start = len(builder.blocks), len(builder.requests)
        for part in parts_of(item.content):
            text = part.text or ""
            if media_tokens := media_tokens_of(part):
                builder.add_input(Kind.IMAGE, "", time_s, media_tokens=media_tokens, label="image")
            elif _is_typed(item, text):
                builder.add_input(Kind.USER, text, time_s)
            elif item.type == "message" and not builder.blocks and not text.startswith("<image"):
                # The client sends its opening messages afresh after every compaction.
                builder.add_prefix(text, label="instructions" if text.startswith(_INSTRUCTIONS) else "system")
            elif text:
                builder.add_input(Kind.ATTACHMENT, text, time_s, label=item.role or "agent_message")
        if any(block.kind is Kind.USER for block in builder.blocks[start[0] :]):
            self._user_turns.append(start)

    def _compacted(self, record: _Payload, time_s: float | None) -> None:
        # A compaction made by the client logs its summary call like any other request.
        text = "".join([text_of(item.content) for item, _ in self._reply if item.role == "assistant"])
        is_summary = self._usage is not None and (not self._reply or (text and text in (record.message or "")))
        usage = self._usage if is_summary else _usage(self._response_usage.get(record.compaction_response_id or ""))
        if is_summary:
            self._reply, self._usage = [], None
        self._flush()
        self._unmeasured = None
        blocks, kept_ids = self._replacement(record)
        if not self.builder.requests:
            for block in blocks:
                self.builder.add_input(block.kind, block.text, time_s, media_tokens=block.media_tokens)
            return
        calls = (RecordedCall(self._model, usage, record.message or ""),) if usage else ()
        duration_s = max(0.0, time_s - self._ready_s) if time_s and self._ready_s else 0.0
        self._compaction = RecordedCompaction("auto", blocks, kept_ids, calls, duration_s), time_s

    def _replacement(self, record: _Payload) -> tuple[tuple[Block, ...], frozenset[int]]:
        """What is new in the context after a compaction, and what stays."""
        builder, summary = self.builder, record.message or ""
        items = record.replacement_history or []
        if record.replacement_history is None:
            kept_ids = frozenset(block.id for block in builder.blocks if block.kind is Kind.USER)
            return (builder.block(Kind.SUMMARY, summary),), kept_ids
        hidden_tokens = sum(len(item.encrypted_content or "") for item in items) // _CIPHERTEXT_CHARS_PER_TOKEN
        blocks, kept = [builder.block(Kind.SUMMARY, summary, media_tokens=hidden_tokens)], []
        earlier: dict[tuple[Kind, str], list[int]] = {}
        for block in builder.blocks:
            earlier.setdefault((block.kind, block.text), []).append(block.id)
        for item in items:
            kind = Kind.ASSISTANT if item.role == "assistant" else Kind.USER
            for text in (part.text for part in parts_of(item.content) if part.text and part.text != summary):
                if same := earlier.get((kind, text)):
                    kept.append(same.pop())
                elif kind is Kind.ASSISTANT or _is_typed(item, text):
                    blocks.append(builder.block(kind, text))
        return tuple(blocks), frozenset(kept)

    def _flush(self) -> None:
        if self._compaction:
            self.builder.add_event(*self._compaction)
            self._compaction = None
        self._flush_reply()

    def _flush_reply(self) -> None:
        if not self._reply and not self._usage:
            return
        if self._compaction:
            self._flush()
            return
        builder = self.builder
        # A response that was cut off reports no usage and is no request, but its first items stay in the context.
        is_cut_off = self._totals and not self._usage and all(item.type not in _CALLS for item, _ in self._reply)
        if not is_cut_off:
            self._unmeasured = request = builder.add_request(
                self._model, inherited=self._is_copying, client_version=self.meta.cli_version
            )
            if self._usage:
                self._measure(request, self._usage)
        add = builder.add_input if is_cut_off else builder.add_reply
        for item, time_s in self._reply:
            if item.type in _CALLS:
                self._call(item, time_s)
            else:
                kind = Kind.THINKING if item.type == "reasoning" else Kind.ASSISTANT
                add(kind, text_of(item.content) or text_of(item.summary), time_s)
        self._reply, self._usage, self._is_empty_turn = [], None, False

    def _call(self, item: _Payload, time_s: float | None) -> None:
        name = item.name or (item.type or "").removesuffix("_call")
        call_id = item.call_id or item.id or name
        self.builder.add_call(describe_tool(call_id, name, item.arguments or item.input or item.action), time_s)
        if item.type == "web_search_call":  # The provider runs it, and the rollout has no output.
            self.builder.add_result(call_id, "", time_s)


def _lines(file: SourceFile) -> Iterator[tuple[int, _Line]]:
    return file.records(_Line, keys=("type", "payload"), known=_is_used)


def _is_used(line: dict[str, Any]) -> bool:
    payload = line.get("payload")
    if line.get("type") == "event_msg":
        return not isinstance(payload, dict) or payload.get("type") in _EVENT_TYPES
    return line.get("type") in _LINE_TYPES


def _header(path: Path) -> _Payload:
    with suppress(InputError):
        for _, line in _lines(SourceFile(path, path.name)):
            return line.payload if line.type == "session_meta" else _Payload()
    return _Payload()


def _is_typed(item: _Payload, text: str) -> bool:
    """Whether a person wrote it: the client sends its own notices under the user's role too."""
    return item.role == "user" and bool(text) and not text.startswith(_INSTRUCTIONS) and not _INJECTED.fullmatch(text)


def _usage(tokens: _Tokens | None) -> Usage | None:
    if tokens is None:
        return None
    read, write = tokens.cached_input_tokens or 0, tokens.cache_write_input_tokens or 0
    usage = inclusive_usage(tokens.input_tokens or 0, read, write, tokens.output_tokens or 0)
    return usage and structs.replace(usage, thinking_tokens=tokens.reasoning_output_tokens or 0)
