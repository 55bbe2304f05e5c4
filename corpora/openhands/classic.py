"""Events of OpenHands 0.x: actions, and the observations that they cause."""

from typing import Any

from corpora.chat import Message, Response
from corpora.openhands.records import Arguments, Event, EventId, TokenUsage
from corpora.openhands.stream import Stream
from simulator import Kind, RecordedCall, Usage
from simulator.messages import Item, describe_tool, items_of, text_of

# For models without function calling, whose actions carry no response.
_ACTION_TOOLS = {"run": "execute_bash", "run_ipython": "execute_ipython_cell", "browse_interactive": "browser"}
_NOT_FROM_THE_MODEL = ("change_agent_state", "recall", "null", "condensation_request", "loop_recovery")


class ClassicStream(Stream):
    """Each response is repeated on all of its actions and observations, and is read once."""

    def __init__(self, model: str | None) -> None:
        super().__init__(model)
        self._response_ids: set[str] = set()
        self._call_ids: dict[EventId | None, str] = {}
        """For each action, the call that it carries out."""
        self._total = TokenUsage()

    def add(self, event: Event, time_s: float | None) -> None:
        if isinstance(event.action, str):
            self._action(event, event.action, time_s)
        elif isinstance(event.observation, str):
            self._observation(event, time_s)

    def finish(self) -> None:
        # Where usage is recorded, a closing text without any may be the client's own, and no later prompt holds it.
        requests = self.builder.requests
        if any(request.step.usage for request in requests):
            last = requests[-1]
            if last.step.usage is None and not last.events and not any(block.tool for block in last.reply):
                requests.pop()

    def _action(self, event: Event, action: str, time_s: float | None) -> None:
        arguments, usage = event.args, self._added_usage(event)
        metadata = event.tool_call_metadata
        if action == "system":
            self.chat.add_prefix(_text(arguments.content), arguments.tools)
        elif action == "condensation":
            summary = _text(arguments.summary)
            call = RecordedCall(self.chat.model, usage, summary, cached=False) if usage else None
            self.condense(self._forgotten_ids(arguments), summary, call, time_s)
        elif action == "message" and event.source == "user":
            images = [Item("image_url", image_url=url) for url in arguments.image_urls or ()]
            self.chat.add(Message("user", content=[_text(arguments.content), *images]), time_s=time_s)
        elif event.source != "agent" or action in _NOT_FROM_THE_MODEL:
            return
        elif metadata and (response := metadata.model_response) and response.choices:
            self._call_ids[event.id] = metadata.tool_call_id or ""
            if response.id not in self._response_ids:
                self._response_ids.update([response.id] if response.id else ())
                self.chat.start_request(response)
                self.chat.add_reply(response.choices[0].message or Message(), time_s)
        else:
            self._bare_action(event, action, usage, time_s)

    def _bare_action(self, event: Event, action: str, usage: Usage | None, time_s: float | None) -> None:
        arguments = event.args
        self.chat.start_request(Response()).step.usage = usage
        if text := _text(arguments.content if action == "message" else arguments.thought):
            self.builder.add_reply(Kind.ASSISTANT, text, time_s)
        if action != "message":
            given = {
                name: value for name in ("command", "code", "path", "content") if (value := getattr(arguments, name))
            }
            self._call_ids[event.id] = call_id = f"action-{event.id}"
            self.builder.add_call(describe_tool(call_id, _ACTION_TOOLS.get(action, action), given), time_s)

    def _observation(self, event: Event, time_s: float | None) -> None:
        if event.observation in ("null", "agent_state_changed"):
            return
        # For an edit, `content` is a diff for the interface.
        text = event.extras.formatted_output_and_error or text_of(event.content)
        metadata = event.tool_call_metadata
        call_id = metadata.tool_call_id if metadata else self._call_ids.get(event.cause)
        if call_id is not None:
            self.builder.add_result(call_id, text, time_s, is_error=event.observation == "error")
            return
        if event.observation == "recall":
            knowledge = [text_of(entry.content) for entry in items_of(event.extras.microagent_knowledge)]
            text = "\n".join(filter(None, [event.extras.repo_instructions, *knowledge]))
        if text:
            self.builder.add_input(Kind.ATTACHMENT, text, time_s, label=str(event.observation))

    def _added_usage(self, event: Event) -> Usage | None:
        total = event.llm_metrics.accumulated_token_usage if event.llm_metrics else None
        if total is None:
            return None
        usage, self._total = total.since(self._total), total
        return usage

    def _forgotten_ids(self, arguments: Arguments) -> list[EventId]:
        first, last = arguments.forgotten_events_start_id, arguments.forgotten_events_end_id
        if first is None or last is None:
            return arguments.forgotten_event_ids or []
        return [event_id for event_id in self.event_ids if isinstance(event_id, int) and first <= event_id <= last]


def first_model(events: list[Event]) -> str | None:
    """Text replies name no model, so those before the first call take that call's."""
    responses = (event.tool_call_metadata.model_response for event in events if event.tool_call_metadata)
    return next((response.model for response in responses if response and response.model), None)


def _text(value: Any) -> str:
    return value if isinstance(value, str) else ""
