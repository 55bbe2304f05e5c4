"""The range of settings for which one replay's rows hold, so that other settings in it need no replay."""

from collections.abc import Mapping
from itertools import pairwise
from typing import NamedTuple

from msgspec import Struct

from simulator.core.state import ThresholdUse
from simulator.core.strategy import Strategy
from simulator.replay.environment import Environment
from simulator.transcript.model import Resume, Rewind


class Variant(NamedTuple):
    """The settings of a configuration that often make no difference to a session."""

    threshold_tokens: int | None
    """The value of the strategy's `threshold_parameter`."""
    recovery: str
    blind: bool
    optional: dict[str, int | str | None]
    """The values of the strategy's `optional_parameters`."""


class ThresholdRange(Struct, frozen=True, array_like=True):
    """A threshold above `below_tokens` and up to `reached_tokens` would have given every comparison the same answer."""

    used_tokens: int
    highest_tokens: int
    below_tokens: float
    reached_tokens: float


class Validity(Struct, frozen=True, array_like=True):
    variant: Variant
    """What the replay was made with."""
    thresholds: ThresholdRange | None
    any_recovery: bool
    any_blind: bool
    without_effect: Mapping[str, int | str]

    def covers(self, other: Variant) -> bool:
        return (
            (self.any_recovery or other.recovery == self.variant.recovery)
            and (self.any_blind or other.blind == self.variant.blind)
            and (other.threshold_tokens == self.variant.threshold_tokens or self._covers_threshold(other))
            and all(self._covers_optional(name, value) for name, value in other.optional.items())
        )

    def trigger_tokens(self, other: Variant) -> int | None:
        """What the column `trigger_tokens` holds under a variant that this covers. None if it is as in the rows."""
        if self.thresholds is None or not other.threshold_tokens:
            return None
        tokens = min(other.threshold_tokens, self.thresholds.highest_tokens)
        return None if tokens == self.thresholds.used_tokens else tokens

    def _covers_optional(self, name: str, value: int | str | None) -> bool:
        if (own := self.variant.optional[name]) is not None or value is None or name not in self.without_effect:
            return value == own
        least = self.without_effect[name]
        return value >= least if isinstance(value, int) and isinstance(least, int) else least in (value, 0)

    def _covers_threshold(self, other: Variant) -> bool:
        if (found := self.thresholds) is None or not other.threshold_tokens:
            return False
        return found.below_tokens < min(other.threshold_tokens, found.highest_tokens) <= found.reached_tokens


def validity_of(replayed: Environment, strategy: Strategy, variant: Variant) -> Validity:
    steps = [step for conversation in replayed.session.conversations for step in conversation.steps]
    is_retuned = any(isinstance(event, Resume) and event.parameters for step in steps for event in step.events)
    return Validity(
        variant,
        None if is_retuned else _range_of(replayed.threshold_uses),
        any_recovery=not any(row.kind == "refetch" for row in replayed.requests),
        any_blind=not replayed.blind_matters,
        without_effect={} if is_retuned else strategy.without_effect(replayed.session, _longest_pause_s(replayed)),
    )


def _longest_pause_s(replayed: Environment) -> float:
    """After a rewind, a pause counts from the reply that the user went back to, which can be any."""
    main = replayed.session.conversations[0]
    starts_s = [row.start_s for row in replayed.requests if row.agent_id == main.agent_id and row.kind == "turn"]
    if any(isinstance(event, Rewind) for step in main.steps for event in step.events):
        return starts_s[-1] - starts_s[0]
    return max((later - earlier for earlier, later in pairwise(starts_s)), default=0.0)


def _range_of(uses: list[ThresholdUse]) -> ThresholdRange | None:
    """None unless all conversations had one threshold throughout, and the strategy vouched for how it used it."""
    marks = {mark for use in uses for mark in use.marks or [(None, None)]}
    if len(marks) != 1:
        return None
    ((used_tokens, highest_tokens),) = marks
    if used_tokens is None or highest_tokens is None:
        return None
    below_tokens = max(use.below_tokens for use in uses)
    return ThresholdRange(used_tokens, highest_tokens, below_tokens, min(use.reached_tokens for use in uses))
