"""Replaying a session: each conversation is a process on the session's clock."""

import copy
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from simulator.core.context import Context
from simulator.core.history import NOT_EDITED
from simulator.core.state import State
from simulator.core.strategy import Strategy
from simulator.core.summaries import SummaryCalls
from simulator.errors import StrategyError
from simulator.model_facts import model_facts
from simulator.plugins import user_traceback
from simulator.replay.billing import Billing
from simulator.replay.clock import (
    INPUT_ARRIVES,
    REQUEST_STARTS,
    RESPONSE_ENDS,
    TOOL_FINISHES,
    Completion,
    Process,
)
from simulator.replay.environment import Environment
from simulator.replay.scoring import Scoring
from simulator.transcript.model import (
    Block,
    Conversation,
    Event,
    Input,
    InstructionsEdit,
    Kind,
    ManualCompaction,
    PrefixChange,
    RecordedClearing,
    RecordedCompaction,
    Resume,
    Rewind,
    SideRequest,
    Spawn,
    Step,
    ThinkingSwitch,
    Trigger,
)

_THINKING = Kind.THINKING
_THINKING_MARK = 1 << 59


def replay(environment: Environment, strategy: Strategy, name: str) -> None:
    """Replay the environment's session, leaving the rows in the environment."""
    children: defaultdict[tuple[str | None, int], list[tuple[Spawn, Conversation]]] = defaultdict(list)
    for conversation in environment.session.conversations:
        if spawn := conversation.spawn:
            children[spawn.parent_id, spawn.index].append((spawn, conversation))
    for conversation in environment.session.conversations:
        if conversation.spawn is None:
            _Replay(environment, conversation, strategy, name, children).start(conversation.start_s)
    environment.clock.run()


