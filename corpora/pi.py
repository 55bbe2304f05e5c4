"""pi's sessions: a log of entries, linear in version 1 and a tree since."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import count
from typing import Any, NamedTuple

from msgspec import Struct, field, structs

from corpora.builder import ConversationBuilder
from corpora.subagents import join_session
from corpora.tools import describe_tool
from corpora.values import Time, Tokens, image_tokens, parse_time_s
from simulator import (
    Block,
    Input,
    Kind,
    PrefixChange,
    Reader,
    RecordedCall,
    RecordedClearing,
    RecordedCompaction,
    Rewind,
    Session,
    SourceFile,
    Usage,
)

_USED_TYPES = ("session", "message", "compaction", "branch_summary", "custom_message", "context_edit")
_OMITS_FAILED_REPLIES_FROM = 3


class _Part(Struct, gc=False):
    type: str | None = None
    text: str | None = None
    thinking: str | None = None
    data: str | None = None
    id: str | None = None
    name: str | None = None
    arguments: Any = None


class _Usage(Struct, rename="camel", gc=False):
    input: Tokens = None
    output: Tokens = None
    reasoning: Tokens = None
    cache_read: Tokens = None
    cache_write: Tokens = None
    cache_write_1h: Tokens = field(default=None, name="cacheWrite1h")


class _Message(Struct, rename="camel", gc=False):
    role: str | None = None
    content: str | list[_Part] | None = None
    timestamp: Time = None
    model: str | None = None
    usage: _Usage | None = None
    stop_reason: str | None = None
    tool_call_id: str | None = None
    is_error: bool | None = None
    command: str | None = None
    output: str | None = None
    exclude_from_context: bool | None = None


class _Entry(Struct, rename="camel", gc=False):
    type: str
    id: str | None = None
    parent_id: str | None = None
    timestamp: Time = None
    version: int | None = None
    branched_from: str | None = None
    parent_session: str | None = None
    thinking_level: str | None = None
    message: _Message | None = None
    content: str | list[_Part] | None = None
    summary: str | None = None
    usage: _Usage | None = None
    first_kept_entry_id: str | None = None
    first_kept_entry_index: int | None = None
    target_id: str | None = None


class _Node(NamedTuple):
    parent_id: str | None
    blocks: list[Block]


class PiReader(Reader):
    """One session for each file. A branch's copied requests are billed to its parent, if that is in the corpus."""

    def recognises(self, file: SourceFile, head: bytes) -> bool:
        is_header = file.has_keys("type", "id", "cwd") and (b'"session"' in head or file.has_keys("version"))
        return (is_header and not file.has_keys("sessionId")) or file.has_keys("type", "parentId", "message.role")

    def read(self, files: Sequence[SourceFile]) -> Iterable[Session]:
        (file,) = files
        log = _Log()
        for number, (_, entry) in enumerate(file.records(_Entry, keys=("type", "timestamp"), known=_is_used)):
            log.add(entry, number)
        yield join_session(log.header.id or file.stem, [log.builder])


