"""pi's sessions: a log of entries, linear in version 1 and a tree since, or the events of `pi --mode json`."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import count
from typing import Any

import msgspec
from msgspec import Struct, field, structs

from corpora.branches import Branches
from corpora.builder import ConversationBuilder
from corpora.drift import Drift
from corpora.groups import split_sessions
from corpora.subagents import join_session
from corpora.summary_calls import cold_summary_call
from corpora.values import SignedTokens, Time, Usd, exclusive_usage, parse_time_s
from simulator import (
    Block,
    Guest,
    Kind,
    PrefixChange,
    Reader,
    RecordedCall,
    RecordedCompaction,
    RecordedEdit,
    RecordedKeepWarm,
    Rewind,
    Service,
    Session,
    SideCall,
    SourceFile,
    Usage,
    client_facts,
)
from simulator.messages import Tokens, describe_tool, image_tokens, render_arguments

_CLIENT = "pi"
_HEADER = re.compile(rb'"type"\s*:\s*"session"')
_OWN_WORDS = re.compile(rb'"(?:cacheRead|stopReason|toolCallId)"\s*:')
_USED_TYPES = ("session", "message", "compaction", "branch_summary", "custom_message", "context_edit", "usage")
_STREAMED_COMPACTIONS = ("compaction_end", "auto_compaction_end")
_STREAMED_TYPES = ("message_end", *_STREAMED_COMPACTIONS)
_OTHER_TYPES = """
    model_change thinking_level_change custom label session_info
    agent_start agent_end agent_settled turn_start turn_end message_start message_update queue_update
    tool_execution_start tool_execution_update tool_execution_end
    compaction_start auto_compaction_start auto_retry_start auto_retry_end
"""
_FAMILIAR_TYPES = frozenset((*_USED_TYPES, *_STREAMED_TYPES, *_OTHER_TYPES.split()))
_OMITS_FAILED_REPLIES_FROM = 3
_TEXT_KINDS = (Kind.USER, Kind.ASSISTANT, Kind.ATTACHMENT)


class _Part(Struct, gc=False):
    type: str | None = None
    text: str | None = None
    thinking: str | None = None
    data: str | None = None
    id: str | None = None
    name: str | None = None
    arguments: Any = None


class _Cost(Struct, gc=False):
    total: Usd = None


class _Usage(Struct, rename="camel", gc=False):
    input: SignedTokens = None
    output: Tokens = None
    reasoning: Tokens = None
    cache_read: Tokens = None
    cache_write: Tokens = None
    cache_write_1h: Tokens = field(default=None, name="cacheWrite1h")
    cost: _Cost | None = None


class _Message(Struct, rename="camel", gc=False):
    role: str | None = None
    content: str | list[_Part] | None = None
    timestamp: Time = None
    duration_ms: Tokens = None
    provider: str | None = None
    model: str | None = None
    response_model: str | None = None
    """Behind a router, the model that answered."""
    thinking_level: str | None = None
    sections: dict[str, Any] | None = None
    tools_added: list[Any] | None = None
    usage: _Usage | None = None
    stop_reason: str | None = None
    tool_call_id: str | None = None
    is_error: bool | None = None
    command: str | None = None
    output: str | None = None
    exclude_from_context: bool | None = None


class _Result(Struct, gc=False):
    """Of a compaction, in a stream."""

    summary: str | None = None
    usage: _Usage | None = None


class Entry(Struct, rename="camel", gc=False):
    type: str
    id: str | None = None
    parent_id: str | None = None
    timestamp: Time = None
    version: int | None = None
    cwd: str | None = None
    branched_from: str | None = None
    parent_session: str | None = None
    thinking_level: str | None = None
    message: _Message | None = None
    content: str | list[_Part] | None = None
    summary: str | None = None
    usage: _Usage | None = None
    first_kept_entry_id: str | None = None
    first_kept_entry_index: int | None = None
    retained_tail: list[_Message] | None = None
    target_id: str | None = None
    replacement: _Message | str | list[_Part] | None = None
    kind: str | None = None
    provider: str | None = None
    model: str | None = None
    result: _Result | None = None
    details: Any = None


class PiReader(Reader):
    """One session for each header. A branch's copied requests are billed to its parent, if that is in the corpus."""

    def recognises(self, file: SourceFile, head: bytes) -> bool:
        return is_pi_log(file)

    def read(self, files: Sequence[SourceFile]) -> Iterable[Session]:
        (file,) = files
        return file_sessions(file, _CLIENT)


