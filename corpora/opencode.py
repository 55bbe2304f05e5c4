"""OpenCode's exports: one document for each session, whose messages are lists of parts."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import count
from pathlib import Path
from typing import Any, TypeVar

from msgspec import Struct, field

from corpora.builder import ConversationBuilder
from corpora.groups import read_each
from corpora.subagents import join_session
from corpora.tools import describe_tool
from corpora.values import MEDIA_ALLOWANCE_TOKENS, Time, Tokens, image_tokens, parse_time_s, render_arguments
from simulator import (
    InputError,
    Kind,
    ManualCompaction,
    Reader,
    RecordedCall,
    RecordedClearing,
    RecordedCompaction,
    Session,
    SourceFile,
    Usage,
)

_INLINED_FILES = ("text/plain", "application/x-directory")
"""Their content follows as synthetic text."""

T = TypeVar("T")


class _Times(Struct, gc=False):
    created: Time = None
    completed: Time = None
    start: Time = None
    end: Time = None
    compacted: Time = None


class _Cache(Struct, gc=False):
    read: Tokens = None
    write: Tokens = None


class _Tokens(Struct, gc=False):
    total: Tokens = None
    input: Tokens = None
    output: Tokens = None
    reasoning: Tokens = None
    cache: _Cache = field(default_factory=_Cache)


class _Child(Struct, rename="camel", gc=False):
    session_id: Any = None


class _State(Struct, gc=False):
    status: str | None = None
    input: Any = None
    output: str | None = None
    error: str | None = None
    time: _Times = field(default_factory=_Times)
    metadata: _Child | None = None
    attachments: "list[_Part] | None" = None


class _Part(Struct, gc=False):
    type: str = ""
    text: str | None = None
    synthetic: bool | None = None
    ignored: bool | None = None
    time: _Times = field(default_factory=_Times)
    tool: str | None = None
    call_id: str = field(default="", name="callID")
    state: _State = field(default_factory=_State)
    tokens: _Tokens | None = None
    mime: str = ""
    url: str | None = None
    auto: bool | None = None
    overflow: bool | None = None
    tail_start_id: str | None = None


class _Error(Struct, gc=False):
    name: str | None = None


class _Info(Struct, gc=False):
    """Of a session or of a message."""

    id: str = ""
    parent_id: str | None = field(default=None, name="parentID")
    version: str | None = None
    role: str | None = None
    model_id: str = field(default="unknown", name="modelID")
    time: _Times = field(default_factory=_Times)
    tokens: _Tokens | None = None
    summary: bool | _Error | None = None
    """True on a summary; elsewhere an object of diffs."""
    error: _Error | None = None


class _Message(Struct, gc=False):
    info: _Info
    parts: list[_Part] = field(default_factory=list)


class _Header(Struct):
    info: _Info


class _Export(_Header):
    messages: list[_Message]


class OpenCodeReader(Reader):
    """A session's export, with those of its child sessions in the same folder as subagents."""

    def recognises(self, file: SourceFile, head: bytes) -> bool:
        return file.has_keys("messages.info", "messages.parts") or _is_database(file)

    def group(self, file: SourceFile, head: bytes) -> str:
        try:
            info = _document(file, _Header).info
        except InputError:
            return str(file.path)
        return f"{file.path.parent}/{info.parent_id or info.id or file.path.name}"

    def companions(self, path: Path) -> Iterable[Path]:
        try:
            is_child = _document(SourceFile(path, path.name), _Header).info.parent_id
        except InputError:
            return ()
        return () if is_child else sorted(path.parent.glob("ses_*.json*"))

    def read(self, files: Sequence[SourceFile]) -> Iterable[Session]:
        found = read_each(files, lambda file: _document(file, _Export))
        exports = sorted(found, key=lambda pair: len(pair[1].messages))
        # Of several exports of one session, the longest is the latest.
        latest = {export.info.id: (file, export) for file, export in exports}
        for file, export in latest.values():
            if export.info.parent_id in latest.keys() - {export.info.id}:
                continue
            ids = count()
            children = [one for _, one in latest.values() if one.info.parent_id == export.info.id and one is not export]
            main = _Conversation(export, ids, None)
            builders = [main.builder, *(_Conversation(child, ids, child.info.id).builder for child in children)]
            session = join_session(export.info.id or file.stem, builders, parent_calls=main.child_calls)
            session.source = file.label
            yield session


