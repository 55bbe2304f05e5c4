"""Cline CLI: Anthropic's messages with their usage, beside a file about the session and one about its compaction."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal

from msgspec import Raw, Struct, field

from corpora.builder import ConversationBuilder
from corpora.chat import Message
from corpora.chat_conversation import ChatConversation
from corpora.cut_documents import message_documents
from corpora.groups import read_each
from corpora.logs.spelling import api_usage
from corpora.subagents import join_session
from corpora.summary_calls import cold_summary_call
from corpora.values import Time, Usd, parse_time_s, returned_text
from simulator import (
    Block,
    Breakpoint,
    Conversation,
    Input,
    Kind,
    Reader,
    RecordedCompaction,
    Service,
    Session,
    SourceFile,
    model_facts,
)
from simulator.messages import Item, Tokens

_MARKED_TAIL_TOKENS = 500
_COMPACTED_SHARE = 0.7
_LOST_COMPACTIONS = "Cline CLI keeps only its latest compaction, so the summary calls of others are not in the bill."
_SUFFIXES = (".messages", ".compaction")


class _Item(Struct, gc=False):
    type: str | None = None
    text: str | None = None
    thinking: str | None = None
    id: str | None = None
    name: str | None = None
    input: Any = None
    tool_use_id: str | None = None
    content: Any = None
    is_error: bool | None = None
    data: str | None = None


class _ModelInfo(Struct, gc=False):
    id: str | None = None
    provider: str | None = None


class _Metrics(Struct, rename="camel", gc=False):
    """The input includes reads and writes, whatever the provider."""

    input_tokens: Tokens = None
    cache_read_tokens: Tokens = None
    cache_write_tokens: Tokens = None
    output_tokens: Tokens = None


class _Metadata(Struct, rename="camel", gc=False):
    kind: str | None = None
    display_only: bool | None = None
    total_cost: Usd = None


class _Message(Struct, rename="camel", gc=False):
    role: Literal["user", "assistant", "system", "tool"]
    id: str | None = None
    content: str | list[_Item] = ""
    ts: Time = None
    model_info: _ModelInfo = field(default_factory=_ModelInfo)
    metrics: _Metrics = field(default_factory=_Metrics)
    metadata: _Metadata = field(default_factory=_Metadata)


class _Origin(Struct, gc=False):
    version: str | None = None


class _Saved(Struct, gc=False):
    """The fields that are used, of any of a session's three files."""

    session_id: str | None = field(default=None, name="sessionId")
    origin: _Origin = field(default_factory=_Origin)
    system_prompt: str | None = None
    messages: list[Raw] = []
    cwd: str | None = None
    metadata: _Metadata = field(default_factory=_Metadata)
    source_message_count: int | None = None
    """How many messages the latest compaction stands for. The others are not kept."""
    updated_at: Time = None


class ClineCliReader(Reader):
    """A session for each file of messages. A subagent has a file of its own, and is a session of its own."""

    def recognises(self, file: SourceFile, head: bytes) -> bool:
        return (
            file.has_keys("sessionId", "agent", "messages.role")
            or file.has_keys("source_message_count", "conversation_id", "messages")
            or file.has_keys("session_id", "messages_path", "workspace_root")
        )

    def group(self, file: SourceFile, head: bytes) -> str:
        return str(_base(file.path))

    def companions(self, path: Path) -> Iterable[Path]:
        base = _base(path)
        return [file for suffix in ("", *_SUFFIXES) if (file := base.with_name(f"{base.name}{suffix}.json")).exists()]

    def read(self, files: Sequence[SourceFile]) -> Iterable[Session]:
        found = [
            (file, one)
            for file, saved in read_each(files, lambda file: message_documents(file, _Saved))
            for one in saved
        ]
        about = next((saved for _, saved in found if saved.cwd), _Saved())
        compacted = next(((file, saved) for file, saved in found if saved.source_message_count), None)
        for file, saved in found:
            if saved.messages and saved.source_message_count is None:
                session_id = saved.session_id or _base(file.path).name
                session = join_session(
                    session_id,
                    [_conversation(file, saved, compacted).builder],
                    client="cline-cli",
                    folder=about.cwd,
                    logged_cost_usd=about.metadata.total_cost,
                )
                session.source = file.label
                session.notes += (_LOST_COMPACTIONS,) * any(map(_has_unlogged_compaction, session.conversations))
                yield session


def _has_unlogged_compaction(conversation: Conversation) -> bool:
    return any(
        step.usage.prompt_tokens < _COMPACTED_SHARE * previous.usage.prompt_tokens
        for previous, step in pairwise(conversation.steps)
        if step.usage and previous.usage and all(isinstance(event, Input) for event in step.events)
    )


def _base(path: Path) -> Path:
    stem = SourceFile(path, path.name).stem
    return path.with_name(next((stem.removesuffix(end) for end in _SUFFIXES if stem.endswith(end)), stem) or path.name)


