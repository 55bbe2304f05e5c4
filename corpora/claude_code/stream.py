"""The output of `claude -p --output-format stream-json`, as the records of a transcript."""

from collections.abc import Iterable, Iterator
from typing import Any

from msgspec import Struct, convert, field

from corpora.claude_code.records import CompactMetadata, Message, ModelUsage, Record
from simulator.messages import ApiUsage

FAMILIAR_TYPES = frozenset(
    ("system", "user", "assistant", "result", "stream_event", "tool_progress", "rate_limit_event", "auth_status")
)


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
    compact_metadata: dict[str, Any] | None = None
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
        if line.compact_metadata is not None:
            record.compact_metadata = convert(_in_camel_case(line.compact_metadata), CompactMetadata)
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


def _in_camel_case(value: dict[str, Any]) -> dict[str, Any]:
    return {
        name[:1] + name.title().replace("_", "")[1:]: _in_camel_case(item) if isinstance(item, dict) else item
        for name, item in value.items()
    }
