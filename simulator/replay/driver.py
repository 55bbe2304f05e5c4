"""Replaying a session: each conversation is a process on the session's clock."""

import copy
import math
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from typing import Any

from simulator.core.agent import Agent
from simulator.core.state import State
from simulator.core.strategy import Strategy
from simulator.loss.retention import Retention
from simulator.providers.prices import PriceBook
from simulator.replay.billing import Billing
from simulator.replay.clock import INPUT_ARRIVES, REQUEST_STARTS, RESPONSE_ENDS, TOOL_FINISHES, Completion, Process
from simulator.replay.environment import Environment
from simulator.replay.host import ReplayHost
from simulator.replay.position import ReplayPosition
from simulator.replay.scoring import Scoring
from simulator.replay.settings import Settings
from simulator.replay.unexplained import ever_caches
from simulator.transcript.model import (
    Block,
    Conversation,
    Event,
    Input,
    Kind,
    RecordedCompaction,
    RecordedKeepWarm,
    Resume,
    Session,
    SideCall,
    SideRequest,
    Spawn,
    Step,
)
from simulator.user_code import plugins

REFETCH_LATENCY_S = 4.0


def replay(environment: Environment, strategy: Strategy, name: str) -> None:
    """Replay the environment's session, leaving the rows in the environment."""
    output_filter = strategy._output_filter()
    if strategy.sees_future:
        recorded, environment.session = environment.session, strategy.session_to_replay(environment.session)
        strategy = strategy.for_session(recorded)
    environment.output_filter = output_filter if strategy.takes_filter else None
    for probe in environment.probes:
        probe.on_session(environment.session)
    children: defaultdict[tuple[str | None, int], list[tuple[Spawn, Conversation]]] = defaultdict(list)
    for conversation in environment.session.conversations:
        if spawn := conversation.spawn:
            children[spawn.parent_id, spawn.index].append((spawn, conversation))
    roots = [
        ConversationReplay(environment, conversation, strategy, name, children)
        for conversation in environment.session.conversations
        if conversation.spawn is None
    ]
    for root in roots:
        root.start(root.position.conversation.start_s)
    environment.clock.run()


def find_unexplained_reads(session: Session, tokenizer: str) -> None:
    """Note in the session where its recorded usage differs from a blind replay of the recording."""
    if any(map(ever_caches, session.conversations)):
        settings = Settings(tokenizer=tokenizer, blind=True)
        environment = Environment(session, settings, PriceBook(settings.price_date, {}))
        environment.finds_unexplained_reads, environment.scores_needs = True, False
        replay(environment, recorded_type()(), "recorded")


@cache
def recorded_type() -> type[Strategy]:
    """The class of `recorded`. Only it may set its own sizes and skip refetches, as it repeats what happened."""
    return plugins.find("strategy", "recorded")  # type: ignore[no-any-return]


