"""The fields of OpenHands' events and state that a replay needs. An event of the agent SDK has a `kind`."""

from typing import Annotated, Any

from msgspec import Meta, Struct, field

from corpora.chat import Message, Response
from corpora.values import Time, Usd
from simulator import Usage
from simulator.messages import Content, inclusive_usage

EventId = int | str
_Count = Annotated[int, Meta(ge=0, le=10**12)]


class TokenUsage(Struct, gc=False):
    """Of one response, or of all so far."""

    prompt_tokens: _Count = 0
    cache_read_tokens: _Count = 0
    cache_write_tokens: _Count = 0
    completion_tokens: _Count = 0
    response_id: str | None = None

    def since(self, earlier: "TokenUsage") -> Usage | None:
        """What was added to a running total, which a restart resets."""
        if self.prompt_tokens < earlier.prompt_tokens:
            earlier = TokenUsage()
        return inclusive_usage(
            self.prompt_tokens - earlier.prompt_tokens,
            max(0, self.cache_read_tokens - earlier.cache_read_tokens),
            max(0, self.cache_write_tokens - earlier.cache_write_tokens),
            max(0, self.completion_tokens - earlier.completion_tokens),
        )


class Metrics(Struct, gc=False):
    model_name: str | None = None
    accumulated_cost: Usd = None
    accumulated_token_usage: TokenUsage | None = None
    token_usages: list[TokenUsage] | None = None


class Stats(Struct, gc=False):
    usage_to_metrics: dict[str, Metrics] = field(default_factory=dict)


class CallMetadata(Struct, gc=False):
    function_name: str | None = None
    tool_call_id: str | None = None
    model_response: Response | None = None


class Arguments(Struct, gc=False):
    content: Any = None
    thought: Any = None
    command: Any = None
    code: Any = None
    path: Any = None
    image_urls: list[str] | None = None
    tools: list[Any] | None = None
    forgotten_event_ids: list[EventId] | None = None
    forgotten_events_start_id: int | None = None
    forgotten_events_end_id: int | None = None
    summary: Any = None


class Extras(Struct, gc=False):
    formatted_output_and_error: str | None = None
    repo_instructions: str | None = None
    microagent_knowledge: Content = None


class Observation(Struct, gc=False):
    content: Content = None
    output: Any = None
    is_error: bool | None = None


class SdkCall(Struct, gc=False):
    arguments: Any = None


class Llm(Struct, gc=False):
    model: str | None = None


class Agent(Struct, gc=False):
    llm: Llm = field(default_factory=Llm)


class Workspace(Struct, gc=False):
    working_dir: str | None = None


class Event(Struct, gc=False):
    """An event of either version, the SDK's state file, or an object that holds a whole list of events."""

    id: EventId | None = None
    timestamp: Time = None
    source: str | None = None
    # Version 0.x.
    action: str | dict[str, Any] | None = None
    args: Arguments = field(default_factory=Arguments)
    observation: str | Observation | None = None
    content: Content = None
    extras: Extras = field(default_factory=Extras)
    cause: EventId | None = None
    tool_call_metadata: CallMetadata | None = None
    llm_metrics: Metrics | None = None
    # The agent SDK.
    kind: str | None = None
    parent_id: str | None = None
    workspace: Workspace | str | None = None
    system_prompt: Content = None
    dynamic_context: Content = None
    tools: list[Any] | None = None
    llm_message: Message | None = None
    extended_content: Content = None
    llm_response_id: str | None = None
    thought: Content = None
    reasoning_content: str | None = None
    tool_name: str | None = None
    tool_call_id: str | None = None
    tool_call: SdkCall | None = None
    error: Any = None
    rejection_reason: str | None = None
    forgotten_event_ids: list[EventId] | None = None
    summary: str | None = None
    key: str | None = None
    value: Any = None
    stats: Stats | None = None
    agent: Agent | str | None = None
    # Evaluation output, and the server's export.
    instance_id: EventId | None = None
    history: "list[Event] | None" = None
    trajectory: "list[Event] | None" = None
