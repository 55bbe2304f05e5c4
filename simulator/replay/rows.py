"""What a replay produces. Each field is a column of the table of the same name."""

from collections.abc import Iterable

from msgspec import Struct

from simulator.transcript.model import Kind


class RequestRow(Struct, gc=False):
    """One model request."""

    agent_id: str | None
    index: int
    kind: str
    start_s: float
    duration_s: float
    model: str
    prompt_tokens: int
    cache_read_tokens: int
    cache_write_tokens: int
    cache_write_1h_tokens: int
    uncached_tokens: int
    output_tokens: int
    stable_prefix_tokens: int = 0
    previous_prompt_tokens: int = 0
    miss_cause: str | None = None
    missed_tokens: int = 0
    overflow: bool = False
    cost_usd: float | None = None
    prefix_tokens: int = 0
    user_tokens: int = 0
    assistant_tokens: int = 0
    thinking_tokens: int = 0
    tool_call_tokens: int = 0
    tool_result_tokens: int = 0
    image_tokens: int = 0
    attachment_tokens: int = 0
    summary_tokens: int = 0
    opaque_tokens: int = 0
    correction_tokens: int = 0
    stage: str | None = None
    miss_stage: str | None = None
    wait_s: float = 0.0
    unread_write_tokens: int = 0
    trigger_tokens: int | None = None
    instruction_retention: float | None = None
    recorded_prompt_tokens: int | None = None
    recorded_cache_read_tokens: int | None = None
    recorded_cache_write_tokens: int | None = None
    recorded_output_tokens: int | None = None
    recorded_cost_usd: float | None = None
    recorded_miss_reason: str | None = None
    client_version: str | None = None
    blind_cache_read_tokens: int | None = None
    blind_cost_usd: float | None = None
    miss_position: str | None = None
    estimated_cost_usd: float | None = None

    def parts(self) -> list[int]:
        """The prompt's tokens, in the order of `Kind`."""
        return [getattr(self, f"{kind}_tokens") for kind in Kind]

    def set_parts(self, tokens: Iterable[int]) -> None:
        (
            self.prefix_tokens,
            self.user_tokens,
            self.assistant_tokens,
            self.thinking_tokens,
            self.tool_call_tokens,
            self.tool_result_tokens,
            self.image_tokens,
            self.attachment_tokens,
            self.summary_tokens,
            self.opaque_tokens,
            self.correction_tokens,
        ) = tokens


class NeedRow(Struct, gc=False):
    """One need, scored just before its request."""

    agent_id: str | None
    index: int
    kind: str
    met: bool
    recoverable: bool | None = None
    removed_by: str | None = None
    refetch_tokens: int = 0
    source_index: int | None = None
    source_tool: str | None = None
    rated: bool = True