def is_pi_log(file: SourceFile) -> bool:
    """By its header, or if that is damaged, by the words that pi's messages have and similar logs lack."""
    if file.has_keys("sessionId"):
        return False
    if file.has_keys("type", "id", "cwd") and _HEADER.search(file.head()):
        return True
    if file.has_keys("type", "id", "cwd", "version", "timestamp") and not file.has_keys("title"):  # Droid's has one.
        return True
    return file.has_keys("type", "parentId", "message.role") and bool(_OWN_WORDS.search(file.head()))


def file_sessions(file: SourceFile, client: str) -> Iterator[Session]:
    """One session for each header in a file of entries."""
    drift = Drift()
    records = drift.records(
        file,
        Entry,
        type_of=lambda entry: entry.type,
        familiar=_FAMILIAR_TYPES,
        keys=("type", "timestamp"),
        known=_is_used,
        lacks_usage=_lacks_usage,
    )
    for entries in list(split_sessions((entry for _, entry in records), _begins_another)):
        yield session_of(entries, client, file.stem, drift)


def session_of(entries: list[Entry], client: str, fallback_id: str, drift: Drift | None = None) -> Session:
    """The session that these entries log. OpenClaw is built on pi, so it is another `client` of the same format."""
    log = _Log(entries)
    return join_session(
        log.header.id or fallback_id,
        [log.builder],
        client=client,
        folder=log.header.cwd,
        logged_cost_usd=log.cost_usd,
        drift=drift,
    )


def _lacks_usage(entry: Entry) -> bool:
    is_reply = entry.type in ("message", "message_end") and entry.message and entry.message.role == "assistant"
    return bool(is_reply and entry.message and _usage(entry.message.usage) is None)


def _begins_another(entries: list[Entry], entry: Entry) -> bool:
    """Each resumed run of a stream repeats the header."""
    return entry.type == "session" and (entries[0].type != "session" or entry.id != entries[0].id)


