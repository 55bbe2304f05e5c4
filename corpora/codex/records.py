"""The fields of a rollout's lines that a replay needs."""

from typing import Annotated, Any, NamedTuple

from msgspec import Meta, Struct

from corpora.drift import Drift
from corpora.values import Time
from simulator import (
    SourceFile,
)
from simulator.messages import Content, Tokens

CLIENT = "codex"
CALLS = ("function_call", "custom_tool_call", "local_shell_call", "tool_search_call", "web_search_call")
OUTPUTS = ("function_call_output", "custom_tool_call_output", "tool_search_output")
COPYING_GAP_S = 1.0
"""A fork's copied lines are stamped closer together than this."""


class Counts(Struct, gc=False):
    input_tokens: Tokens = None
    cached_input_tokens: Tokens = None
    cache_write_input_tokens: Tokens = None
    output_tokens: Tokens = None
    reasoning_output_tokens: Tokens = None


class Totals(Struct, gc=False):
    input_tokens: int = 0
    output_tokens: int = 0


class Info(Struct, gc=False):
    total_token_usage: Totals | None = None
    last_token_usage: Counts | None = None
    model_context_window: Tokens = None


class _Settings(Struct, gc=False):
    model_provider_id: str | None = None
    service_tier: str | None = None


class Base(Struct, frozen=True, gc=False):
    """The part of an earlier file that a thread continues."""

    thread_id: str | None = None
    end_ordinal_exclusive: int = 0


class Payload(Struct, gc=False):
    """The fields that are used, of every type of line."""

    type: str | None = None
    id: str | None = None
    session_id: str | None = None
    forked_from_id: str | None = None
    source: Any = None
    subagent_history_start_ordinal: int | None = None
    history_base: Base | None = None
    timestamp: Time = None
    cwd: str | None = None
    cli_version: str | None = None
    model_provider: str | None = None
    thread_settings: _Settings | None = None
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
    info: Info | None = None
    turn_id: str | None = None
    num_turns: Annotated[int, Meta(ge=0)] = 0
    message: str | None = None
    replacement_history: "list[Payload] | None" = None
    compaction_response_id: str | None = None
    response_id: str | None = None
    usage: Counts | None = None

    @property
    def parent_thread_id(self) -> str | None:
        match self.source:
            case {"subagent": {"thread_spawn": {"parent_thread_id": str(parent_id)}}}:
                return parent_id
        return self.session_id if self.session_id != self.id and isinstance(self.source, dict) else None


class Line(Struct, gc=False):
    type: str
    payload: Payload
    timestamp: Time = None
    ordinal: int | None = None


class Segment(NamedTuple):
    """The lines of one thread that lie together in one file."""

    file: SourceFile
    lines: list[Line]
    drift: Drift

    @property
    def meta(self) -> Payload:
        return next((line.payload for line in self.lines if line.type == "session_meta"), Payload())
