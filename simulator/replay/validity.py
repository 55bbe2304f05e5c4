"""The range of settings for which one replay's rows hold, so that other settings in it need no replay."""

from typing import NamedTuple

from msgspec import Struct

from simulator.core.state import ThresholdUse
from simulator.replay.environment import Environment
from simulator.transcript.model import Resume


class Variant(NamedTuple):
    """The settings of a configuration that often make no difference to a session."""

    threshold_tokens: int | None
    """The value of the strategy's `threshold_parameter`."""
    recovery: str
    blind: bool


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

    def covers(self, other: Variant) -> bool:
        return (
            (self.any_recovery or other.recovery == self.variant.recovery)
            and (self.any_blind or other.blind == self.variant.blind)
            and (other.threshold_tokens == self.variant.threshold_tokens or self._covers_threshold(other))
        )

    def trigger_tokens(self, other: Variant) -> int | None:
        """What the column `trigger_tokens` holds under a variant that this covers. None if it is as in the rows."""
        if self.thresholds is None or not other.threshold_tokens:
            return None
        tokens = min(other.threshold_tokens, self.thresholds.highest_tokens)
        return None if tokens == self.thresholds.used_tokens else tokens

    def _covers_threshold(self, other: Variant) -> bool:
        if (found := self.thresholds) is None or not other.threshold_tokens:
            return False
        return found.below_tokens < min(other.threshold_tokens, found.highest_tokens) <= found.reached_tokens


def validity_of(replayed: Environment, variant: Variant) -> Validity:
    steps = [step for conversation in replayed.session.conversations for step in conversation.steps]
    is_retuned = any(isinstance(event, Resume) and event.parameters for step in steps for event in step.events)
    return Validity(
        variant,
        None if is_retuned else _range_of(replayed.threshold_uses),
        any_recovery=not any(row.kind == "refetch" for row in replayed.requests),
        any_blind=not replayed.blind_matters,
    )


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
