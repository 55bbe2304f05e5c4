"""The three layers of `ladder` that call a model."""

import math
from typing import ClassVar, Literal

from simulator import Context, Count, Fraction, Kind, Positive, Stage
from strategies.stages.auto_compact import AutoCompact
from strategies.stages.cuts import Rounds, flatten
from strategies.stages.folds import Folding, unfolded_rounds
from strategies.stages.ladder_trim import is_full, keep_head

Unit = Literal["rounds", "turns"]


def unit_starts(rounds: Rounds, unit: Unit) -> list[int]:
    """Where each unit begins. A user's turn begins with the round in which their message arrived."""
    return [
        place
        for place, blocks in enumerate(rounds)
        if unit == "rounds" or place == 0 or any(block.kind is Kind.USER for block in blocks)
    ]


class Collapse(Folding):
    """Folds old units in groups: the fuller the window, the more groups and the smaller the oldest folds."""

    full: Fraction = 0.75
    """The share of the window from which the layer runs."""
    hardest_at: Fraction = 0.85
    """The share at which it reaches every old group and folds hardest."""
    unit: Unit = "rounds"
    """What is counted: `rounds`, or the user's `turns`."""
    group: Positive = 5
    """The units in one fold."""
    keep: Positive = 5
    """The newest units, which stay whole."""
    least_reach: Fraction = 0.5
    """The share of the old groups that is folded at the least pressure."""
    hardest_tokens: Positive = 125
    """The most that the oldest fold holds at the greatest pressure."""

    def before_request(self, context: Context) -> None:
        if is_full(context, self.full):
            start, end = (round(share * context.window_tokens) for share in (self.full, self.hardest_at))
            self._fold(context, 1.0 if context.tokens >= end else (context.tokens - start) / (end - start))

    def on_manual_compaction(self, context: Context, focus: str) -> None:
        self._fold(context, 1.0, focus)

    def _fold(self, context: Context, pressure: float, focus: str = "") -> None:
        rounds = unfolded_rounds(context)
        starts = unit_starts(rounds, self.unit)
        old_groups = max(0, len(starts) - self.keep) // self.group
        groups = math.ceil(round(old_groups * (self.least_reach + (1 - self.least_reach) * pressure), 6))
        if not groups or (instructions := self._instructions(context, focus)) is None:
            return
        for number in range(groups):
            blocks = flatten(rounds[starts[number * self.group] : starts[(number + 1) * self.group]])
            hardness = pressure * (1 - number / max(groups - 1, 1))
            max_tokens = round(self.fold_tokens - hardness * max(self.fold_tokens - self.hardest_tokens, 0))
            if self._apply(context, self._summarise(context, blocks, instructions, max_tokens)) is None:
                return


class FullCompact(AutoCompact):
    """One summary of everything but the last few units, earlier folds included."""

    full: Fraction = 0.85
    """The share of the window above which the layer runs."""
    threshold: Positive | None = None
    """Compact at this size, if that is lower."""
    unit: Unit = "rounds"
    """What is counted: `rounds`, or the user's `turns`."""
    keep: Positive = 3
    """The newest units, which stay whole."""
    # The ladder has its own trigger and tail, so these are no parameters of it.
    buffer: ClassVar[int] = 0  # type: ignore[misc]
    newest_round_tokens: ClassVar[int] = 0  # type: ignore[misc]
    tail_tokens: ClassVar[int] = 0  # type: ignore[misc]
    session_memory: ClassVar[bool] = False  # type: ignore[misc]

    _cutting_hard = False

    def threshold_tokens(self, window_tokens: int) -> int:
        highest = round(self.full * window_tokens) + 1
        return min(self.threshold or highest, highest)

    def tail_start(self, rounds: Rounds) -> int:
        if self._cutting_hard:
            return max(len(rounds) - 1, 0)
        starts = unit_starts(rounds, self.unit)
        return starts[-self.keep] if len(starts) >= self.keep else 0

    def compact_to_newest_round(self, context: Context) -> bool | None:
        """As `compact`, with the shortest tail, and a call that sheds old rounds until it fits."""
        self._cutting_hard = True
        worked = self.compact(context, shed_oldest=True)
        self._cutting_hard = False
        return worked

    def is_stopped(self, context: Context) -> bool:
        """Count that the context is full again, and say whether refills have stopped the ladder."""
        return not self.breaker_allows(context) and self._breaker.keeps_refilling(self.max_refills)

    def _compact_automatically(self, context: Context) -> None:
        # The tail has no limit, so a summary may free nothing. That counts as a refill at the next request.
        if self.compact(context) is False:
            self._breaker.failed(context, self.max_failures)


class Emergency(Stage):
    """Cuts down to a summary and the newest round. If the call fails, it cuts all the same."""

    full: Fraction = 0.95
    """The share of the window from which the layer runs."""
    keep_chars: Count = 1000
    """What stays of each of the newest results, largest first, while the window is still that full."""

    def on_start(self, context: Context) -> None:
        self._compactor = context.find_stage(FullCompact) or FullCompact(enabled=False)
        if not self._compactor.enabled:
            self._compactor.on_start(context)

    def is_due(self, context: Context) -> bool:
        return self.enabled and is_full(context, self.full)

    def before_request(self, context: Context) -> None:
        if self.is_due(context) and not self._compactor.is_stopped(context):
            self._cut(context)

    def on_overflow(self, context: Context) -> None:
        self._cut(context)

    def _cut(self, context: Context) -> None:
        if self._compactor.compact_to_newest_round(context) is False:
            context.drop(block for block in flatten(context.rounds()[:-1]) if block.kind is not Kind.SUMMARY)
        for result in sorted(flatten(context.rounds()[-1:]), key=lambda block: -block.tokens):
            if result.kind is Kind.TOOL_RESULT and self.is_due(context):
                keep_head(context, result, self.keep_chars)
