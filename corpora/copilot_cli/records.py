"""The fields of Copilot CLI's events that a replay needs."""

from typing import Any

from msgspec import Struct, field
from msgspec.structs import replace

from corpora.values import Time
from simulator import Service, Usage
from simulator.messages import Tokens, inclusive_usage

USAGE = "session.usage_record"


class Call(Struct, rename="camel", gc=False):
    """One request to the model. Its input includes reads and writes."""

    model: str | None = None
    input_tokens: Tokens = None
    output_tokens: Tokens = None
    cache_read_tokens: Tokens = None
    cache_write_tokens: Tokens = None
    reasoning_tokens: Tokens = None
    initiator: str | None = None
    api_call_id: str | None = None
    max_prompt_tokens: Tokens = None
    is_byok: bool | None = None
    """The user's own key paid for it."""
    model_provider: str | None = None

    @property
    def usage(self) -> Usage | None:
        counts = (self.input_tokens, self.cache_read_tokens, self.cache_write_tokens, self.output_tokens)
        usage = inclusive_usage(*(tokens or 0 for tokens in counts))
        return usage and replace(usage, thinking_tokens=self.reasoning_tokens or 0)

    @property
    def service(self) -> Service:
        return Service(provider=self.model_provider if self.is_byok else "github-copilot")


class _ToolRequest(Struct, rename="camel", gc=False):
    tool_call_id: str = ""
    name: str = "unknown"
    arguments: Any = None


class _Outcome(Struct, gc=False):
    content: str | None = None
    message: str | None = None


class _Place(Struct, gc=False):
    cwd: str | None = None


class _Total(Struct, rename="camel", gc=False):
    input_tokens: int = 0


class _ModelMetrics(Struct, gc=False):
    usage: _Total = field(default_factory=_Total)


class _CacheState(Struct, rename="camel", gc=False):
    model_id: str = ""
    cache_ttl_seconds: float | None = None


class Data(Struct, rename="camel", gc=False):
    """The fields that are used, of every type of event."""

    session_id: str | None = None
    copilot_version: str | None = None
    context: _Place | None = None
    selected_model: str | None = None
    new_model: str | None = None
    model: str | None = None
    content: str | None = None
    transformed_content: str | None = None
    reasoning_text: str | None = None
    tool_requests: list[_ToolRequest] | None = None
    api_call_id: str | None = None
    usage: Call | None = None
    tool_call_id: str | None = None
    parent_tool_call_id: str | None = None
    success: bool | None = None
    result: _Outcome | str | None = None
    error: _Outcome | str | None = None
    trigger: str | None = None
    summary_content: str | None = None
    compaction_tokens_used: Call | None = None
    model_metrics: dict[str, _ModelMetrics] | None = None
    model_cache_state: list[_CacheState] | None = None

    @property
    def outcome_text(self) -> str:
        outcome = self.result or self.error or ""
        return outcome if isinstance(outcome, str) else outcome.content or outcome.message or ""


class Event(Struct, rename="camel", gc=False):
    type: str
    data: Data = field(default_factory=Data)
    id: str | None = None
    timestamp: Time = None
    agent_id: str | None = None

    @property
    def agent(self) -> str | None:
        """The subagent that it belongs to. Earlier versions name one by the call that started it."""
        return self.agent_id or self.data.parent_tool_call_id
