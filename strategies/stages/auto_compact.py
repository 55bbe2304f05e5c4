"""Replacing the history with a summary."""

from collections.abc import Sequence

from simulator import Block, Context, Count, Fraction, Kind, Positive, Stage, Summary
from simulator.messages import SMALL_WINDOW_TOKENS
from strategies.stages.breaker import Breaker
from strategies.stages.cuts import Rounds, flatten, newest_within, tokens_of
from strategies.stages.session_memory import SessionMemory

_OPENING = "The earlier part of this conversation was replaced by the summary below."
_CLOSING = "Carry on with the last task from where it stopped, without asking the user anything first."


def wrap_summary(text: str) -> str:
    """A summary as the message that the model is given."""
    return f"{_OPENING}\n{text}\n{_CLOSING}"


class AutoCompact(Stage):
    """Summarises all but a short tail once the prompt reaches a threshold, or when the user asks."""

    threshold: Positive | None = None
    """Compact at this size. By default, and at most, the window less the reserve and the buffer."""
    summary_reserve: Count = 20_000
    """Room left for the summary call's output."""
    buffer: Count = 13_000
    """Further room below the window."""
    every_turns: Positive | None = None
    """Also compact after this many user turns, as a habit of typing /compact."""
    instructions: str = ""
    """Standing compact instructions, sent with every summary call."""
    session_memory: bool = False
    """Keep notes in the background, and use them in place of a blocking call where they fit."""
    newest_round_tokens: Count = 40_000
    """The round that the model has not yet seen stays whole if it is within this."""
    tail_tokens: Count = 3000
    """Earlier rounds stay while the tail is within this."""
    failure_rate: Fraction = 0.0
    """The share of summary calls that fail."""
    failures_persist: bool = False
    """Once a call has failed, every later automatic one does."""
    max_failures: Count = 3
    """Failed calls in a row that open the breaker; 0 for no limit."""
    max_refills: Count = 3
    """Quick refills in a row that open the breaker; 0 for no limit."""
    refill_requests: Count = 3
    """A refill is quick within this many requests of a compaction."""

    def on_start(self, context: Context) -> None:
        self._breaker = Breaker()
        self._has_failed = False
        self._turns_at_compaction = 0
        self._memory = context.find_stage(SessionMemory) if self.session_memory else None
        if self._memory is not None:
            self._memory.activate(self.instructions)
        self.on_resume(context)

    def on_resume(self, context: Context) -> None:
        self._threshold_tokens = self.threshold_tokens(context.window_tokens)
        self._mark_threshold(context)

    def _mark_threshold(self, context: Context) -> None:
        # Session memory uses the threshold as a number, and a subclass may work it out in another way.
        is_only_compared = self._memory is None and type(self).threshold_tokens is AutoCompact.threshold_tokens
        highest_tokens = self._highest_tokens(context.window_tokens) if is_only_compared else None
        context.mark_threshold(self._threshold_tokens, highest_tokens=highest_tokens)

    def _highest_tokens(self, window_tokens: int) -> int:
        return max(window_tokens - self.summary_reserve - self.buffer, window_tokens // 2)

    def threshold_tokens(self, window_tokens: int) -> int:
        """The size at which to compact. A window too small for the reserve and the buffer is compacted at half."""
        highest = self._highest_tokens(window_tokens)
        return min(self.threshold or highest, highest)

    def before_request(self, context: Context) -> None:
        if self.every_turns and context.user_turns - self._turns_at_compaction > self.every_turns:
            self.compact(context)
            self._turns_at_compaction = context.user_turns - 1
        elif self.is_due(context) and self.breaker_allows(context):
            self._compact_automatically(context)

    def is_due(self, context: Context) -> bool:
        return context.reaches(context.tokens, self._threshold_tokens)

    def breaker_allows(self, context: Context) -> bool:
        """Count that the context is full again, and say whether an automatic compaction may follow."""
        if not self._breaker.is_open:
            self._breaker.refilled(context, self.max_refills, self.refill_requests)
        return not self._breaker.is_open

    def on_manual_compaction(self, context: Context, focus: str) -> None:
        self.compact(context, focus)

    def after_compaction(self, context: Context, summary: Block) -> None:
        self._breaker.succeeded(context)
        self._turns_at_compaction = context.user_turns

    def compact(self, context: Context, focus: str = "", *, shed_oldest: bool = False) -> bool | None:
        """Returns whether it worked, or None if there was nothing to do or a hook blocked it.

        With `shed_oldest`, the oldest rounds are left out of a summary call that would not fit.
        """
        rounds = context.rounds()
        cut = self.tail_start(rounds) if self.keeps_tail(context, rounds) else len(rounds)
        # A small window is compacted at half, which the usual tail would nearly reach by itself.
        if context.window_tokens <= min(SMALL_WINDOW_TOKENS, 2.5 * self.tail_tokens):
            cut = max(cut, min(newest_within(rounds, context.window_tokens // 8), len(rounds) - 1))
        if cut == 0 and context.trigger != "auto":
            cut = max(len(rounds) - 1, 0 if context.trigger == "overflow" else 1)
        head = flatten(rounds[:cut])
        if all(block.kind is Kind.SUMMARY for block in head):
            return None
        plan = context.plan_compaction(focus)
        if plan.blocked:
            return None
        # Notes were written before any focus was known.
        if self._memory is not None and not plan.text and self._memory.compact(context, self._threshold_tokens):
            return True
        instructions = "\n".join(part for part in (plan.text, self.instructions) if part)
        # The call repeats all that the model has seen, tail included, since that is what the cache holds.
        sent = rounds[: max(cut, len(rounds) - 1)]
        summary = self._summarise(context, sent, instructions)
        while shed_oldest and summary.failure == "too long" and len(sent) > 1:
            room_tokens = min(context.window_tokens - context.prefix_tokens, tokens_of(flatten(sent))) - 1
            sent = sent[min(max(newest_within(sent, room_tokens), 1), len(sent) - 1) :]
            summary = self._summarise(context, sent, instructions)
        if summary.ok:
            context.compact(head, wrap_summary(summary.text))
        return summary.ok

    def keeps_tail(self, context: Context, rounds: Rounds) -> bool:
        return True

    def tail_start(self, rounds: Rounds) -> int:
        """The first round that stays."""
        if not rounds or tokens_of(rounds[-1]) > self.newest_round_tokens:
            return len(rounds)
        return min(newest_within(rounds, self.tail_tokens), len(rounds) - 1)

    def call(self, context: Context, rounds: Rounds, instructions: str, *, fail: bool) -> Summary:
        """The summary call itself."""
        return context.summarise(
            flatten(rounds), instructions=instructions, max_tokens=self.summary_reserve or None, fail=fail
        )

    def _compact_automatically(self, context: Context) -> None:
        if context.reaches(context.prefix_tokens, self._threshold_tokens):
            self._breaker.open(context, "the threshold is unreachable")
            return
        tokens_before = context.tokens
        worked = self.compact(context)
        if worked is False:
            self._breaker.failed(context, self.max_failures)
        elif worked and context.tokens >= tokens_before:
            self._breaker.open(context, "the threshold is unreachable")

    def _summarise(self, context: Context, rounds: Sequence[Sequence[Block]], instructions: str) -> Summary:
        fail = self.failure_rate > 0 and context.random.random() < self.failure_rate
        fail |= self.failures_persist and self._has_failed and context.trigger == "auto"
        summary = self.call(context, rounds, instructions, fail=fail)
        self._has_failed |= summary.failure == "failed"
        return summary