def _conversation(file: SourceFile, saved: _Saved, compacted: tuple[SourceFile, _Saved] | None) -> ChatConversation:
    chat, blocks_by_id = ChatConversation(), dict[str | None, list[Block]]()
    chat.add_prefix(saved.system_prompt)
    marked_ids: list[int] = []
    """For each request, the last block before it that the user, or a summary, supplied."""
    asked_id = -1
    for number, data in enumerate(saved.messages, 1):
        message, start = file.value(number, bytes(data), _Message), len(chat.builder.blocks)
        if message is not None and not message.metadata.display_only:
            chat.add(_as_api(message), time_s=parse_time_s(message.ts))
            blocks_by_id[message.id] = chat.builder.blocks[start:]
            asked_id = max([asked_id, *(block.id for block in blocks_by_id[message.id] if block.kind is Kind.USER)])
            marked_ids += [asked_id] * (len(chat.builder.requests) - len(marked_ids))
            if message.role == "assistant":
                step = chat.builder.requests[-1].step
                step.service, step.client_version = Service(message.model_info.provider), saved.origin.version
        if compacted and number == compacted[1].source_message_count and chat.builder.requests:
            kept_ids, summary_id = _compact(chat, *compacted, blocks_by_id)
            asked_id = asked_id if asked_id in kept_ids else summary_id
    _mark_questions(chat.builder, marked_ids)
    return chat


def _mark_questions(builder: ConversationBuilder, marked_ids: Sequence[int]) -> None:
    """Cline marks the user's last message for Claude's cache, so the rounds after it are paid in full each time.

    A gateway may mark the end instead, which shows as requests that leave next to nothing uncached.
    """
    steps = [request.step for request in builder.requests]
    if any(
        step.usage and step.usage.cache_read_tokens and step.usage.uncached_tokens > _MARKED_TAIL_TOKENS
        for step in steps
    ):
        prefix = [Breakpoint(block.id) for block in builder.prefix[-1:]]
        for step, marked_id in zip(steps, marked_ids, strict=True):
            if model_facts(step.model).is_claude:
                step.breakpoints = (*prefix, Breakpoint(marked_id))


def _compact(
    chat: ChatConversation, file: SourceFile, saved: _Saved, blocks_by_id: dict[str | None, list[Block]]
) -> tuple[frozenset[int], int]:
    """Returns the ids that stay, and that of any summary: `basic` mode writes none. The call has no logged usage."""
    builder = chat.builder
    messages = [
        one for number, data in enumerate(saved.messages, 1) if (one := file.value(number, bytes(data), _Message))
    ]
    kept_ids = frozenset(block.id for one in messages if one.id for block in blocks_by_id.get(one.id, ()))
    leaving, time_s = [block for block in builder.blocks if block.id not in kept_ids], parse_time_s(saved.updated_at)
    if summary := next((one for one in messages if one.metadata.kind == "compaction_summary"), None):
        content = summary.content
        text = content if isinstance(content, str) else returned_text([item.text for item in content])
        call = cold_summary_call(builder.requests[-1].step, leaving, text)
        written = builder.block(Kind.SUMMARY, text)
        builder.add_event(RecordedCompaction("auto", (written,), kept_ids, (call,)), time_s)
        return kept_ids, written.id
    builder.add_edit([(block, "") for block in leaving if block.kind is not Kind.TOOL_CALL], time_s)
    return kept_ids, -1


def _as_api(message: _Message) -> Message:
    counts = message.metrics
    usage = api_usage(
        counts.input_tokens or 0,
        counts.cache_read_tokens or 0,
        counts.cache_write_tokens or 0,
        counts.output_tokens or 0,
    )
    content = message.content if isinstance(message.content, str) else [*map(_as_item, message.content)]
    # Its ids are short, so the time joins them to tell a copy from another reply.
    request_id = f"cline/{message.id}/{parse_time_s(message.ts)}" if message.id and message.ts else None
    return Message(message.role, content=content, id=request_id, model=message.model_info.id, usage=usage)


def _as_item(item: _Item) -> Item | str:
    if item.type == "tool_result":
        return Item(item.type, tool_use_id=item.tool_use_id, content=_result(item.content), is_error=item.is_error)
    if item.type == "file":
        return returned_text(item.content)
    return Item(
        item.type, item.text, thinking=item.thinking, id=item.id, name=item.name, input=item.input, source=item.data
    )


def _result(content: object) -> list[Item | str]:
    """Text blocks, images, or for each command of a call its `query` and `result`."""
    if isinstance(content, list):
        return [item for one in content for item in _result(one)]
    if not isinstance(content, dict):
        return [returned_text(content)]
    if content.get("type") == "image":
        return [Item("image", source=returned_text(content.get("data")))]
    if "result" in content:
        return _result([content.get("query"), content["result"], content.get("error")])
    return [returned_text(content.get("text") or content)]