class ConversationReplay:
    """One conversation under its own copy of the strategy."""

    def __init__(
        self,
        environment: Environment,
        conversation: Conversation,
        prototype: Strategy,
        name: str,
        children: dict[tuple[str | None, int], list[tuple[Spawn, Conversation]]],
    ) -> None:
        self.environment = environment
        self.prototype = prototype
        self._name = name
        self.children = children
        self.position = position = ReplayPosition(environment, conversation)
        self.state = state = State(conversation.prefix)
        environment.threshold_uses.append(state.threshold_use)
        self._repeats = repeats = type(prototype) is recorded_type()
        self._billing = Billing(position, state, repeats_recording=repeats)
        self._scoring = Scoring(
            position, self._billing.observed, refetches=environment.settings.refetch and not repeats
        )
        self._retention = Retention(state.history)
        state.observers.append(self._retention)
        host, session = ReplayHost(position, state, self._billing, is_repeated=repeats), environment.session
        subagent = f", subagent {position.agent_id}" if position.agent_id else ""
        title = f"Strategy '{name}', session {session.id} ({session.source}){subagent}"
        self.agent = Agent(copy.deepcopy(prototype), name, host, state, title, host, environment.output_filter)
        self.completion = Completion()
        self._is_compacted_idle = False
        """The cached prompt was summarised during this pause, so there is nothing to keep warm."""

    def start(self, at_s: float) -> None:
        self.position.now_s = at_s
        self.environment.clock.start(self._run(), at_s, INPUT_ARRIVES)

    def _run(self) -> Process:
        position, agent, caching = self.position, self.agent, self.state.caching
        agent.start()
        for step in position.conversation.steps:
            position.step, position.model, position.keeps_thinking = step, step.model, step.keeps_thinking
            if step.events:
                yield from self._events(step.events)
            due_s = position.now_s + step.delay_s
            if caching.keep_warm:
                yield from self._keep_warm(due_s)
            position.now_s = due_s
            yield due_s, REQUEST_STARTS
            agent.prepare()
            if step.needs and self.environment.scores_needs and (missing := self._scoring.score(step.needs)):
                self._refetch(missing)
            if position.now_s > due_s:
                yield position.now_s, REQUEST_STARTS
            self._send(step)
            position.now_s += step.latency_s
            yield position.now_s, RESPONSE_ENDS
            agent.reply(step.reply)
            if self.children and (position.agent_id, self.state.index) in self.children:
                delays_s = yield from self._run_subagents(step)
            else:
                delays_s = step.result_delays_s
            if step.results:
                end_s = self._run_tools(step.results, delays_s)
                if caching.keep_warm:
                    yield from self._keep_warm(end_s)
                position.now_s = end_s
                yield end_s, TOOL_FINISHES
            agent.end_round(step.results)
        yield from self._events(position.conversation.ending)
        self.environment.clock.complete(self.completion, position.now_s)
        if caching.idle_compaction and caching.idle_compaction.past_end and position.agent_id is None:
            yield from self._compact_idle(math.inf)
        if caching.keep_warm and caching.keep_warm.past_end and position.agent_id is None:
            yield from self._keep_warm(math.inf)

    def _keep_warm(self, until_s: float) -> Process:
        """The requests that fall due in a pause, as long as there is an entry to keep."""
        position, billing, policy = self.position, self._billing, self.state.caching.keep_warm
        while policy and billing.last.row and position.cache_expires_s is not None and not self._is_compacted_idle:
            due_s = billing.last.sent_s + policy.every_s
            if due_s >= min(until_s, position.cache_expires_s) or due_s > billing.last.row.start_s + policy.for_s:
                return
            position.now_s = due_s
            yield due_s, REQUEST_STARTS
            billing.keep_warm()

    def _compact_idle(self, until_s: float) -> Process:
        """The compaction that the strategy planned for this pause, if the pause lasts that long."""
        planned = self.state.caching.idle_compaction
        if planned and planned.at_s <= until_s:
            yield from self._keep_warm(planned.at_s)
            self.position.now_s = max(self.position.now_s, planned.at_s)
            yield self.position.now_s, REQUEST_STARTS
            self.agent.compact_idle()
            self._is_compacted_idle = self.state.compacted

    def _events(self, events: Sequence[Event]) -> Process:
        position, caching = self.position, self.state.caching
        for event in events:
            due_s = position.now_s + event.delay_s
            if isinstance(event, Resume):  # A closed client sends nothing.
                caching.idle_compaction = None
            else:
                if caching.idle_compaction:
                    yield from self._compact_idle(due_s)
                if caching.keep_warm:
                    yield from self._keep_warm(due_s)
            position.now_s = due_s = max(due_s, position.now_s)
            yield due_s, INPUT_ARRIVES
            if isinstance(event, SideRequest):
                self._billing.side_request(caches_reply=event.caches_reply)
            elif isinstance(event, SideCall):
                self._billing.side_call(event.call, event.label)
            elif isinstance(event, RecordedKeepWarm) and self._repeats:
                self._billing.keep_warm(event.call)
            elif isinstance(event, RecordedCompaction):
                self._scoring.recorded(event)
            elif isinstance(event, Input) and position.agent_id is None:
                for block in event.blocks:
                    if block.kind is Kind.USER:
                        self._retention.add(block)
            self.agent.apply(event)

    def _refetch(self, pairs: Sequence[tuple[Block, Block]]) -> None:
        calls, results = [call for call, _ in pairs], [result for _, result in pairs]
        row = self._billing.send("refetch", sum(call.tokens for call in calls), REFETCH_LATENCY_S, calls)
        self.agent.sent()
        row.wait_s = REFETCH_LATENCY_S
        self.position.now_s += REFETCH_LATENCY_S
        self.agent.fetched([*calls, *results])

    def _send(self, step: Step) -> None:
        row = self._billing.send("turn", step.output_tokens, step.latency_s, step.reply, step.usage)
        self.agent.sent()
        self._is_compacted_idle = False
        row.instruction_retention = self._retention.share()
        row.trigger_tokens = self.state.trigger_tokens
        row.client_version, row.recorded_miss_reason = step.client_version, step.recorded_miss_reason

    def _run_subagents(self, step: Step) -> Any:
        """Start this reply's subagents. Returns the results' delays, with those that wait for one as simulated."""
        position = self.position
        awaited = {}
        for spawn, conversation in self.children[position.agent_id, self.state.index]:
            child = ConversationReplay(self.environment, conversation, self.prototype, self._name, self.children)
            child.start(position.now_s + spawn.delay_s)
            if spawn.call_id is not None:
                awaited[spawn.call_id] = child.completion, spawn.join_delay_s
        delays_s = list(step.result_delays_s)
        for number, result in enumerate(step.results):
            if result.tool and result.tool.call_id in awaited:
                completion, join_delay_s = awaited[result.tool.call_id]
                yield completion
                assert completion.at_s is not None
                delays_s[number] = completion.at_s + join_delay_s - position.now_s
        return delays_s

    def _run_tools(self, results: Sequence[Block], delays_s: Sequence[float]) -> float:
        """Returns the round's end: when its slowest tool finishes."""
        position = self.position
        for probe in self.environment.probes:
            for result, delay_s in zip(results, delays_s, strict=True):
                probe.on_tool(self._billing.observed, result, position.now_s, position.now_s + delay_s)
        return position.now_s + max(delays_s)