class _Log:
    def __init__(self, entries: list[Entry]) -> None:
        self.builder = ConversationBuilder(count())
        self.header = entries[0] if entries[0].type == "session" else Entry("")
        self.cost_usd = 0.0
        """What pi itself made of the session's own calls."""
        self._is_stream = any(entry.type == "message_end" for entry in entries)
        is_branch = self.header.branched_from or self.header.parent_session
        self._branched_s = (parse_time_s(self.header.timestamp) or 0.0) if is_branch else 0.0
        self._branches = Branches(self.builder)
        self._entry_ids: dict[tuple[str | None, Time], str] = {}
        """By a message's role and time, which is all that a copy of it keeps."""
        self._thinking_level = self._sent_thinking_level = ""
        self._system_changes: list[str] = []
        """What they do to the cache depends on the next request's model."""
        self._summarised_ids: set[int] = set()
        self._removed_calls: set[str] = set()
        self._opening: list[Block] = []
        """What the newest compaction put first."""
        self._open_edit: RecordedEdit | None = None
        """Neighbouring entries that change the context are one edit."""
        self._ttl_s: float | None = None
        self._model = ""
        for number, entry in enumerate(entries):
            self._add(_as_entry(entry) if self._is_stream else entry, entry.id or f"#{number}")

    def _add(self, entry: Entry, entry_id: str) -> None:
        self._thinking_level = entry.thinking_level or self._thinking_level
        if entry.type == "session" or entry_id in self._branches:
            return
        time_s = parse_time_s(entry.timestamp)
        if entry.id:
            self._branches.move_to(entry.parent_id, time_s)
        if entry.type not in ("context_edit", "compaction"):
            self._open_edit = None
        paid = entry.message if entry.type == "message" and entry.message else entry
        if entry.type in _USED_TYPES and not self._is_copy(time_s):
            self.cost_usd += _cost_usd(paid.usage) or 0.0
        with self._branches.entry(entry_id):
            if entry.type == "message" and entry.message:
                self._entry_ids[entry.message.role, entry.message.timestamp] = entry_id
                self._message(entry.message, time_s)
            elif entry.type == "custom_message":
                self._input(Kind.ATTACHMENT, entry.content, time_s)
            elif entry.type == "compaction" and (written := _written_by_plug_in(entry)) and self.builder.requests:
                self._plug_in_opening(entry, written, time_s)
            elif entry.type == "compaction":
                self._compaction(entry, time_s)
            elif entry.type == "branch_summary":
                if calls := self._summary_calls(entry):
                    self.builder.add_event(RecordedCompaction(calls=calls, ok=False), time_s)
                self._input(Kind.ATTACHMENT, entry.summary, time_s)
            elif entry.type == "context_edit":
                self._edit(self._branches.blocks_of(entry.target_id or ""), entry.replacement, time_s)
            elif entry.type == "usage" and entry.kind == "cache_warm" and self.builder.requests:
                if call := _call(entry, cached=True):
                    self.builder.add_event(RecordedKeepWarm(call), time_s)
            elif entry.type == "usage" and entry.kind == "plug_in_summary" and (usage := _usage(entry.usage)):
                if call := _call(entry, cached=usage.cache_read_tokens > 0):
                    self.builder.add_event(RecordedCompaction("manual", calls=(call,), ok=False), time_s)
            elif entry.type == "usage" and (call := _call(entry, cached=False)):
                self.builder.add_event(SideCall(call, "usage"), time_s)

    def _is_copy(self, time_s: float | None) -> bool:
        return time_s is not None and time_s < self._branched_s

    def _message(self, message: _Message, time_s: float | None) -> None:
        if message.role == "assistant":
            self._assistant(message, time_s)
        elif message.role == "system":
            self._system(message)
        elif message.role == "toolResult":
            parts = _parts(message.content)
            self.builder.add_result(
                message.tool_call_id or "",
                "\n".join([part.text for part in parts if part.text]),
                time_s,
                is_error=bool(message.is_error),
                media_tokens=sum(image_tokens(part.data, self._model) for part in parts if part.type == "image"),
            )
            if call := _call(message, cached=False):
                self.builder.add_event(SideCall(call, "tool"), None)
        elif message.role == "bashExecution" and not message.exclude_from_context:
            text = f"{message.command or ''}\n{message.output or ''}"
            self.builder.add_input(Kind.ATTACHMENT, text, time_s, label="command")
        elif message.role in ("custom", "hookMessage"):
            self._input(Kind.ATTACHMENT, message.content, time_s)
        elif message.role == "user":
            self._sent_thinking_level = self._thinking_level  # A new level takes effect with the next prompt.
            self._input(Kind.USER, message.content, time_s)

    def _system(self, message: _Message) -> None:
        sections = [text for text in (message.sections or {}).values() if isinstance(text, str)]
        text = "\n\n".join(filter(None, [*(part.text for part in _parts(message.content)), *sections]))
        tools = msgspec.json.encode(message.tools_added, order="sorted").decode() if message.tools_added else ""
        if self.builder.requests:
            self._system_changes.append(tools + text)
            return
        for label, recorded in (("tools", tools), ("system", text)):
            if recorded:
                self.builder.add_prefix(recorded, label=label)

    def _apply_settings(self, model: str, message: _Message) -> None:
        facts = client_facts(_CLIENT, model, provider=message.provider)
        if not facts.keeps_cache_over_effort:
            self.builder.set_thinking(message.thinking_level or self._sent_thinking_level)
        for text in self._system_changes:
            if facts.keeps_cache_over_system_message:
                self.builder.add_input(Kind.ATTACHMENT, text, None, label="system")
            else:
                self.builder.add_event(PrefixChange(), None)
        self._system_changes.clear()

    def _input(self, kind: Kind, content: str | list[_Part] | None, time_s: float | None) -> None:
        for part in _parts(content):
            if part.type == "image":
                self.builder.add_input(
                    Kind.IMAGE, "", time_s, media_tokens=image_tokens(part.data, self._model), label="image"
                )
            elif part.text:
                self.builder.add_input(kind, part.text, time_s)

    def _assistant(self, message: _Message, end_s: float | None) -> None:
        builder, failed = self.builder, message.stop_reason in ("aborted", "error")
        usage, start_s = _usage(message.usage, is_final=not failed), parse_time_s(message.timestamp)
        if usage is None and (failed or message.provider == "openclaw"):  # OpenClaw logs its own notices as replies.
            return
        if usage and usage.cache_write_tokens:
            self._ttl_s = 3600.0 if usage.cache_write_1h_tokens else None
        self._model = model = message.response_model or message.model or "unknown"
        self._apply_settings(model, message)
        request = builder.add_request(
            model,
            service=Service(provider=message.provider),
            start_s=start_s,
            usage=usage,
            ttl_s=self._ttl_s,
            request_id=f"pi/{start_s:.3f}/{usage.prompt_tokens}/{usage.output_tokens}" if start_s and usage else None,
            copied=self._is_stream or self._is_copy(end_s),  # The session file knows more than its stream.
        )
        is_omitted = failed and (self.header.version or 1) >= _OMITS_FAILED_REPLIES_FROM
        for part in _parts(message.content):
            if part.type == "toolCall" and not is_omitted:
                builder.add_call(describe_tool(part.id or "", part.name or "unknown", part.arguments), end_s)
            elif part.type == "thinking":
                builder.add_reply(Kind.THINKING, part.thinking or "", end_s)
            elif part.text:
                builder.add_reply(Kind.ASSISTANT, part.text, end_s)
        if is_omitted:
            builder.add_event(Rewind(frozenset(block.id for block in request.reply)), None)

    def _compaction(self, entry: Entry, time_s: float | None) -> None:
        builder = self.builder
        if not builder.requests:
            builder.add_input(Kind.SUMMARY, entry.summary or "", time_s)
            return
        kept_ids, leaving = self._split(entry)
        summary = builder.block(Kind.SUMMARY, entry.summary or "")
        calls = self._summary_calls(entry) or (cold_summary_call(builder.requests[-1].step, leaving, summary.text),)
        builder.add_event(RecordedCompaction(blocks=(summary,), kept_ids=kept_ids, calls=calls), time_s)
        self._opening = [summary]

    def _plug_in_opening(self, entry: Entry, texts: list[str], time_s: float | None) -> None:
        """Our plug-in uses a compaction to put text first. No model is called for it."""
        kept_ids, leaving = self._split(entry)
        labels = [Guest.note_label if Guest.is_note(text) else "mod" for text in texts]
        new = [
            self.builder.block(Kind.ATTACHMENT, text, label=label) for text, label in zip(texts, labels, strict=True)
        ]
        edit = self._change([*self._opening, *leaving], new, time_s)
        edit.before_id, self._opening = min(kept_ids - edit.block_ids, default=None), new

    def _split(self, entry: Entry) -> tuple[frozenset[int], list[Block]]:
        """The ids of the blocks that a compaction keeps, and the blocks that leave with it."""
        builder = self.builder
        path, first_kept = self._branches.path, entry.first_kept_entry_id or f"#{entry.first_kept_entry_index}"
        kept = path[path.index(first_kept) :] if first_kept in path else []
        kept += [self._entry_ids.get((message.role, message.timestamp), "") for message in entry.retained_tail or ()]
        kept_ids = frozenset(block.id for key in kept for block in self._branches.blocks_of(key))
        live_ids = {block.id for key in path for block in self._branches.blocks_of(key)} - self._summarised_ids
        leaving = [block for block in builder.blocks if block.id in live_ids and block.id not in kept_ids]
        self._summarised_ids.update(block.id for block in leaving)
        return kept_ids, leaving

    def _edit(self, blocks: list[Block], content: _Message | str | list[_Part] | None, time_s: float | None) -> None:
        """An entry's content is replaced, or with None removed."""
        parts = _parts(content.content if isinstance(content, _Message) else content)
        text = "\n".join([part.text for part in parts if part.text])
        calls = {part.id: part for part in parts if part.type == "toolCall"}
        has_thinking, said = (
            any(part.type == "thinking" for part in parts),
            [b for b in blocks if b.kind in _TEXT_KINDS],
        )
        leaving, new = [], []
        for old in blocks:
            if old.kind is Kind.TOOL_CALL and old.tool and (call := calls.get(old.tool.call_id)):
                if call.arguments != old.tool.arguments:
                    leaving.append(old)
                    new.append(self.builder.block(old.kind, render_arguments(call.arguments), tool=old.tool))
            elif old.kind is Kind.TOOL_CALL and old.tool:  # Its result goes with it.
                leaving += [block for block in self.builder.blocks if block.tool is old.tool]
                self._removed_calls.add(old.tool.call_id)
            elif old.tool:  # A result without content is blanked, for as long as its call stays.
                if old.tool.call_id not in self._removed_calls:
                    leaving.append(old)
                    new.append(self.builder.block(old.kind, text, tool=old.tool))
            elif old.kind is Kind.THINKING:
                leaving += [old] * (not has_thinking)
            elif old.kind is Kind.IMAGE:
                leaving += [old] * (not any(part.type == "image" for part in parts))
            elif said and text != "\n".join([block.text for block in said]):
                leaving.append(old)
                if text and old is said[0]:
                    new.append(self.builder.block(old.kind, text, label=old.label))
        if leaving:
            self._change(leaving, new, time_s)

    def _change(self, leaving: list[Block], new: list[Block], time_s: float | None) -> RecordedEdit:
        if (edit := self._open_edit) is None:
            self.builder.add_event(edit := RecordedEdit(frozenset()), time_s)
        edit.block_ids, edit.blocks = edit.block_ids | {block.id for block in leaving}, (*edit.blocks, *new)
        self._open_edit = edit
        return edit

    def _summary_calls(self, entry: Entry) -> tuple[RecordedCall, ...]:
        """A summary is written from a rendered copy of the conversation, so it cannot read the cache."""
        usage, requests = _usage(entry.usage), self.builder.requests
        if usage is None or not requests:
            return ()
        last = requests[-1].step
        return (RecordedCall(last.model, usage, entry.summary or "", cached=False, service=last.service),)


