"""The fields of Claude Code's records that a replay needs. All others, such as `toolUseResult`, stay undecoded."""

from typing import Annotated, Any

from msgspec import Meta, Raw, Struct, field

from simulator import Usage
from simulator.messages import ApiUsage

CLIENT = "claude-code"
THINKING_OFF = "off"
CONVERSATION_TYPES = ("user", "assistant", "system", "attachment")
FAMILIAR_TYPES = frozenset(
    (
        *CONVERSATION_TYPES,
        *("progress", "cost-state", "summary", "queue-operation", "last-prompt", "tools-used", "atis-latch"),
        *("ai-title", "custom-title", "agent-name", "mode", "permission-mode", "pr-link", "bridge-session"),
        *("file-history-snapshot", "file-history-delta"),
        *("api-request", "api-request-blob", "api-request-route", "api-request-shape"),
    )
)

Total = Annotated[int, Meta(ge=0, le=10**13)]
Dollars = Annotated[float, Meta(ge=0, le=10**9)]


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


class MissReason(Struct, gc=False):
    type: str | None = None


class Diagnostics(Struct, gc=False):
    cache_miss_reason: MissReason | str | None = None


class Message(Struct, gc=False):
    content: str | list[Part | str] | None = None
    id: str | None = None
    model: str | None = None
    stop_reason: str | None = None
    usage: ApiUsage | None = None
    diagnostics: Diagnostics | None = None


class Sent(Struct, gc=False):
    model: str | None = None


class Came(Struct, gc=False):
    usage: ApiUsage | None = None


class Identity(Struct, rename="camel", gc=False):
    model_id: str | None = None


class Attachment(Struct, rename="camel", gc=False):
    """Those typed `Any` hold what reaches the prompt, in shapes that vary."""

    type: str = ""
    hook_name: str | None = None
    hook_event: str | None = None
    identity: Identity | None = None
    source: Any = None
    plugin: Any = None
    sent: Sent | None = None
    came: Came | None = None
    usage: Raw = field(default_factory=Raw)
    added_blocks: Any = None
    added_lines: Any = None
    added_names: Any = None
    content: Any = None
    filename: Any = None
    files: Any = None
    new_date: Any = None
    path: Any = None
    plan_content: Any = None
    plan_file_path: Any = None
    prompt: Any = None
    skills: Any = None
    snippet: Any = None


class ModelUsage(Struct, rename="camel", gc=False):
    """The client's running total for one model."""

    input_tokens: Total = 0
    cache_read_input_tokens: Total = 0
    cache_creation_input_tokens: Total = 0
    cache_creation_1h_tokens: Total = field(default=0, name="cacheCreationEphemeral1hInputTokens")
    output_tokens: Total = 0
    cost_usd: Dollars | None = field(default=None, name="costUSD")
    context_window: Total | None = None

    @property
    def usage(self) -> Usage:
        prompt = (self.input_tokens, self.cache_read_input_tokens, self.cache_creation_input_tokens)
        return Usage(*prompt, self.output_tokens, self.cache_creation_1h_tokens)

    def plus(self, later: "ModelUsage") -> "ModelUsage":
        return ModelUsage(
            self.input_tokens + later.input_tokens,
            self.cache_read_input_tokens + later.cache_read_input_tokens,
            self.cache_creation_input_tokens + later.cache_creation_input_tokens,
            self.cache_creation_1h_tokens + later.cache_creation_1h_tokens,
            self.output_tokens + later.output_tokens,
            None if later.cost_usd is None else (self.cost_usd or 0.0) + later.cost_usd,
            later.context_window,
        )


class PreservedSegment(Struct, rename="camel", gc=False):
    head_uuid: str | None = None
    tail_uuid: str | None = None


class PreservedMessages(Struct, gc=False):
    uuids: tuple[str, ...] = ()


class CompactMetadata(Struct, rename="camel", gc=False):
    trigger: str | None = None
    pre_tokens: Total | None = None
    preserved_segment: PreservedSegment | None = None
    preserved_messages: PreservedMessages | None = None
    duration_ms: Annotated[float, Meta(ge=0)] | None = None
    compacted_tool_ids: tuple[str, ...] = ()


class ThinkingMetadata(Struct, rename="camel", gc=False):
    disabled: bool | None = None
    level: str | None = None
    max_thinking_tokens: int | None = None

    @property
    def setting(self) -> str:
        if self.disabled or self.level == "none" or self.max_thinking_tokens == 0:
            return THINKING_OFF
        # A client that names levels gives `high` the budget that later ones write as a number.
        return str(self.max_thinking_tokens or (31_999 if self.level in (None, "high") else self.level))


class Progress(Struct, rename="camel", gc=False):
    type: str | None = None
    agent_id: str | None = None
    hook_name: str | None = None
    message: "Record | str | None" = None


class RequestShape(Struct, gc=False):
    tools: list[dict[str, Any]] = []


class Record(Struct, rename="camel", gc=False):
    type: str = ""
    subtype: str | None = None
    uuid: str | None = None
    parent_uuid: str | None = None
    copy_of: str | None = None
    content: Raw = field(default_factory=Raw)
    """The text of a notice."""
    session_id: str | None = None
    agent_id: str | None = None
    request_id: str | None = None
    timestamp: str | float | None = None
    version: str | None = None
    is_sidechain: bool | None = None
    is_meta: bool | None = None
    is_invented: bool | None = None
    """Only our own example sessions have it."""
    is_compact_summary: bool | None = None
    message: Message | None = None
    attachment: Attachment | None = None
    rendered: list[Part] | str | None = None
    cwd: str | None = None
    shape: RequestShape | None = None
    entrypoint: str | None = None
    effort: str | int | None = None
    model_usage: dict[str, ModelUsage] | None = None
    has_unknown_model_cost: bool | None = None
    data: Progress | None = None
    compact_metadata: CompactMetadata | None = None
    microcompact_metadata: CompactMetadata | None = None
    thinking_metadata: ThinkingMetadata | None = None
    usage: Raw = field(default_factory=Raw)
    forked_from: Raw = field(default_factory=Raw)
    parent_tool_use_id: str | None = field(default=None, name="parentToolUseID")

    @property
    def kind(self) -> str:
        """The type, and the subtype too where a notice or attachment has usage, which no known one has."""
        if self.type == "system" and len(self.usage):
            return f"system.{self.subtype}"
        if self.attachment and len(self.attachment.usage):
            return f"attachment.{self.attachment.type}"
        return self.type
