"""The events of one Copilot CLI agent, as a conversation."""

from collections.abc import Iterator

from corpora.builder import ConversationBuilder
from corpora.copilot_cli.records import USAGE, Call, Data, Event
from corpora.values import parse_time_s
from simulator import Kind, ManualCompaction, PrefixChange, RecordedCall, RecordedCompaction, Resume, SideCall
from simulator.messages import describe_tool


class AgentConversation:
    """Call `add` in file order, and then `end`."""

    def __init__(self, ids: Iterator[int], agent_id: str | None, model: str, version: str | None) -> None:
        self.builder = ConversationBuilder(ids, agent_id)
        self.model = model
        self.window_tokens: int | None = None
        self._version = version
        self._system: str | None = None
        self._call: Call | None = None
        """Usage whose reply is still to come."""
        self._reply_id: str | None = None
        self._compaction_start: int | None = None
        """How many blocks there were when a compaction began. It runs in the background, and keeps what follows."""

    def add(self, event: Event) -> None:
        builder, data, time_s = self.builder, event.data, parse_time_s(event.timestamp)
        self.model = data.new_model or data.selected_model or self.model
        match event.type:
            case "user.message":
                builder.add_input(Kind.USER, data.transformed_content or data.content or "", time_s)
            case "system.message":
                self._set_system(data.content or "")
            case "system.notification" if data.content:
                builder.add_input(Kind.ATTACHMENT, data.content, time_s, label="system")
            case "assistant.message":
                self._reply(event, time_s)
            case "tool.execution_complete":
                builder.add_result(data.tool_call_id or "", data.outcome_text, time_s, is_error=data.success is False)
            case "session.resume" if builder.requests:
                builder.add_event(Resume(), time_s)
            case "session.compaction_start":
                self._compaction_start = len(builder.blocks)
            case "session.compaction_complete":
                self._compaction(data, time_s)
            # A summary call's usage is also in the event that ends the compaction.
            case kind if kind == USAGE and data.usage and data.usage.initiator != "compaction":
                self.end()
                self._call = data.usage

    def end(self) -> None:
        """Bill usage that no reply claimed, such as a title's or an interrupted request's."""
        if self._call and (usage := self._call.usage):
            call = RecordedCall(self._call.model or self.model, usage, cached=False, service=self._call.service)
            self.builder.add_event(SideCall(call, "usage"), None)
        self._call = None

    def _set_system(self, text: str) -> None:
        """The prompt is logged again at each resume, and whenever it changes."""
        if self._system is None and not self.builder.requests:
            self.builder.add_prefix(text)
        elif self._system not in (None, text) and self.builder.requests:
            self.builder.add_event(PrefixChange(), None)
        self._system = text

    def _reply(self, event: Event, time_s: float | None) -> None:
        builder, data = self.builder, event.data
        if data.api_call_id is None or data.api_call_id != self._reply_id:  # One reply may be several messages.
            call, self._call, self._reply_id = self._call or Call(), None, data.api_call_id
            self.model = call.model or data.model or self.model
            self.window_tokens = max(self.window_tokens or 0, call.max_prompt_tokens or 0) or None
            builder.add_request(
                self.model, usage=call.usage, request_id=event.id, service=call.service, client_version=self._version
            )
        for kind, text in ((Kind.THINKING, data.reasoning_text), (Kind.ASSISTANT, data.content)):
            if text:
                builder.add_reply(kind, text, time_s)
        for tool in data.tool_requests or ():
            builder.add_call(describe_tool(tool.tool_call_id, tool.name, tool.arguments), time_s)

    def _compaction(self, data: Data, time_s: float | None) -> None:
        builder, summary = self.builder, data.summary_content or ""
        start, self._compaction_start = self._compaction_start, None
        used, ok = data.compaction_tokens_used or Call(), data.success is not False
        if not builder.requests or not (ok or used.usage):
            return
        if data.trigger == "manual":
            builder.add_event(ManualCompaction(), time_s)
        service = builder.requests[-1].step.service
        compaction = RecordedCompaction(
            "manual" if data.trigger == "manual" else "auto",
            blocks=(builder.block(Kind.SUMMARY, summary),) if ok else (),
            kept_ids=frozenset(() if start is None else (block.id for block in builder.blocks[start:])),
            calls=(RecordedCall(used.model or self.model, used.usage, summary, service=service),) if used.usage else (),
            ok=ok,
        )
        builder.add_event(compaction, time_s)
