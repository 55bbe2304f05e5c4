"""Events of the OpenHands agent SDK, whose usage is in the state file or in running totals."""

from typing import NamedTuple

from corpora.chat import Message, Response
from corpora.openhands.records import Agent, Event, Observation, Stats, TokenUsage
from corpora.openhands.stream import Stream
from simulator import Kind, RecordedCall, SideCall, Usage
from simulator.messages import describe_tool, media_tokens_of, text_of

_RESULT_KINDS = ("ObservationEvent", "AgentErrorEvent", "UserRejectObservation")


class _Paid(NamedTuple):
    model: str | None
    usage: Usage | None
    time_s: float | None = None


class SdkStream(Stream):
    """A running total rises just before the events of the response that raised it."""

    def __init__(self, state: Event | None) -> None:
        super().__init__(state.agent.llm.model if state and isinstance(state.agent, Agent) else None)
        accounts = state.stats.usage_to_metrics.values() if state and state.stats else ()
        self._by_response = {
            usage.response_id: _Paid(metrics.model_name, usage.since(TokenUsage()))
            for metrics in accounts
            for usage in metrics.token_usages or ()
            if usage.response_id
        }
        self._totals: dict[str, TokenUsage] = {}
        self._unclaimed: _Paid | None = None
        self._unclaimed_summary: _Paid | None = None
        self._response_id: str | None = None
        self._claimed_ids: set[str | None] = set()

    def add(self, event: Event, time_s: float | None) -> None:
        if event.kind == "SystemPromptEvent":
            self.chat.add_prefix(event.system_prompt, event.tools)
            self.chat.add_prefix(event.dynamic_context)
        elif event.kind == "MessageEvent" and event.llm_message:
            self._message(event, event.llm_message, time_s)
        elif event.kind == "ActionEvent":
            self._action(event, time_s)
        elif event.kind in _RESULT_KINDS:
            self._result(event, time_s)
        elif event.kind == "Condensation":
            paid = self._by_response.get(event.llm_response_id or "") or self._unclaimed_summary
            self._claimed_ids.add(event.llm_response_id)
            self._unclaimed_summary, summary = None, event.summary or ""
            call = None
            if paid and paid.usage:
                call = RecordedCall(paid.model or self.chat.model, paid.usage, summary, cached=False)
            self.condense(event.forgotten_event_ids or (), summary, call, time_s)
        elif event.key == "stats" and event.stats and not self._by_response:
            self._stats(event.stats, time_s)

    def finish(self) -> None:
        unclaimed = [paid for key, paid in self._by_response.items() if key not in self._claimed_ids]
        for paid in (self._unclaimed, self._unclaimed_summary, *unclaimed):
            self._set_aside(paid)

    def _message(self, event: Event, message: Message, time_s: float | None) -> None:
        if message.role == "assistant":
            self._start(event.llm_response_id)
            self.chat.add_reply(message, time_s)
            return
        self.chat.add(message, time_s=time_s)
        if text := text_of(event.extended_content):
            self.builder.add_input(Kind.ATTACHMENT, text, time_s, label="skills")

    def _action(self, event: Event, time_s: float | None) -> None:
        if event.llm_response_id is None or event.llm_response_id != self._response_id:
            self._start(event.llm_response_id)
        self.chat.add_reply(Message(content=event.thought, reasoning_content=event.reasoning_content), time_s)
        arguments = event.tool_call.arguments if event.tool_call else None
        tool = describe_tool(event.tool_call_id or "", event.tool_name or "unknown", arguments or event.action)
        self.builder.add_call(tool, time_s)

    def _result(self, event: Event, time_s: float | None) -> None:
        call_id = event.tool_call_id or ""
        if self._unclaimed and not self.builder.open_call(call_id):  # The file lacks the action, but not its cost.
            asked_s = self._unclaimed.time_s
            self._start(None)
            self.builder.add_call(describe_tool(call_id, event.tool_name or "unknown", None), asked_s)
        seen = event.observation if isinstance(event.observation, Observation) else Observation(is_error=True)
        texts = (text_of(seen.content), seen.output, event.error, event.rejection_reason)
        text = next((text for text in texts if text and isinstance(text, str)), "")
        self.builder.add_result(
            call_id,
            text,
            time_s,
            is_error=bool(seen.is_error),
            media_tokens=media_tokens_of(seen.content, self.chat.model),
        )

    def _start(self, response_id: str | None) -> None:
        paid = self._by_response.get(response_id or "") or self._unclaimed or _Paid(None, None)
        self._unclaimed, self._response_id = None, response_id
        self._claimed_ids.add(response_id)
        step = self.chat.start_request(Response(model=paid.model)).step
        step.usage, step.request_id = paid.usage, response_id

    def _stats(self, stats: Stats, time_s: float | None) -> None:
        for account, metrics in stats.usage_to_metrics.items():
            total = metrics.accumulated_token_usage or TokenUsage()
            usage, self._totals[account] = total.since(self._totals.get(account, TokenUsage())), total
            if usage and "condenser" in account:
                self._unclaimed_summary = _Paid(metrics.model_name, usage)
            elif usage:
                self._set_aside(self._unclaimed)
                self._unclaimed = _Paid(metrics.model_name, usage, time_s)

    def _set_aside(self, paid: _Paid | None) -> None:
        """A request that left no event, such as the one for a title, had a prompt of its own."""
        if paid and paid.usage:
            call = RecordedCall(paid.model or self.chat.model, paid.usage, cached=False)
            self.builder.add_event(SideCall(call), None)