class _Replay:
    """One conversation under its own copy of the strategy."""

    def __init__(
        self,
        environment: Environment,
        conversation: Conversation,
        prototype: Strategy,
        name: str,
        children: dict[tuple[str | None, int], list[tuple[Spawn, Conversation]]],
    ) -> None:
        self._environment = environment
        self._prototype = prototype
        self._strategy = copy.deepcopy(prototype)
        self._name = name
        self._children = children
        self._state = state = State(environment, conversation)
        self._billing = Billing(state)
        self._summaries = SummaryCalls(state, self._billing)
        self._scoring = Scoring(state, self._billing, refetches=environment.settings.refetch and prototype.refetches)
        self._context = Context(state, self._billing, self._summaries, self._strategy, name)
        self._handlers = self._context._handlers
        self._user_turn_index = -1
        self.completion = Completion()

    def start(self, at_s: float) -> None:
        self._state.now_s = at_s
        self._environment.clock.start(self._run(), at_s, INPUT_ARRIVES)

    def _run(self) -> Process:
        state = self._state
        self._hook("on_start")
        for step in state.conversation.steps:
            state.step = step
            if step.events:
                yield from self._events(step.events)
            state.now_s = due_s = state.now_s + step.delay_s
            yield due_s, REQUEST_STARTS
            self._prepare(step)
            if state.now_s > due_s:
                yield state.now_s, REQUEST_STARTS
            self._send(step)
            state.now_s += step.latency_s
            yield state.now_s, RESPONSE_ENDS
            self._receive(step)
            if self._children and (state.agent_id, state.index) in self._children:
                delays_s = yield from self._run_subagents(step)
            else:
                delays_s = step.result_delays_s
            if step.results:
                self._finish_tools(step.results, delays_s)
                yield state.now_s, TOOL_FINISHES
                state.arrive(step.results)
                state.index += 1
                self._hook("on_results", step.results)
            else:
                state.index += 1
                self._hook("on_turn_end")
        yield from self._events(state.conversation.ending)
        self._environment.clock.complete(self.completion, state.now_s)

    def _events(self, events: Sequence[Event]) -> Process:
        for event in events:
            self._state.now_s += event.delay_s
            yield self._state.now_s, INPUT_ARRIVES
            self._apply(event)

    def _apply(self, event: Event) -> None:
        state = self._state
        match event:
            case Input(blocks=blocks):
                self._receive_input(blocks)
            case ManualCompaction(focus=focus):
                self._hook("on_manual_compaction", focus, trigger="manual")
            case Resume(parameters=parameters):
                for key in parameters.keys() & self._strategy.parameters().keys():
                    self._strategy.set(key, parameters[key])
                state.reload_instructions()
                self._hook("on_resume")
            case Rewind(block_ids=ids):
                state.abandon(ids)
            case PrefixChange():
                state.set_prefix(tuple(replace(block, key=hash((block.key, "changed"))) for block in state.prefix))
            case ThinkingSwitch() if state.prefix:
                # Switching back restores the key, and with it any entry that is still alive.
                state.set_prefix(
                    (*state.prefix[:-1], replace(state.prefix[-1], key=state.prefix[-1].key ^ _THINKING_MARK))
                )
            case InstructionsEdit(block=block):
                state.pending_instructions = block
            case SideRequest(caches_reply=caches_reply):
                self._billing.side_request(caches_reply=caches_reply)
            case RecordedCompaction(trigger=trigger) if self._strategy.sees_future:
                self._hook("on_recorded", event, trigger=trigger)
            case RecordedClearing() if self._strategy.sees_future:
                self._hook("on_recorded", event)

    def _receive_input(self, blocks: Sequence[Block]) -> None:
        state = self._state
        for block in blocks:
            if block.kind is not Kind.USER:
                continue
            if state.agent_id is None:
                state.retention.add(block)
            if self._user_turn_index != state.index:
                self._user_turn_index = state.index
                state.user_turns += 1
            after_tool_call = state.index > 0 and state.conversation.steps[state.index - 1].ends_in_call
            if model_facts(state.step.model).strips_thinking(after_tool_call=after_tool_call):
                state.history.remove(state.thinking_ids)
                state.thinking_ids = []
        state.arrive(blocks)

    def _prepare(self, step: Step) -> None:
        while self._summaries.finished:
            self._hook("on_background", self._summaries.finished.pop(0))
        self._hook("before_request")
        self._validate()
        if step.needs and self._scoring.score(step.needs):
            self._validate()

    def _validate(self) -> None:
        """Do what a provider would with the prompt as it stands."""
        state, history = self._state, self._state.history
        if state.prefix_tokens + history.tokens > self._environment.window_tokens:
            self._hook("on_overflow", trigger="overflow")
        if history.unpaired:
            raise self._error(f"invalid request: tool call {min(history.unpaired)} is parted from its result")
        if (
            history.edited_from != NOT_EDITED
            and model_facts(state.step.model).checks_thinking_prefix
            and not self._strategy.server_side
        ):
            history.remove([block.id for block in history.blocks[history.edited_from :] if block.kind is _THINKING])

    def _send(self, step: Step) -> None:
        state = self._state
        row = self._billing.send("turn", step.output_tokens, step.latency_s, step.reply)
        row.instruction_retention = state.retention.share()
        row.trigger_tokens = state.trigger_tokens
        row.client_version, row.recorded_miss_reason = step.client_version, step.recorded_miss_reason
        if step.usage is not None:
            self._billing.record(row, step.usage)
        state.protected_ids.clear()

    def _receive(self, step: Step) -> None:
        state = self._state
        state.round = state.index
        state.reply_times_s.append(state.now_s)
        state.arrive(step.reply)
        for block in step.reply:
            if block.kind is _THINKING:
                state.thinking_ids.append(block.id)

    def _run_subagents(self, step: Step) -> Any:
        """Start this reply's subagents. Returns the results' delays, with those that wait for one as simulated."""
        state = self._state
        awaited = {}
        for spawn, conversation in self._children[state.agent_id, state.index]:
            child = _Replay(self._environment, conversation, self._prototype, self._name, self._children)
            child.start(state.now_s + spawn.delay_s)
            if spawn.call_id is not None:
                awaited[spawn.call_id] = child.completion, spawn.join_delay_s
        delays_s = list(step.result_delays_s)
        for position, result in enumerate(step.results):
            if result.tool and result.tool.call_id in awaited:
                completion, join_delay_s = awaited[result.tool.call_id]
                yield completion
                assert completion.at_s is not None
                delays_s[position] = completion.at_s + join_delay_s - state.now_s
        return delays_s

    def _finish_tools(self, results: Sequence[Block], delays_s: Sequence[float]) -> None:
        """A round ends when its slowest tool does."""
        state = self._state
        for probe in self._environment.probes:
            for result, delay_s in zip(results, delays_s, strict=True):
                probe.on_tool(state, result, state.now_s, state.now_s + delay_s)
        state.now_s += max(delays_s)

    def _hook(self, hook: str, *arguments: Any, trigger: Trigger = "auto") -> None:
        state = self._state
        state.trigger = trigger
        for state.stage, handler in self._handlers[hook]:
            try:
                handler(self._context, *arguments)
            except (Exception, SystemExit) as error:
                raise self._error(f"{hook} raised\n{user_traceback(error)}") from error
            if state.action is not None:
                state.finish_action()

    def _error(self, problem: str) -> StrategyError:
        state, session = self._state, self._environment.session
        agent = f", subagent {state.agent_id}" if state.agent_id else ""
        return StrategyError(
            f"Strategy '{self._name}', session {session.id} ({session.source}){agent}, request {state.index}: {problem}"
        )
