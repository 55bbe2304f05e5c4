"""Building a conversation from things in file order: whole pairs, and delays in place of timestamps."""

import math
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from msgspec.structs import replace

from simulator import (
    Block,
    Conversation,
    Event,
    Input,
    Kind,
    ManualCompaction,
    RecordedCompaction,
    RecordedEdit,
    RecordedKeepWarm,
    Rewind,
    Role,
    SideCall,
    Step,
    ThinkingSwitch,
    Tool,
)
from simulator.messages import render_arguments, todo_state

# The pace of a transcript without timestamps.
DEFAULT_LATENCY_S = 8.0
DEFAULT_TOOL_S = 1.0
DEFAULT_PAUSE_S = 134.0
TYPICAL_COMPACTION_S = 75.0
INTERRUPTED = "[no result was recorded]"


@dataclass(slots=True)
class Timed:
    """An event and when it happened. A reader may still change both."""

    event: Event
    time_s: float | None


@dataclass(slots=True)
class Request:
    """A request being read. Readers set what they learn on `step`, such as its usage."""

    step: Step
    index: int
    events: list[Timed]
    start_s: float | None = None
    first_block_s: float | None = None
    end_s: float | None = None
    reply: list[Block] = field(default_factory=list)
    results: list[Block] = field(default_factory=list)
    result_times_s: list[float | None] = field(default_factory=list)
    untimed_tool_s: float = DEFAULT_TOOL_S
    """How long a result without a timestamp took."""


