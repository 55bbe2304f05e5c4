"""The output of `claude -p --output-format stream-json`, as the records of a transcript."""

from collections.abc import Iterable, Iterator
from typing import Annotated

from msgspec import Meta, Struct, field

from corpora.claude_code.records import (
    CompactMetadata,
    Message,
    ModelUsage,
    PreservedMessages,
    PreservedSegment,
    Record,
    Total,
)
from simulator.messages import ApiUsage

FAMILIAR_TYPES = frozenset(
    ("system", "user", "assistant", "result", "stream_event", "tool_progress", "rate_limit_event", "auth_status")
)


class StreamSegment(Struct, gc=False):
    head_uuid: str | None = None
    tail_uuid: str | None = None


class StreamCompaction(Struct, gc=False):
    trigger: str | None = None
    pre_tokens: Total | None = None
    duration_ms: Annotated[float, Meta(ge=0)] | None = None
    preserved_segment: StreamSegment | None = None
    preserved_messages: PreservedMessages | None = None

    def as_transcript(self) -> CompactMetadata:
        kept = self.preserved_segment
        segment = PreservedSegment(kept.head_uuid, kept.tail_uuid) if kept else None
        return CompactMetadata(self.trigger, self.pre_tokens, segment, self.preserved_messages, self.duration_ms)


class StreamRecord(Struct, gc=False):
    type: str = ""
    subtype: str | None = None
    uuid: str | None = None
    session_id: str | None = None
    request_id: str | None = None
    parent_tool_use_id: str | None = None
    timestamp: str | float | None = None
    written_at: str | None = None
    claude_code_version: str | None = None
    cwd: str | None = None
    is_synthetic: bool | None = field(default=None, name="isSynthetic")
    message: Message | str | None = None
    compact_metadata: StreamCompaction | None = None
    usage: ApiUsage | None = None
    model_usage: dict[str, ModelUsage] | None = field(default=None, name="modelUsage")
    model_usage_since_last_result: dict[str, ModelUsage] | None = None


def as_transcript(records: Iterable[StreamRecord]) -> Iterator[Record]:
    """A `result` becomes a `cost-state` with this stream's totals, and the usage of the turn that it ends."""
    version, session_id, after_boundary = None, None, False
    totals: dict[str, ModelUsage] = {}
    for line in records:
        version = line.claude_code_version or version
        record = Record(
            line.type,
            line.subtype,
            line.uuid,
            # A stream has no links. Any parent tells a session that goes on from one that starts.
            parent_uuid=None if line.subtype == "init" else "",
            session_id=line.session_id,
            agent_id=line.parent_tool_use_id,
            parent_tool_use_id=line.parent_tool_use_id,
            is_sidechain=line.parent_tool_use_id is not None and line.type in ("user", "assistant"),
            request_id=line.request_id,
            timestamp=line.timestamp or line.written_at,
            version=version,
            cwd=line.cwd,
            entrypoint="sdk-cli",
            is_meta=line.is_synthetic,
            is_compact_summary=after_boundary and line.type == "user",
            message=line.message if isinstance(line.message, Message) else None,
        )
        if line.subtype == "init":
            totals = {} if line.session_id not in (None, session_id) else totals
        if (compaction := line.compact_metadata) is not None:
            record.compact_metadata = compaction.as_transcript()
        if line.type == "result":
            # The whole total of a resumed session also holds runs that are not in this stream.
            since = line.model_usage_since_last_result
            totals = (line.model_usage or {}) if since is None else _added(totals, since)
            record.type, record.model_usage, record.message = "cost-state", totals, Message(usage=line.usage)
        after_boundary = line.subtype == "compact_boundary" or (after_boundary and line.type == "system")
        session_id = line.session_id or session_id
        yield record


def _added(totals: dict[str, ModelUsage], more: dict[str, ModelUsage]) -> dict[str, ModelUsage]:
    return totals | {model: totals.get(model, ModelUsage()).plus(usage) for model, usage in more.items()}