def _written_by_plug_in(entry: Entry) -> list[str]:
    with suppress(msgspec.ValidationError):
        written = entry.details.get("plugIn") if isinstance(entry.details, dict) else None
        return [text for _, text in msgspec.convert(written, list[tuple[str, str]])]
    return []


def _as_entry(event: Entry) -> Entry:
    """What the session file would hold for an event of a stream."""
    if event.type == "message_end" and (message := event.message):
        time_s = parse_time_s(message.timestamp)
        if time_s and message.role == "assistant":
            time_s += (message.duration_ms or 0) / 1000
        return Entry("message", timestamp=time_s, message=message)
    if event.type in _STREAMED_COMPACTIONS and event.result:
        return Entry("compaction", summary=event.result.summary, usage=event.result.usage)
    return event


def _call(paid: Entry | _Message, *, cached: bool) -> RecordedCall | None:
    """A call beside the conversation. One that names no model has pi's own price."""
    if (usage := _usage(paid.usage)) is None:
        return None
    cost_usd = None if paid.model else _cost_usd(paid.usage) or None
    service = Service(provider=paid.provider)
    return RecordedCall(paid.model or "unknown", usage, cached=cached, service=service, cost_usd=cost_usd)


def _cost_usd(tokens: _Usage | None) -> float | None:
    return tokens.cost.total if tokens and tokens.cost else None


def _is_used(entry: dict[str, Any]) -> bool:
    return entry.get("type") in (*_USED_TYPES, *_STREAMED_TYPES)


def _parts(content: str | list[_Part] | None) -> list[_Part]:
    return [_Part("text", content)] if isinstance(content, str) else content or []


def _usage(tokens: _Usage | None, *, is_final: bool = True) -> Usage | None:
    if tokens is None:
        return None
    write = tokens.cache_write or 0
    write_1h = min(write, tokens.cache_write_1h or 0)
    usage = exclusive_usage(tokens.input or 0, tokens.cache_read or 0, write, tokens.output or 0)
    return usage and structs.replace(
        usage, cache_write_1h_tokens=write_1h, output_is_final=is_final, thinking_tokens=tokens.reasoning or 0
    )