class ConversationBuilder:
    """Call the `add_` methods in file order, then `finish`. Times are epoch seconds, or None where unknown.

    Extra keyword arguments are fields of `Block`. `ids` is shared by all conversations of a session.
    """

    def __init__(self, ids: Iterator[int], agent_id: str | None = None) -> None:
        self.agent_id = agent_id
        self.requests: list[Request] = []
        self.blocks: list[Block] = []
        """Everything added so far, in file order."""
        self.first_s: float | None = None
        self.last_s: float | None = None
        self._ids = ids
        self.prefix: list[Block] = []
        self._pending: list[Timed] = []
        self._open_calls: dict[str, deque[Tool]] = {}
        self._call_ids: set[str] = set()
        self._retry_s: float | None = None
        self._opening_thinking = self._thinking = ""

    def add_prefix(self, text: str, *, label: str = "system", **fields: Any) -> None:
        """A recorded system prompt, tool definitions, or project instructions (labelled `instructions`)."""
        self.prefix.append(self.block(Kind.PREFIX, text, label=label, **fields))

    def add_input(self, kind: Kind, text: str, time_s: float | None, **fields: Any) -> Block:
        """Something for the next request that is no tool result. `Kind.USER` is a person's own words."""
        block = self._content(kind, text, **fields)
        self.add_event(Input((block,)), time_s)
        return block

    def add_event(self, event: Event, time_s: float | None) -> Timed:
        """Something that happens before the next request. For a recorded compaction, give the time that it ended."""
        self._pending.append(timed := Timed(event, time_s))
        return timed

    def add_retry(self, time_s: float | None) -> None:
        """An attempt failed, so the next request starts no earlier than this."""
        self._retry_s = time_s

    def set_thinking(self, setting: str) -> None:
        """The effort or budget from the next request on, where each has a cache of its own."""
        if not self.requests:
            self._opening_thinking = setting
        elif setting != self._thinking:
            self.add_event(
                ThinkingSwitch(setting="" if setting == self._opening_thinking else setting or "default"), None
            )
        self._thinking = setting

    def add_edit(self, changes: Sequence[tuple[Block, str]], time_s: float | None) -> None:
        """The client gave earlier blocks a new text. Without any, a result is blanked and another block leaves."""
        blocks = [
            self.block(old.kind, text, tool=old.tool, label=old.label)
            for old, text in changes
            if text or old.kind is Kind.TOOL_RESULT
        ]
        if changes:
            self.add_event(RecordedEdit(frozenset(old.id for old, _ in changes), tuple(blocks)), time_s)

    def add_rewind(self, kept_blocks: int, kept_requests: int, time_s: float | None) -> None:
        """Abandon everything after the first `kept_blocks` of `blocks`, except the rounds of requests that stay."""
        stay = {block.id for request in self.requests[:kept_requests] for block in (*request.reply, *request.results)}
        self._close_round()
        ids = {block.id for block in self.blocks[kept_blocks:]} - stay
        ids -= {block.id for request in self.requests[:kept_requests][-1:] for block in request.results}
        self.add_event(Rewind(frozenset(ids)), time_s)

    def add_request(self, model: str, *, start_s: float | None = None, **fields: Any) -> Request:
        """Begin a request; `fields` are those of `Step`. Unless `start_s` is known, it starts at its last input."""
        self._close_round()
        step = Step(model=model, **fields)
        request = Request(step, len(self.requests), self._pending, self._retry_s if start_s is None else start_s)
        self.requests.append(request)
        self._pending, self._retry_s = [], None
        return request

    def add_reply(self, kind: Kind, text: str, time_s: float | None, **fields: Any) -> Block:
        """Text or thinking in the current request's reply, stamped when it ended."""
        request = self.requests[-1]
        request.reply.append(block := self._content(kind, text, **fields))
        if time_s is not None:
            if request.first_block_s is None:
                request.first_block_s = time_s
            request.end_s = time_s
        return block

    def add_call(self, tool: Tool, time_s: float | None, **fields: Any) -> Block:
        """A tool call in the current request's reply. A repeated id is made unique."""
        recorded_id = tool.call_id
        tool = self._with_unique_id(tool)
        self._open_calls.setdefault(recorded_id, deque()).append(tool)
        return self.add_reply(Kind.TOOL_CALL, render_arguments(tool.arguments), time_s, tool=tool, **fields)

    def open_call(self, call_id: str) -> Tool | None:
        """The call that a result with this recorded id would answer."""
        waiting = self._open_calls.get(call_id)
        return waiting[0] if waiting else None

    def add_result(self, call_id: str, text: str, time_s: float | None, **fields: Any) -> Block:
        """A tool's result. If its call is not in the current round, a stand-in call is put before it."""
        if waiting := self._open_calls.get(call_id):
            request, tool = self.requests[-1], waiting.popleft()
            if tool.role is Role.TODO and "state" not in fields and not fields.get("is_error"):
                fields["state"] = todo_state(tool)
            request.results.append(block := self._content(Kind.TOOL_RESULT, text, tool=tool, **fields))
            request.result_times_s.append(time_s)
            return block
        tool = self._with_unique_id(Tool(call_id, "unknown"))
        call = self._content(Kind.TOOL_CALL, "", tool=tool)
        block = self._content(Kind.TOOL_RESULT, text, tool=tool, **fields)
        self.add_event(Input((call, block)), time_s)
        return block

    def block(self, kind: Kind, text: str, **fields: Any) -> Block:
        """A block that is not conversation content, such as a recorded compaction's summary."""
        block_id = next(self._ids)
        return Block(block_id, block_id, kind, text, round=len(self.requests) - 1, **fields)

    @property
    def has_times(self) -> bool:
        return any(request.end_s is not None for request in self.requests)

    def finish(self) -> Conversation:
        """Turn timestamps into delays, which are never negative: file order rules."""
        self._close_round()
        following = [request.events for request in self.requests[1:]] + [self._pending]
        for request, next_events in zip(self.requests, following, strict=False):
            step = request.step
            step.events = self._timed_events(request.events, is_first=request.index == 0)
            step.delay_s = self._advance(request.start_s, 0.0)
            request.start_s = self.last_s
            step.first_token_s = self._advance(request.first_block_s, DEFAULT_LATENCY_S)
            step.latency_s = step.first_token_s + self._advance(request.end_s, 0.0)
            request.end_s = end_s = self.last_s
            step.reply, step.results = tuple(request.reply), tuple(request.results)
            # Events follow the round, so a refresh during a slow tool ends it; the rest of the wait comes after.
            latest_s = next((e.time_s for e in next_events if isinstance(e.event, RecordedKeepWarm)), None) or math.inf
            step.result_delays_s = tuple(
                [
                    request.untimed_tool_s
                    if time_s is None or end_s is None
                    else max(0.0, min(time_s, latest_s) - end_s)
                    for time_s in request.result_times_s
                ]
            )
            if end_s is not None and step.results:
                self.last_s = end_s + max(step.result_delays_s)
        # Input that no request followed was never sent, but a call there was paid for.
        paid = [
            place
            for place, timed in enumerate(self._pending, 1)
            if isinstance(timed.event, RecordedCompaction | ManualCompaction | SideCall | RecordedKeepWarm)
        ]
        ending = self._timed_events(self._pending[: max(paid, default=0)], is_first=False)
        steps = [request.step for request in self.requests]
        return Conversation(steps=steps, agent_id=self.agent_id, prefix=tuple(self.prefix), ending=ending)

    def _content(self, kind: Kind, text: str, **fields: Any) -> Block:
        block_id = next(self._ids)
        self.blocks.append(block := Block(block_id, block_id, kind, text, round=len(self.requests) - 1, **fields))
        return block

    def _with_unique_id(self, tool: Tool) -> Tool:
        while tool.call_id in self._call_ids:
            tool = replace(tool, call_id=f"{tool.call_id}~{len(self._call_ids)}")
        self._call_ids.add(tool.call_id)
        return tool

    def _close_round(self) -> None:
        for call_id, waiting in self._open_calls.items():
            while waiting:
                self.add_result(call_id, INTERRUPTED, self.requests[-1].end_s, label="interrupted", state=())
        self._open_calls.clear()

    def _with_whole_pairs(self, kept_ids: frozenset[int]) -> frozenset[int]:
        """A result is kept if its call is, even if it was recorded late or not at all."""
        if not kept_ids:
            return kept_ids
        paired = [(block, block.tool.call_id) for block in self.blocks if block.tool]
        calls = {call_id for block, call_id in paired if block.kind is Kind.TOOL_CALL and block.id in kept_ids}
        return (kept_ids - {block.id for block, _ in paired}) | {b.id for b, call_id in paired if call_id in calls}

    def _advance(self, time_s: float | None, default_s: float) -> float:
        """Move to a moment, and return how long that took."""
        if time_s is None:
            return default_s if self.last_s is None else 0.0
        if self.last_s is None:
            self.first_s = self.last_s = time_s
        elif time_s > self.last_s:
            delay_s, self.last_s = time_s - self.last_s, time_s
            return delay_s
        return 0.0

    def _timed_events(self, events: list[Timed], *, is_first: bool) -> tuple[Event, ...]:
        paused = is_first
        for timed in events:
            event = timed.event
            is_user = isinstance(event, Input) and event.blocks[0].kind is Kind.USER
            event.delay_s = self._advance(timed.time_s, DEFAULT_PAUSE_S if is_user and not paused else 0.0)
            paused = paused or is_user
            if isinstance(event, RecordedCompaction):
                event.kept_ids = self._with_whole_pairs(event.kept_ids)
                event.duration_s = _compaction_s(event)
                event.delay_s = max(0.0, event.delay_s - event.duration_s)
        return tuple([timed.event for timed in events])


def _compaction_s(event: RecordedCompaction) -> float:
    """The gap before a compaction's end is its duration, unless it is so long that it must hold a pause too."""
    if event.duration_s:
        return event.duration_s
    return event.delay_s if event.delay_s <= 4 * TYPICAL_COMPACTION_S else TYPICAL_COMPACTION_S
