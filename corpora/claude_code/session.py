"""Sorting one session's records into conversations, and finishing it."""

import math
from collections.abc import Iterable
from itertools import count

import msgspec

from corpora.builder import Request
from corpora.claude_code.cache_habits import infer_cache_events
from corpora.claude_code.conversation import ConversationReader
from corpora.claude_code.records import CLIENT, CONVERSATION_TYPES, Attachment, ModelUsage, Record
from corpora.claude_code.side_calls import (
    PLUG_IN_SOURCE,
    SUMMARY_SOURCE,
    LoggedCall,
    mark_summary_calls,
    place_calls,
    settle_totals,
    spread_output,
)
from corpora.drift import Drift
from corpora.subagents import join_session
from corpora.values import parse_time_s
from simulator import INVENTED_NOTE, RecordedCall, Session, SideCall, SideRequest

_SUMMARY_AGENT = "acompact"
_ASIDE_AGENTS = ("aside_question", "aprompt_suggestion")
"""Some versions log `/btw` and a suggested prompt as a subagent: a copy of the history, and then one request."""
_CALLS_FILE = "calls"


class SessionReader:
    """Takes the subagents' own files, then the main file's records."""

    def __init__(self) -> None:
        self.drift = Drift()
        self.is_stream = self._is_invented = False
        self._ids = count()
        self._main = ConversationReader(self._ids, None)
        self._agents: dict[str, ConversationReader] = {}
        self._agents_with_files: set[str] = set()
        self._chains: dict[str, str] = {}
        self._parent_calls: dict[str, str] = {}
        self._session_id: str | None = None
        self._folder: str | None = None
        self._tool_bytes: dict[str, int] = {}
        self._asked_models: dict[str, str] = {}
        self._calls: dict[str | int, LoggedCall] = {}
        self._asides: list[tuple[Request, str]] = []
        """Each with its label, the latest first. They wait for their place in the main conversation."""
        self._totals: dict[str, ModelUsage] = {}
        self._totals_are_priced = False
        self._totalled_requests = 0
        """How many of the main conversation's requests came before the totals."""

    @property
    def has_requests(self) -> bool:
        return bool(self._main.builder.requests)

    def read_agent_file(self, agent_id: str, records: Iterable[Record]) -> None:
        for record in records:
            self._session_id = record.session_id or self._session_id
            self._folder = self._folder or record.cwd
            if record.attachment and record.attachment.type == "model_call":
                self._model_call(record, record.attachment)
            elif agent_id.startswith(_CALLS_FILE):
                continue  # It also logs each call's messages, but the usage is in the attachment alone.
            elif record.type == "progress":
                self._progress(record)
            if record.type in CONVERSATION_TYPES:
                self._agents_with_files.add(agent_id)
            self._agent(agent_id).add(record)
        if agent_id.startswith(_ASIDE_AGENTS) and (aside := self._agents.pop(agent_id, None)):
            aside.flush()
            self._asides += [(request, agent_id.partition("-")[0]) for request in aside.builder.requests[-1:]]
            self._asides.sort(key=lambda pair: -(pair[0].end_s or 0.0))

    def add(self, record: Record) -> None:
        """A record of the main file."""
        if record.type in CONVERSATION_TYPES:
            if record.is_invented:
                self._is_invented = True
            if record.cwd and not self.has_requests:
                self._folder = record.cwd
            self._session_id = record.session_id or self._session_id
            if record.attachment and record.attachment.type == "model_call":
                self._model_call(record, record.attachment)
        elif record.type == "progress":
            self._progress(record)
        else:
            if record.type == "cost-state":
                self._cost_state(record)
            elif record.shape and not self._tool_bytes:  # The first is the main conversation's.
                shown = (tool for tool in record.shape.tools if "description" in tool and not tool.get("defer_loading"))
                self._tool_bytes = {str(tool.get("name")): len(msgspec.json.encode(tool)) for tool in shown}
            return
        if not record.is_sidechain:
            if self._asides and self.has_requests:
                self._place_asides(parse_time_s(record.timestamp) or 0.0)
            self._main.add(record)
            return
        # Without agent ids, each chain of parents is one conversation.
        agent_id = record.agent_id or self._chains.get(record.parent_uuid or "") or record.uuid or "sidechain"
        self._chains[record.uuid or ""] = agent_id
        if self.is_stream:
            self._parent_calls[agent_id] = agent_id
        if agent_id not in self._agents_with_files:
            self._agent(agent_id).add(record)

    def finish(self, fallback_id: str) -> Session:
        main, readers = self._main, [self._main]
        for reader in (main, *self._agents.values()):
            reader.flush()
        self._place_asides(math.inf)
        for request, cue in zip(main.builder.requests, main.cues, strict=True):
            request.step.copied |= cue.session_id not in (None, self._session_id)
        for agent_id, agent in sorted(self._agents.items()):
            if agent_id.startswith(_SUMMARY_AGENT) and self.has_requests:
                self._summary_agent(agent)
            else:
                readers.append(agent)
        readers = [reader for reader in readers if reader.builder.requests]
        if not readers:
            return Session(id=self._session_id or fallback_id, conversations=[])
        steps = [request.step for reader in readers for request in reader.builder.requests]
        for step in steps if self.is_stream else ():
            step.copied = True  # The run's transcript has more, so it is the one billed if both are given.
        peak_tokens = max((step.usage.prompt_tokens for step in steps if step.usage), default=0)
        own_steps = [request.step for request in readers[0].builder.requests]
        window_tokens, is_guess = readers[0].window.settle(own_steps, peak_tokens, self._totals)
        session = join_session(
            self._session_id or fallback_id,
            [reader.builder for reader in readers],
            client=CLIENT,
            folder=self._folder,
            window_tokens=window_tokens,
            window_is_guess=is_guess,
            parent_calls=self._parent_calls,
        )
        compactions = [timed for reader in readers for timed in reader.compactions]
        place_calls([*self._calls.values()], compactions, readers[0].builder.requests, session.conversations[0])
        if self._totals and self._totalled_requests == len(main.builder.requests):
            self._use_totals(session)
        for reader, conversation in zip(readers, session.conversations, strict=True):
            mark_summary_calls(conversation)
            infer_cache_events(conversation, reader.cues)
        session.is_headless = not any(cues.is_interactive for cues in main.cues)
        session.tool_bytes = self._tool_bytes
        session.notes = self.drift.notes(session) + (INVENTED_NOTE,) * self._is_invented
        return session

    def _place_asides(self, until_s: float) -> None:
        """Each was sent on the main conversation's prompt, so it also kept that in the cache."""
        builder = self._main.builder
        while self._asides and (self._asides[-1][0].end_s or 0.0) < until_s:
            request, label = self._asides.pop()
            step = request.step
            if step.usage and all(step.request_id != own.step.request_id for own in builder.requests):
                builder.add_event(SideRequest(), request.end_s)
                builder.add_event(SideCall(RecordedCall(step.model, step.usage, service=step.service), label), None)

    def _use_totals(self, session: Session) -> None:
        settle_totals(session, self._totals)
        self.drift.logged_prompt_tokens = sum(total.usage.prompt_tokens for total in self._totals.values())
        costs_usd = [total.cost_usd for total in self._totals.values() if total.cost_usd is not None]
        if self._totals_are_priced and len(costs_usd) == len(self._totals):
            session.logged_cost_usd = sum(costs_usd) or None

    def _agent(self, agent_id: str) -> ConversationReader:
        if agent_id not in self._agents:
            self._agents[agent_id] = ConversationReader(self._ids, agent_id)
        return self._agents[agent_id]

    def _progress(self, record: Record) -> None:
        data = record.data
        if data is None or data.type != "agent_progress" or not isinstance(data.message, Record):
            return
        agent_id = data.agent_id or record.parent_tool_use_id or "agent"
        if record.parent_tool_use_id:
            self._parent_calls.setdefault(agent_id, record.parent_tool_use_id)
        if agent_id not in self._agents_with_files:
            data.message.version = data.message.version or record.version
            self._agent(agent_id).add(data.message)

    def _cost_state(self, record: Record) -> None:
        requests = self._main.builder.requests
        if record.message and record.message.usage and (turn := record.message.usage.disjoint()):
            steps = [request.step for request in requests[self._totalled_requests :]]
            spread_output(steps, turn.output_tokens - sum(step.usage.output_tokens for step in steps if step.usage))
        self._totals, self._totalled_requests = record.model_usage or {}, len(requests)
        self._totals_are_priced = not record.has_unknown_model_cost

    def _model_call(self, record: Record, attachment: Attachment) -> None:
        """One record has the request, and a later one its answer."""
        source = attachment.source if isinstance(attachment.source, str) else ""
        source = PLUG_IN_SOURCE if attachment.plugin == "compaction-workbench" else source
        if attachment.sent and attachment.sent.model:
            self._asked_models[source] = attachment.sent.model
        if attachment.came and (recorded := attachment.came.usage) and (usage := recorded.disjoint()):
            model = self._asked_models.get(source, "unknown")
            call = RecordedCall(model, usage, cached=source == SUMMARY_SOURCE, service=recorded.service())
            self._calls[record.uuid or len(self._calls)] = LoggedCall(
                source, call, parse_time_s(record.timestamp) or 0.0
            )

    def _summary_agent(self, agent: ConversationReader) -> None:
        """Older clients record a summary call as a subagent, after a copy of the history."""
        repeated = {request.step.request_id for request in self._main.builder.requests}
        for request in agent.builder.requests:
            step = request.step
            if step.usage is not None and step.request_id not in repeated:
                text = "\n".join(block.text for block in request.reply)
                call = RecordedCall(step.model, step.usage, text, service=step.service)
                self._calls[len(self._calls)] = LoggedCall(SUMMARY_SOURCE, call, request.end_s or 0.0)