class _Log:
    def __init__(self) -> None:
        self.builder = ConversationBuilder(count())
        self.header = _Entry("")
        self._nodes: dict[str, _Node] = {}
        self._path: dict[str, tuple[int, int]] = {}
        """The entries from the root to the current one, with how many blocks and requests there were after each."""
        self._thinking_level: str | None = None
        self._sent_thinking_level: str | None = None
        self._ttl_s: float | None = None

    def add(self, entry: _Entry, number: int) -> None:
        self._thinking_level = entry.thinking_level or self._thinking_level
        if entry.type == "session":
            self.header = self.header if self.header.type else entry
            return
        entry_id, time_s = entry.id or f"#{number}", parse_time_s(entry.timestamp)
        if entry_id in self._nodes:
            return
        # An unknown parent was on a damaged line.
        if entry.id and (entry.parent_id is None or entry.parent_id in self._nodes):
            self._move_to(entry.parent_id, time_s)
        start = len(self.builder.blocks)
        if entry.type == "message" and entry.message:
            self._message(entry.message, time_s)
        elif entry.type == "custom_message":
            self._input(Kind.ATTACHMENT, entry.content, time_s)
        elif entry.type == "compaction":
            self._compaction(entry, time_s)
        elif entry.type == "branch_summary":
            if calls := self._summary_calls(entry):
                self.builder.add_event(RecordedCompaction(calls=calls, ok=False), time_s)
            self._input(Kind.ATTACHMENT, entry.summary, time_s)
        elif entry.type == "context_edit" and (target := self._nodes.get(entry.target_id or "")):
            self._clear(target.blocks, time_s)
        self._nodes[entry_id] = _Node(next(reversed(self._path), None), self.builder.blocks[start:])
        self._path[entry_id] = len(self.builder.blocks), len(self.builder.requests)

    def _move_to(self, entry_id: str | None, time_s: float | None) -> None:
        """Abandon the current branch back to the common ancestor, and take up the other one from there."""
        if entry_id == next(reversed(self._path), None):
            return
        builder, returning = self.builder, []
        while entry_id is not None and entry_id not in self._path:
            returning.append(entry_id)
            entry_id = self._nodes[entry_id].parent_id
        while self._path and next(reversed(self._path)) != entry_id:
            self._path.popitem()
        builder.add_rewind(*self._path.get(entry_id or "", (0, 0)), time_s)
        halves = Counter(block.tool.call_id for key in returning for block in self._nodes[key].blocks if block.tool)
        for key in reversed(returning):
            # Copies keep their keys: to the cache they are the same bytes.
            copies = [
                structs.replace(block, id=builder.block(block.kind, "").id)
                for block in self._nodes[key].blocks
                if block.tool is None or halves[block.tool.call_id] == 2
            ]
            self._nodes[key].blocks[:] = copies
            builder.blocks += copies
            if copies:
                builder.add_event(Input(tuple(copies)), time_s)
            self._path[key] = len(builder.blocks), len(builder.requests)

    def _message(self, message: _Message, time_s: float | None) -> None:
        if message.role == "assistant":
            self._assistant(message, time_s)
        elif message.role == "toolResult":
            parts = _parts(message.content)
            self.builder.add_result(
                message.tool_call_id or "",
                "\n".join([part.text for part in parts if part.text]),
                time_s,
                is_error=bool(message.is_error),
                media_tokens=sum(image_tokens(part.data) for part in parts if part.type == "image"),
            )
        elif message.role == "bashExecution" and not message.exclude_from_context:
            text = f"{message.command or ''}\n{message.output or ''}"
            self.builder.add_input(Kind.ATTACHMENT, text, time_s, label="command")
        elif message.role in ("custom", "hookMessage"):
            self._input(Kind.ATTACHMENT, message.content, time_s)
        elif message.role == "user":
            # A new thinking level takes effect with the next prompt.
            if self.builder.requests and self._thinking_level != self._sent_thinking_level:
                self.builder.add_event(PrefixChange(), None)
            self._sent_thinking_level = self._thinking_level
            self._input(Kind.USER, message.content, time_s)

    def _input(self, kind: Kind, content: str | list[_Part] | None, time_s: float | None) -> None:
        for part in _parts(content):
            if part.type == "image":
                self.builder.add_input(Kind.IMAGE, "", time_s, media_tokens=image_tokens(part.data), label="image")
            elif part.text:
                self.builder.add_input(kind, part.text, time_s)

    def _assistant(self, message: _Message, end_s: float | None) -> None:
        builder, failed = self.builder, message.stop_reason in ("aborted", "error")
        usage, start_s = _usage(message.usage, is_final=not failed), parse_time_s(message.timestamp)
        if usage is None and failed:
            return
        if usage and usage.cache_write_tokens:
            self._ttl_s = 3600.0 if usage.cache_write_1h_tokens else None
        is_branch = self.header.branched_from or self.header.parent_session
        request = builder.add_request(
            message.model or "unknown",
            start_s=start_s,
            usage=usage,
            ttl_s=self._ttl_s,
            request_id=f"pi/{start_s:.3f}/{usage.prompt_tokens}/{usage.output_tokens}" if start_s and usage else None,
            copied=bool(is_branch and end_s and end_s < (parse_time_s(self.header.timestamp) or 0.0)),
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

    def _compaction(self, entry: _Entry, time_s: float | None) -> None:
        builder = self.builder
        if not builder.requests:
            builder.add_input(Kind.SUMMARY, entry.summary or "", time_s)
            return
        path, first_kept = list(self._path), entry.first_kept_entry_id or f"#{entry.first_kept_entry_index}"
        kept = path[path.index(first_kept) :] if first_kept in self._path else []
        compaction = RecordedCompaction(
            blocks=(builder.block(Kind.SUMMARY, entry.summary or ""),),
            kept_ids=frozenset(block.id for key in kept for block in self._nodes[key].blocks),
            calls=self._summary_calls(entry),
        )
        builder.add_event(compaction, time_s)

    def _clear(self, blocks: list[Block], time_s: float | None) -> None:
        if call_ids := frozenset(one.tool.call_id for one in blocks if one.tool and one.kind is Kind.TOOL_RESULT):
            self.builder.add_event(RecordedClearing(call_ids), time_s)

    def _summary_calls(self, entry: _Entry) -> tuple[RecordedCall, ...]:
        """A summary is written from a rendered copy of the conversation, so it cannot read the cache."""
        usage, requests = _usage(entry.usage), self.builder.requests
        if usage is None or not requests:
            return ()
        return (RecordedCall(requests[-1].step.model, usage, entry.summary or "", cached=False),)


def _is_used(entry: dict[str, Any]) -> bool:
    return entry.get("type") in _USED_TYPES


def _parts(content: str | list[_Part] | None) -> list[_Part]:
    return [_Part("text", content)] if isinstance(content, str) else content or []


def _usage(tokens: _Usage | None, *, is_final: bool = True) -> Usage | None:
    if tokens is None:
        return None
    write = tokens.cache_write or 0
    write_1h = min(write, tokens.cache_write_1h or 0)
    usage = Usage(
        tokens.input or 0, tokens.cache_read or 0, write, tokens.output or 0, write_1h, is_final, tokens.reasoning or 0
    )
    return usage if usage.prompt_tokens else None
