"""Replaying once what several thresholds of one strategy have in common: all that comes before the first is reached."""

import math
from collections.abc import Sequence

from msgspec.structs import replace

from simulator.core.strategy import Strategy
from simulator.replay.clock import Clock
from simulator.replay.cloning import clone
from simulator.replay.driver import ConversationReplay, begin
from simulator.replay.environment import Environment
from simulator.transcript.model import (
    Input,
    PrefixChange,
    RecordedClearing,
    RecordedCompaction,
    Rewind,
    SideCall,
    SideRequest,
    Step,
    ThinkingSwitch,
)

_QUIET_EVENTS = (SideRequest, SideCall, PrefixChange, ThinkingSwitch, Rewind, RecordedCompaction, RecordedClearing)
"""These run no hook and add nothing, for a strategy that does not see the future."""


def replay_together(
    environment: Environment, leader: Strategy, name: str, key: str, followers: Sequence[tuple[Strategy, int]]
) -> list[Environment | None]:
    """Replay `leader`, and each follower, with its own value of `key`, from the last step that they have in common.

    Returns the followers' rows. None is for one that turned out to share nothing, and needs a replay of its own.
    """
    roots = begin(environment, leader, name)
    found: list[Environment | None] = [None] * len(followers)
    waiting = sorted(range(len(followers)), key=lambda number: -followers[number][1])

    def before_step(main: ConversationReplay, step: Step | None) -> None:
        coming_tokens = math.inf if step is None else _coming_tokens(main, step)
        reached_tokens = min(main.state.trigger_tokens or math.inf, environment.window_tokens)
        while waiting and coming_tokens >= min(followers[waiting[-1]][1], reached_tokens):
            number = waiting.pop()
            found[number] = _fork(main, key, *followers[number])
        if not waiting:
            main.before_step = None

    if len(roots) == 1:
        roots[0].before_step = before_step
    environment.clock.run()
    return found


def _coming_tokens(main: ConversationReplay, step: Step) -> float:
    """The most that the step's prompt can hold. Infinite for a step with subagents, or that may move a threshold."""
    if step.model != main.position.model or main.starts_subagents():
        return math.inf
    tokens = main.state.tokens
    for event in step.events:
        if isinstance(event, Input):
            tokens += sum([block.tokens for block in event.blocks])
        elif not isinstance(event, _QUIET_EVENTS):
            return math.inf
    return tokens


def _fork(main: ConversationReplay, key: str, strategy: Strategy, value: int) -> Environment | None:
    shared = main.environment
    rows = [replace(row) for row in shared.requests]
    memo: dict[int, object] = {id(old): new for old, new in zip(shared.requests, rows, strict=True)}
    memo |= {id(shared.requests): rows, id(shared.clock): Clock(), id(main.prototype): strategy}
    for same in (shared.settings, shared.prices, main.children, main.position.conversation.holders):
        memo[id(same)] = same
    fork: ConversationReplay = clone(main, memo)
    fork.before_step = None
    fork.agent.retune(key, value)
    # Checked after the event, since a stage or a refetch can add to a prompt, and a strategy can lower a threshold.
    sizes = [row.prompt_tokens for row in rows] + [max(a.tokens_before, a.tokens_after) for a in shared.compactions]
    marks = (value, main.state.trigger_tokens, fork.state.trigger_tokens, shared.window_tokens)
    if max(sizes, default=0) >= min(filter(None, marks)):
        return None
    for row in rows:
        if row.kind == "turn":
            row.trigger_tokens = fork.state.trigger_tokens
    fork.go_on()
    fork.environment.clock.run()
    return fork.environment