def _is_database(file: SourceFile) -> bool:
    return file.path.name.startswith("opencode") and file.head().startswith(b"SQLite format 3")


def _document(file: SourceFile, shape: type[T]) -> T:
    if _is_database(file):
        raise InputError("is OpenCode's database; save each session with `opencode export ID > ID.json`")
    return file.document(shape)


class _Conversation:
    def __init__(self, export: _Export, ids: Iterator[int], agent_id: str | None) -> None:
        self.builder = ConversationBuilder(ids, agent_id)
        self.child_calls: dict[str, str] = {}
        self._session = export.info
        self._first_blocks: dict[str, int] = {}
        """For each message, where its blocks start."""
        self._asked: _Part | None = None
        """A compaction whose summary is still to come."""
        self._prunings: list[tuple[float, str]] = []
        for message in export.messages:
            self._first_blocks[message.info.id] = len(self.builder.blocks)
            if message.info.role == "user":
                self._user(message)
            elif message.info.summary is True:
                self._summary(message)
            elif message.info.role == "assistant":
                for number, parts in enumerate(_steps(message.parts)):
                    self._step(message.info, parts, number)

    def _user(self, message: _Message) -> None:
        time_s = parse_time_s(message.info.time.created)
        for part in message.parts:
            if part.type == "text" and part.text and not part.ignored:
                self.builder.add_input(Kind.ATTACHMENT if part.synthetic else Kind.USER, part.text, time_s)
            elif part.type == "file" and part.mime not in _INLINED_FILES:
                self.builder.add_input(Kind.IMAGE, "", time_s, media_tokens=_media_tokens(part), label="image")
            elif part.type == "compaction":
                self._asked = part
                if part.auto is False and self.builder.requests:
                    self.builder.add_event(ManualCompaction(), time_s)

    def _summary(self, message: _Message) -> None:
        builder, info, asked = self.builder, message.info, self._asked or _Part()
        self._asked = None
        text = "\n".join([part.text for part in message.parts if part.type == "text" and part.text])
        start_s, end_s = parse_time_s(info.time.created), parse_time_s(info.time.completed)
        if not builder.requests:
            builder.add_input(Kind.SUMMARY, text, end_s)
            return
        usage = _usage(info.tokens)
        ok = bool(text) and info.error is None
        if not ok and usage is None:
            return
        tail = builder.blocks[self._first_blocks.get(asked.tail_start_id or "", len(builder.blocks)) :]
        compaction = RecordedCompaction(
            "overflow" if asked.overflow else "manual" if asked.auto is False else "auto",
            blocks=(builder.block(Kind.SUMMARY, text),) if ok else (),
            kept_ids=frozenset(block.id for block in tail if asked.tail_start_id),
            # The summary is written under another system prompt, so it cannot read the conversation's cache.
            calls=(RecordedCall(info.model_id, usage, text, cached=False),) if usage else (),
            duration_s=max(0.0, end_s - start_s) if start_s and end_s else 0.0,
            ok=ok,
        )
        builder.add_event(compaction, end_s)

    def _step(self, info: _Info, parts: list[_Part], number: int) -> None:
        finish = next((part for part in parts if part.type == "step-finish"), None)
        usage = _usage(finish.tokens if finish else info.tokens if number == 0 else None)
        created_s = parse_time_s(info.time.created)
        if usage is None and finish is None and not self._is_unbilled_request(info, parts, created_s):
            return
        self._prune(created_s)
        # A fork copies messages under new ids, but with their times.
        name = f"{round(created_s * 1000)}/{usage.prompt_tokens}/{usage.output_tokens}" if created_s and usage else None
        self.builder.add_request(
            info.model_id,
            start_s=created_s if number == 0 else None,
            usage=usage,
            request_id=name and f"opencode/{name}/{number}",
            copied=created_s is not None and created_s < (parse_time_s(self._session.time.created) or 0.0),
            client_version=self._session.version,
        )
        tools = [part for part in parts if part.type == "tool"]
        # The message's own end includes its tools' time.
        fallback_s = None if tools else parse_time_s(info.time.completed)
        for part in parts:
            if part.type == "tool":
                self._tool(part)
            elif part.type == "reasoning" or (part.type == "text" and part.text):
                kind = Kind.THINKING if part.type == "reasoning" else Kind.ASSISTANT
                self.builder.add_reply(kind, part.text or "", parse_time_s(part.time.end) or fallback_s)

    def _is_unbilled_request(self, info: _Info, parts: list[_Part], time_s: float | None) -> bool:
        """Whether a step without usage was a request that stayed in the context. A user's own command is input."""
        if info.error and info.error.name != "MessageAbortedError":
            return False
        tools = [part.state for part in parts if part.type == "tool"]
        if tools and info.tokens and not any(part.type == "step-start" for part in parts):
            for state in tools:
                text = render_arguments({"input": state.input, "output": state.output or state.error or ""})
                self.builder.add_input(Kind.ATTACHMENT, text, parse_time_s(state.time.end) or time_s, label="command")
            return False
        return bool(tools) or any(part.type == "text" and part.text for part in parts)

    def _tool(self, part: _Part) -> None:
        state = part.state
        tool = describe_tool(part.call_id, part.tool or "unknown", state.input)
        call = self.builder.add_call(tool, parse_time_s(state.time.start))
        call_id = call.tool.call_id if call.tool else part.call_id
        if state.metadata and isinstance(state.metadata.session_id, str):
            self.child_calls.setdefault(state.metadata.session_id, call_id)
        if (pruned_s := parse_time_s(state.time.compacted)) is not None:
            self._prunings.append((pruned_s, call_id))
        if state.status in ("completed", "error"):
            self.builder.add_result(
                part.call_id,
                state.output or state.error or "",
                parse_time_s(state.time.end),
                is_error=state.status == "error",
                media_tokens=sum(map(_media_tokens, state.attachments or ())),
            )

    def _prune(self, now_s: float | None) -> None:
        if due := frozenset(call_id for pruned_s, call_id in self._prunings if now_s and pruned_s <= now_s):
            self._prunings = [pruning for pruning in self._prunings if pruning[1] not in due]
            self.builder.add_event(RecordedClearing(due), None)


def _steps(parts: list[_Part]) -> Iterator[list[_Part]]:
    """Early versions keep a whole tool loop in one message."""
    step: list[_Part] = []
    for part in parts:
        if part.type == "step-start" and any(earlier.type == "step-finish" for earlier in step):
            yield step
            step = []
        step.append(part)
    yield step


def _usage(tokens: _Tokens | None) -> Usage | None:
    if tokens is None:
        return None
    uncached, read, write = tokens.input or 0, tokens.cache.read or 0, tokens.cache.write or 0
    prompt, output = uncached + read + write, tokens.output or 0
    # Whether `output` includes `reasoning` depends on the version; `total` settles it.
    if tokens.total is not None and tokens.total - prompt >= output:
        output = min(tokens.total - prompt, output + (tokens.reasoning or 0))
    elif (tokens.reasoning or 0) > output:
        output += tokens.reasoning or 0
    return Usage(uncached, read, write, output) if prompt else None


def _media_tokens(part: _Part) -> int:
    return image_tokens(part.url) if part.mime.startswith("image/") else MEDIA_ALLOWANCE_TOKENS
