"""The fields of Claude Code's records that a replay needs. All others, such as `toolUseResult`, stay undecoded."""

from typing import Annotated, Any

from msgspec import Meta, Raw, Struct, field

CONVERSATION_TYPES = ("user", "assistant", "system", "attachment")

Tokens = Annotated[int, Meta(ge=0, le=10**9)] | None


class Media(Struct, gc=False):
    type: str = ""
    data: str | None = None


class Part(Struct, gc=False):
    type: str = ""
    text: str | None = None
    thinking: str | None = None
    id: str | None = None
    name: str | None = None
    input: Any = None
    tool_use_id: str | None = None
    content: "str | list[Part | str] | Part | None" = None
    is_error: bool | None = None
    source: Media | str | None = None


class CacheCreation(Struct, gc=False):
    ephemeral_1h_input_tokens: Tokens = None


class RecordedUsage(Struct, gc=False):
    input_tokens: Tokens = None
    cache_read_input_tokens: Tokens = None
    cache_creation_input_tokens: Tokens = None
    output_tokens: Tokens = None
    cache_creation: CacheCreation | None = None


class MissReason(Struct, gc=False):
    type: str | None = None


class Diagnostics(Struct, gc=False):
    cache_miss_reason: MissReason | str | None = None


class Message(Struct, gc=False):
    content: str | list[Part | str] | None = None
    id: str | None = None
    model: str | None = None
    stop_reason: str | None = None
    usage: RecordedUsage | None = None
    diagnostics: Diagnostics | None = None


class CompactMetadata(Struct, rename="camel", gc=False):
    trigger: str | None = None
    duration_ms: Annotated[float, Meta(ge=0)] | None = None
    compacted_tool_ids: tuple[str, ...] = ()


class ThinkingMetadata(Struct, rename="camel", gc=False):
    disabled: bool | None = None
    level: str | None = None
    max_thinking_tokens: int | None = None

    @property
    def is_on(self) -> bool:
        return not self.disabled and self.level != "none" and self.max_thinking_tokens != 0


class Progress(Struct, rename="camel", gc=False):
    type: str | None = None
    agent_id: str | None = None
    hook_name: str | None = None
    message: "Record | str | None" = None


class Record(Struct, rename="camel", gc=False):
    type: str = ""
    subtype: str | None = None
    uuid: str | None = None
    parent_uuid: str | None = None
    session_id: str | None = None
    agent_id: str | None = None
    request_id: str | None = None
    timestamp: str | float | None = None
    version: str | None = None
    is_sidechain: bool | None = None
    is_meta: bool | None = None
    is_compact_summary: bool | None = None
    message: Message | None = None
    attachment: dict[str, Any] | None = None
    data: Progress | None = None
    compact_metadata: CompactMetadata | None = None
    microcompact_metadata: CompactMetadata | None = None
    thinking_metadata: ThinkingMetadata | None = None
    forked_from: Raw = field(default_factory=Raw)
    parent_tool_use_id: str | None = field(default=None, name="parentToolUseID")
